import com.alibaba.fastjson.JSONObject;
import java.lang.reflect.Method;
import java.util.List;
import org.apache.rocketmq.client.QueryResult;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQAdminImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** An admin client, for finding messages and brokers. */
final class Lookup implements AutoCloseable {
    private static final int NO_MESSAGE = 208;

    private final DefaultMQAdminExt admin;

    /**
     * The layer below the admin's own methods. Those hide a failed view by falling back on a query,
     * which would let a broker pass without serving views.
     */
    private final MQAdminImpl direct;

    Lookup(JSONObject args) throws Exception {
        admin = new DefaultMQAdminExt(Driver.signer(args));
        Driver.connect(admin, args);
        admin.start();
        direct = MQClientManager.getInstance().getOrCreateMQClientInstance(admin).getMQAdminImpl();
    }

    JSONObject view(JSONObject args) throws Exception {
        String id = args.getString("offsetId");
        try {
            Method since5 = MQAdminImpl.class.getMethod("viewMessage", String.class, String.class);
            return Convert.record((MessageExt) since5.invoke(direct, args.getString("topic"), id));
        } catch (NoSuchMethodException before5) {
            return Convert.record((MessageExt) MQAdminImpl.class.getMethod("viewMessage", String.class).invoke(direct, id));
        }
    }

    List<JSONObject> query(JSONObject query) throws Exception {
        try {
            return Convert.each(ask(query).getMessageList(), Convert::record);
        } catch (Exception failure) {
            Throwable cause = failure instanceof ReflectiveOperationException ? failure.getCause() : failure;
            if (cause instanceof MQClientException && ((MQClientException) cause).getResponseCode() == NO_MESSAGE) {
                return List.of();
            }
            throw failure;
        }
    }

    private QueryResult ask(JSONObject query) throws Exception {
        String topic = query.getString("topic");
        String key = query.getString("key");
        int max = query.getIntValue("max");
        long begin = query.getLongValue("beginMillis");
        long end = query.getLongValue("endMillis");
        switch (query.getString("index")) {
            case "U":
                return direct.queryMessageByUniqKey(topic, key, max, begin, end);
            case "T":
                Method since55 = DefaultMQAdminExt.class.getMethod("queryMessage",
                    String.class, String.class, String.class, int.class, long.class, long.class, String.class, String.class);
                return (QueryResult) since55.invoke(admin, null, topic, key, max, begin, end, "T", query.getString("lastKey"));
            default:
                return admin.queryMessage(topic, key, max, begin, end);
        }
    }

    JSONObject brokers(String topic) throws Exception {
        var brokers = topic.isEmpty()
            ? admin.examineBrokerClusterInfo().getBrokerAddrTable().values()
            : admin.examineTopicRouteInfo(topic).getBrokerDatas();
        var byName = new JSONObject();
        for (var broker : brokers) {
            byName.put(broker.getBrokerName(), new JSONObject()
                .fluentPut("cluster", broker.getCluster())
                .fluentPut("master", broker.getBrokerAddrs().get(0L)));
        }
        return byName;
    }

    @Override
    public void close() {
        admin.shutdown();
    }
}
