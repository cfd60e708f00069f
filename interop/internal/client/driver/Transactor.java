import com.alibaba.fastjson.JSONObject;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A transactional producer, which reports each check and gives them all one answer. */
final class Transactor implements AutoCloseable, TransactionListener {
    private final int id;
    private final LocalTransactionState onCheck;
    private final TransactionMQProducer producer;

    Transactor(int id, JSONObject args) throws Exception {
        this.id = id;
        onCheck = LocalTransactionState.valueOf(args.getString("onCheck"));
        producer = new TransactionMQProducer(args.getString("group"), Driver.signer(args));
        Driver.connect(producer, args);
        producer.setSendMsgTimeout(Driver.TIMEOUT_MILLIS);
        producer.setTransactionListener(this);
        producer.start();
    }

    JSONObject send(JSONObject args) throws Exception {
        Message message = Convert.message(args.getJSONObject("message"));
        return Sender.receipt(producer.sendMessageInTransaction(message, LocalTransactionState.valueOf(args.getString("verdict"))));
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object verdict) {
        return (LocalTransactionState) verdict;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        Driver.emit(id, "received", Convert.record(message));
        return onCheck;
    }

    @Override
    public void close() {
        producer.shutdown();
    }
}
