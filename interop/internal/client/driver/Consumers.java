import com.alibaba.fastjson.JSONObject;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The push, lite pull and pull consumers. */
final class Consumers {
    static AutoCloseable start(int id, JSONObject args) throws Exception {
        return args.getString("style").equals("poll") ? startLitePull(id, args) : startPush(id, args);
    }

    private static AutoCloseable startPush(int id, JSONObject args) throws Exception {
        var strategy = new ReportingStrategy(id, args.getString("topic"));
        var consumer = new DefaultMQPushConsumer(args.getString("group"), Driver.signer(args), strategy, args.getBooleanValue("trace"), null);
        Driver.connect(consumer, args);
        consumer.setConsumeFromWhere(ConsumeFromWhere.valueOf(args.getString("start")));
        if (!args.getString("timestamp").isEmpty()) {
            consumer.setConsumeTimestamp(args.getString("timestamp"));
        }
        if (args.getBooleanValue("broadcast")) {
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (args.getIntValue("maxReconsumes") != 0) {
            consumer.setMaxReconsumeTimes(args.getIntValue("maxReconsumes"));
        }
        consumer.setSuspendCurrentQueueTimeMillis(10);
        consumer.setConsumeThreadMin(1);
        consumer.setConsumeThreadMax(1);
        consumer.setAwaitTerminationMillisWhenShutdown(30_000);
        consumer.subscribe(args.getString("topic"), selector(args));
        if (args.getString("style").equals("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                report(id, messages);
                return fails(args, messages) ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                report(id, messages);
                context.setDelayLevelWhenNextConsume(args.getIntValue("retryLevel"));
                return fails(args, messages) ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        try {
            consumer.start();
        } catch (MQClientException refused) {
            consumer.shutdown(); // It is already running when the broker refuses its filter.
            throw refused;
        }
        return consumer::shutdown;
    }

    private static MessageSelector selector(JSONObject args) {
        String filter = args.getString("filter");
        return args.getBooleanValue("sql92") ? MessageSelector.bySql(filter) : MessageSelector.byTag(filter);
    }

    private static boolean fails(JSONObject args, List<MessageExt> messages) {
        return messages.stream().anyMatch(m -> "poison".equals(m.getTags()) && m.getReconsumeTimes() < args.getIntValue("failures"));
    }

    @SuppressWarnings("deprecation") // commitSync is the only commit that 4.9 has.
    private static AutoCloseable startLitePull(int id, JSONObject args) throws Exception {
        var consumer = new DefaultLitePullConsumer(args.getString("group"), Driver.signer(args));
        Driver.connect(consumer, args);
        consumer.setConsumeFromWhere(ConsumeFromWhere.valueOf(args.getString("start")));
        consumer.setAllocateMessageQueueStrategy(new ReportingStrategy(id, args.getString("topic")));
        consumer.subscribe(args.getString("topic"), selector(args));
        consumer.start();
        var closing = new AtomicBoolean();
        var loop = new Thread(() -> {
            while (!closing.get()) {
                report(id, consumer.poll(100));
            }
        });
        loop.start();
        return () -> {
            closing.set(true);
            loop.join();
            consumer.commitSync();
            consumer.shutdown();
        };
    }

    @SuppressWarnings("deprecation") // The pull consumer is deprecated, and much used.
    static JSONObject pull(JSONObject args) throws Exception {
        var consumer = new DefaultMQPullConsumer(args.getString("group"), Driver.signer(args));
        Driver.connect(consumer, args);
        consumer.start();
        try {
            var queue = Convert.queue(args.getString("topic"), args.getJSONObject("queue"));
            var result = consumer.pull(queue, args.getString("filter"), args.getLongValue("offset"), args.getIntValue("max"));
            return new JSONObject()
                .fluentPut("status", result.getPullStatus().name())
                .fluentPut("next", result.getNextBeginOffset())
                .fluentPut("min", result.getMinOffset())
                .fluentPut("max", result.getMaxOffset())
                .fluentPut("records", Convert.each(result.getMsgFoundList(), Convert::record));
        } finally {
            consumer.shutdown();
        }
    }

    private static void report(int id, List<MessageExt> messages) {
        messages.forEach(message -> Driver.emit(id, "received", Convert.record(message)));
    }

    /** The default allocation, told to the Go side. */
    private static final class ReportingStrategy extends AllocateMessageQueueAveragely {
        private final int id;
        private final String topic;

        ReportingStrategy(int id, String topic) {
            this.id = id;
            this.topic = topic;
        }

        @Override
        public List<MessageQueue> allocate(String group, String self, List<MessageQueue> queues, List<String> members) {
            List<MessageQueue> share = super.allocate(group, self, queues, members);
            if (!queues.isEmpty() && queues.get(0).getTopic().equals(topic)) {
                Driver.emit(id, "assigned", Convert.each(share, Convert::queue));
            }
            return share;
        }
    }
}
