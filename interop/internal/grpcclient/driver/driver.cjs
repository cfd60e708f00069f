// Runs RocketMQ's Node.js client on commands from standard input.
'use strict';

const readline = require('node:readline');
const mq = require('rocketmq-client-nodejs');
const { FilterType, TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

/** @typedef {Record<string, any>} Json */

console.log = console.info = console.error;

/** @type {Map<number, any>} */
const clients = new Map();
/** @type {mq.MessageView[]} */
const received = [];

/** @type {(id: number, kind: string, value: unknown) => void} */
const emit = (id, kind, value) => void process.stdout.write(JSON.stringify({ id, [kind]: value }) + '\n');

/** @type {(m: mq.MessageView) => Json} */
const describe = m => ({
  id: m.messageId, topic: m.topic, tag: m.tag, keys: m.keys, properties: Object.fromEntries(m.properties),
  body: m.body.toString('base64'), messageGroup: m.messageGroup, attempt: m.deliveryAttempt,
});

/** @type {(id: number, args: Json) => mq.Producer | mq.SimpleConsumer | mq.PushConsumer} */
function create(id, args) {
  const options = {
    endpoints: args.endpoint, namespace: args.namespace,
    sessionCredentials: args.accessKey ? { accessKey: args.accessKey, accessSecret: args.secretKey } : undefined,
  };
  if (args.kind === 'producer') {
    const check = async (/** @type {mq.MessageView} */ m) => {
      emit(id, 'event', describe(m));
      return TransactionResolution.COMMIT;
    };
    return new mq.Producer({ ...options, topic: args.topics, checker: { check } });
  }
  const wanted = new mq.FilterExpression(args.filter || '*', args.sql92 ? FilterType.SQL : FilterType.TAG);
  const consuming = { ...options, consumerGroup: args.group, subscriptions: new Map(args.topics.map((/** @type {string} */ topic) => [topic, wanted])) };
  if (args.kind === 'simple') {
    return new mq.SimpleConsumer(consuming);
  }
  const consume = (/** @type {mq.MessageView} */ m) => {
    emit(id, 'event', describe(m));
    return m.tag === 'poison' && Number(m.deliveryAttempt) <= args.failures ? mq.ConsumeResult.FAILURE : mq.ConsumeResult.SUCCESS;
  };
  return new mq.PushConsumer({ ...consuming, messageListener: { consume } });
}

/** @type {Record<string, (client: any, args: Json, id: number) => Promise<unknown>>} */
const commands = {
  async open(_, args, id) {
    const client = create(id, args);
    await client.startup();
    clients.set(id, client);
    return id;
  },
  async send(producer, { message: m, verdict }) {
    const transaction = verdict ? producer.beginTransaction() : undefined;
    const receipt = await producer.send({
      topic: m.topic, body: Buffer.from(m.body, 'base64'), tag: m.tag || undefined, keys: m.keys ?? [],
      properties: new Map(Object.entries(m.properties ?? {})), messageGroup: m.messageGroup || undefined,
      deliveryTimestamp: m.dueMillis ? new Date(m.dueMillis) : undefined,
    }, transaction);
    if (verdict === 'commit' || verdict === 'rollback') {
      await transaction[verdict]();
    }
    return { id: receipt.messageId, recallHandle: receipt.recallHandle };
  },
  async receive(consumer, args) {
    /** @type {mq.MessageView[]} */
    const batch = await consumer.receive(args.count, args.seconds * 1000);
    return batch.map(m => ({ ...describe(m), ref: received.push(m) - 1 }));
  },
  recall: async (producer, args) => void await producer.recallMessage(args.topic, args.recallHandle),
  ack: (consumer, args) => consumer.ack(received[args.ref]),
  change: (consumer, args) => consumer.changeInvisibleDuration(received[args.ref], args.seconds * 1000),
  close: async (client, args) => clients.delete(args.handle) && client.shutdown(),
};

readline.createInterface({ input: process.stdin }).on('line', line => {
  const { id, op, args } = JSON.parse(line);
  commands[op](clients.get(args.handle), args, id).then(result => emit(id, 'result', result ?? true), failure => emit(id, 'error', String(failure)));
}).on('close', () => process.exit(0));
