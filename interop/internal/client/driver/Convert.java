import com.alibaba.fastjson.JSONObject;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.Collection;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Translates between the client's types and the JSON of the Go side. */
final class Convert {
    static Message message(JSONObject json) {
        var message = new Message(json.getString("topic"), json.getString("tag"), json.getBytes("body"));
        if (json.get("keys") != null) {
            message.setKeys(json.getJSONArray("keys").toJavaList(String.class));
        }
        if (json.get("properties") != null) {
            json.getJSONObject("properties").forEach((name, value) -> MessageAccessor.putProperty(message, name, (String) value));
        }
        return message;
    }

    static MessageQueue queue(String topic, JSONObject json) {
        return new MessageQueue(topic, json.getString("broker"), json.getIntValue("id"));
    }

    static JSONObject queue(MessageQueue queue) {
        return new JSONObject().fluentPut("broker", queue.getBrokerName()).fluentPut("id", queue.getQueueId());
    }

    static JSONObject receipt(SendResult result) {
        return new JSONObject()
            .fluentPut("uniqueKey", result.getMsgId())
            .fluentPut("offsetId", result.getOffsetMsgId())
            .fluentPut("queue", queue(result.getMessageQueue()))
            .fluentPut("queueOffset", result.getQueueOffset())
            .fluentPut("recallHandle", recallHandle(result));
    }

    private static String recallHandle(SendResult result) {
        try {
            return (String) SendResult.class.getMethod("getRecallHandle").invoke(result);
        } catch (ReflectiveOperationException before5) {
            return null;
        }
    }

    static JSONObject record(MessageExt m) {
        return new JSONObject()
            .fluentPut("topic", m.getTopic())
            .fluentPut("tag", m.getTags())
            .fluentPut("keys", m.getKeys() == null ? null : m.getKeys().split(" "))
            .fluentPut("body", m.getBody())
            .fluentPut("properties", m.getProperties())
            .fluentPut("uniqueKey", m.getProperty("UNIQ_KEY"))
            .fluentPut("offsetId", m instanceof MessageClientExt ? ((MessageClientExt) m).getOffsetMsgId() : m.getMsgId())
            .fluentPut("queue", queue(new MessageQueue(m.getTopic(), m.getBrokerName(), m.getQueueId())))
            .fluentPut("queueOffset", m.getQueueOffset())
            .fluentPut("sysFlag", m.getSysFlag())
            .fluentPut("storeMillis", m.getStoreTimestamp())
            .fluentPut("reconsumes", m.getReconsumeTimes())
            .fluentPut("bornIp", ip(m.getBornHost()))
            .fluentPut("storeIp", ip(m.getStoreHost()));
    }

    private static String ip(SocketAddress address) {
        return ((InetSocketAddress) address).getAddress().getHostAddress();
    }

    /** Converts each item, taking null, which the client uses for none, as empty. */
    static <T, R> List<R> each(Collection<T> items, Function<T, R> convert) {
        return items == null ? List.of() : items.stream().map(convert).collect(Collectors.toList());
    }
}
