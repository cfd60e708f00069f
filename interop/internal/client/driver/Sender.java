import com.alibaba.fastjson.JSONObject;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** A producer. */
final class Sender implements AutoCloseable {
    private final DefaultMQProducer producer;

    Sender(JSONObject args) throws Exception {
        producer = new DefaultMQProducer("producers", Driver.signer(args), args.getBooleanValue("trace"), null);
        Driver.connect(producer, args);
        if (!args.getBooleanValue("impatient")) {
            producer.setSendMsgTimeout(Driver.TIMEOUT_MILLIS);
        }
        String codec = args.getString("codec");
        if (!codec.isEmpty()) {
            // 4.9 has no such method.
            DefaultMQProducer.class.getMethod("setCompressType", CompressionType.class)
                .invoke(producer, CompressionType.of(codec));
        }
        if (args.getBooleanValue("uncompressed")) {
            producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        }
        producer.start();
    }

    JSONObject send(JSONObject args) throws Exception {
        List<Message> messages = Convert.each(args.getJSONArray("messages"), m -> Convert.message((JSONObject) m));
        Message first = messages.get(0);
        MessageQueue to = args.get("to") == null ? null : Convert.queue(first.getTopic(), args.getJSONObject("to"));
        String mode = args.getString("mode");
        if (messages.size() > 1) {
            if (!mode.equals("sync")) {
                throw new IllegalArgumentException("the driver sends batches synchronously only");
            }
            return receipt(to == null ? producer.send(messages) : producer.send(messages, to));
        }
        switch (mode) {
            case "oneWay":
                if (to == null) {
                    producer.sendOneway(first);
                } else {
                    producer.sendOneway(first, to);
                }
                return new JSONObject();
            case "async":
                var outcome = new Outcome();
                if (to == null) {
                    producer.send(first, outcome);
                } else {
                    producer.send(first, to, outcome);
                }
                return receipt(outcome.get());
            default:
                return receipt(to == null ? producer.send(first) : producer.send(first, to));
        }
    }

    byte[] request(JSONObject args) throws Exception {
        return producer.request(Convert.message(args.getJSONObject("message")), args.getLongValue("timeoutMillis")).getBody();
    }

    JSONObject reply(JSONObject args) throws Exception {
        Message request = Convert.message(args.getJSONObject("request"));
        return receipt(producer.send(MessageUtil.createReplyMessage(request, args.getBytes("body"))));
    }

    String recall(JSONObject args) throws Exception {
        // 4.9 has no such method.
        return (String) DefaultMQProducer.class.getMethod("recallMessage", String.class, String.class)
            .invoke(producer, args.getString("topic"), args.getString("recallHandle"));
    }

    static JSONObject receipt(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException(result.toString());
        }
        return Convert.receipt(result);
    }

    @Override
    public void close() {
        producer.shutdown();
    }

    private static final class Outcome extends CompletableFuture<SendResult> implements SendCallback {
        @Override
        public void onSuccess(SendResult result) {
            complete(result);
        }

        @Override
        public void onException(Throwable failure) {
            completeExceptionally(failure);
        }
    }
}
