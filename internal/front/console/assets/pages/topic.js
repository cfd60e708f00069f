import { apiAddress, get, lines, path, post } from '../api.js';
import { ask, change } from '../dialog.js';
import { fill, h } from '../dom.js';
import { decimal, number, sum } from '../format.js';
import { t } from '../i18n.js';
import { badge, status } from '../labels.js';
import { button, card, copyable, count, empty, facts, field, filters, heading, link, notice, table, tabs, textArea, tick, tiles, time } from '../ui.js';
import { navigate } from '../view.js';
import { groupTable } from './groups.js';
import { filterNames, messageTable, results, searchFields } from './search.js';
import { dedupOf, marksOf, retentionOf, sizeFields } from './topics.js';

/** @typedef {import('../dom.js').Json} Json */
/** @typedef {import('../view.js').View} View */

const tailLength = 100, tailPeriod = 250;

/** @param {string} text with name=value on each line */
function parseProperties(text) {
  return Object.fromEntries(text.split(/\r?\n/).filter(line => line.trim()).map(line => {
    const at = line.indexOf('=');
    if (at < 0) throw new Error(t('Write each property as name=value.'));
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  }));
}

/** @param {string} name @param {boolean} keepsPage so that a tail shows it */
function send(name, keepsPage) {
  ask(t('Send a message'), {
    action: t('Send'), keepsPage,
    content: [
      textArea(t('Body'), 'body', { required: true, rows: 5 }),
      h('div.columns', field(t('Keys'), 'keys', { placeholder: 'order-1042' }), field(t('Tag'), 'tag'), field(t('Delay'), 'delay', { placeholder: '10m' })),
      textArea(t('Properties'), 'properties', { rows: 2, placeholder: 'region=eu' }),
      h('p.muted', t('Every group that subscribes to {0} gets it, like any other message.', name)),
    ],
    async run({ body, keys, tag, delay, properties }) {
      const { data } = await post(path`/topics/${name}/messages`, {
        body, keys: keys.split(/\s+/).filter(Boolean), tag: tag.trim(), delay, properties: parseProperties(properties),
      });
      return { back: true, content: [
        facts([t('State'), status(data.state)], [t('Unique key'), copyable(data.uniqueKey)]), link(path`/messages/${data.offsetId}`, t('See its trail')),
      ] };
    },
  });
}

/** Sends only what was altered, and asks first where messages would be lost. @param {Json} topic */
function edit(topic) {
  const [share] = topic.brokers;
  ask(t('Change {0}', topic.topic), {
    action: t('Save'),
    content: [
      sizeFields(share),
      field(t('Queues that take sends'), 'writeQueues', { type: 'number', min: 1, value: share.writeQueues === share.readQueues ? '' : share.writeQueues, placeholder: t('All') },
        t('To shrink a topic, lower this first and let the other queues drain. Another number of queues moves sharding keys.')),
      tick(t('Takes sends'), 'writable', share.writable), tick(t('Can be read'), 'readable', share.readable),
    ],
    async run(values) {
      const wanted = {
        queues: Number(values.queues), writeQueues: Number(values.writeQueues || values.queues), retention: values.retention.trim() || 'log',
        readable: Boolean(values.readable), writable: Boolean(values.writable), dedupWindow: values.dedupWindow.trim() || 'off',
      };
      const present = { ...share, queues: share.readQueues, retention: share.retention ?? 'log', dedupWindow: share.dedupWindow ?? 'off' };
      const altered = Object.fromEntries(Object.entries(wanted).filter(([name, value]) => value !== present[name]));
      if (!Object.keys(altered).length) return undefined;
      if (altered.queues) altered.writeQueues = wanted.writeQueues;
      const save = () => change(path`/topics/${topic.topic}/update`, altered);
      const hidden = sum(topic.queues.filter(q => q.queueId >= altered.queues), q => q.end - q.first);
      const losses = [
        hidden > 0 && t('This takes away queues with messages ({0}), which groups that have not read them will not get.', hidden),
        altered.retention && altered.retention !== 'log' && topic.messages > 0 && t('This deletes the messages that are older than {0}.', altered.retention),
      ].filter(Boolean);
      return losses.length ? { content: losses.map(loss => notice('warn', loss)), action: t('Save'), danger: true, back: true, run: save } : save();
    },
  });
}

/** @param {Json} topic */
function remove(topic) {
  ask(t('Delete {0}', topic.topic), {
    action: t('Delete'), danger: true,
    content: [
      h('p', t('This deletes its messages ({0}), its timers and transactions, and the offsets of its groups ({1}). It cannot be undone.', topic.messages, topic.groups.length)),
      field(t('Type its name to confirm'), 'name', { required: true }),
    ],
    async run({ name }) {
      if (name.trim() !== topic.topic) throw new Error(t('That is not its name.'));
      return await change(path`/topics/${topic.topic}/delete`) ?? navigate('/topics');
    },
  });
}

/** @param {View} view @param {string} name */
const summary = (view, name) => view.part(async read => {
  const topic = await read(path`/topics/${name}`), groups = await read('/groups', { topic: name, sort: 'lag', limit: 1000 });
  return [
    tiles([t('Messages'), number(topic.messages)], [t('In per second'), decimal(topic.perSecond)], [t('Queues'), topic.queues.length], [t('Retention'), retentionOf(topic)],
      [t('De-duplication window'), dedupOf(topic)]),
    card(t('Subscribers'), null, groups.total ? groupTable(groups.items, name) : empty(t('No group subscribes to it'), t('Start a consumer of this topic, and its group appears here.'))),
    card(t('Queues'), null, table(topic.queues,
      [t('Broker'), q => q.broker], [t('Queue'), q => q.queueId, 'number'], [t('Messages'), q => count(q.end - q.first), 'number'],
      [t('First offset'), q => number(q.first), 'number'], [t('End offset'), q => number(q.end), 'number'],
      [t('Oldest'), q => time(q.oldestTime)], [t('Newest'), q => time(q.newestTime)])),
  ];
}, 5000);

/** @param {View} view @param {string} name */
function tail(view, name) {
  const state = h('span'), list = h('div'), trouble = h('div');
  let newest = [], paused = false, stale = true;
  const pause = button(t('Pause'), () => { pause.textContent = (paused = !paused) ? t('Resume') : t('Pause'); });
  const timer = setInterval(() => {
    if (paused || !stale) return;
    stale = false;
    fill(list, newest.length ? messageTable(newest) : empty(t('Waiting for messages'), t('Those that arrive from now on appear here. This joins no group, and takes nothing from anybody.')));
  }, tailPeriod);
  view.signal.addEventListener('abort', () => clearInterval(timer));
  (async () => {
    for await (const { message, notice: text } of lines(apiAddress(path`/topics/${name}/tail`, view.pick('tag')), undefined, view.signal)) {
      if (message) [newest, stale] = [[{ ...message, body: message.body?.slice(0, 200), bodyBase64: '' }, ...newest.slice(0, tailLength - 1)], true];
      else if (state.firstChild) fill(trouble, notice('plain', text));
      else fill(state, badge(t('Live'), 'good'));
    }
  })().catch(error => {
    fill(state, badge(t('Stopped'), 'bad'));
    fill(trouble, notice('bad', error.message));
  });
  return [card(null, null, filters(field(t('Tag'), 'tag', { value: view.query.tag, placeholder: 'paid || shipped' }))), card([t('Newest first'), ' ', state], pause, trouble, list)];
}

/** @param {View} view @param {string} name @param {string | undefined} tab */
export function topicPage(view, name, tab) {
  const base = path`/topics/${name}`, search = view.pick(...filterNames);
  const withTopic = (/** @type {(topic: Json) => void} */ open) => () =>
    get(base).then(({ data }) => open(data), error => ask(name, { content: notice('bad', error.message) }));
  const marks = h('span.row');
  get(base, {}, view.signal).then(({ data }) => fill(marks, marksOf(data)), () => {}); // The tab reports the same failure.
  const content = {
    messages: () => [card(null, null, filters(searchFields(search, false))), results(view, { ...search, topic: name }, false)],
    tail: () => tail(view, name),
  };
  const known = Object.hasOwn(content, tab);
  return [
    heading(name, {
      above: link('/topics', t('Topics')), beside: marks,
      actions: [button(t('Send a message'), () => send(name, tab === 'tail'), 'primary'), button(t('Change'), withTopic(edit)), button(t('Delete'), withTopic(remove))],
    }),
    tabs([t('Overview'), base, !known], [t('Messages'), `${base}/messages`, tab === 'messages'], [t('Live tail'), `${base}/tail`, tab === 'tail']),
    known ? content[tab]() : summary(view, name),
  ];
}
