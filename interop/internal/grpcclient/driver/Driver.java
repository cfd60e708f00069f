import java.io.BufferedReader;
import java.io.Closeable;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;
import org.apache.rocketmq.shaded.com.google.gson.Gson;

/** Runs RocketMQ's gRPC client on commands from standard input, each on a thread of its own. */
public final class Driver {
    private static final PrintStream OUTPUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private static final Gson JSON = new Gson();
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
    /** The open clients, by the id of the command that started each. */
    private static final Map<Integer, Closeable> CLIENTS = new ConcurrentHashMap<>();
    private static final Map<Integer, MessageView> RECEIVED = new ConcurrentHashMap<>();
    private static final AtomicInteger REFS = new AtomicInteger();

    static final class Command {
        int id;
        String op;
        Arguments args;
    }

    /** Those of every command together. */
    static final class Arguments {
        String kind, endpoint, namespace, accessKey, secretKey, group, filter, verdict, topic, recallHandle;
        String[] topics;
        boolean sql92;
        int failures, handle, count, seconds, ref;
        Message message;
    }

    static final class Message {
        String id, topic, tag, body, messageGroup;
        String[] keys;
        Map<String, String> properties;
        long dueMillis;
        int attempt, ref;
    }

    public static void main(String[] args) {
        System.setOut(System.err);
        var threads = Executors.newCachedThreadPool();
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines()
            .forEach(line -> threads.execute(() -> answer(JSON.fromJson(line, Command.class))));
        Runtime.getRuntime().halt(0);
    }

    private static void answer(Command command) {
        try {
            emit(command.id, "result", run(command.id, command.op, command.args));
        } catch (Throwable failure) {
            var text = new StringBuilder(failure.toString());
            for (var cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                text.append("\ncaused by ").append(cause);
            }
            emit(command.id, "error", text.toString());
        }
    }

    private static void emit(int id, String kind, Object value) {
        OUTPUT.println(JSON.toJson(Map.of("id", id, kind, value)));
    }

    private static Object run(int id, String op, Arguments args) throws Exception {
        var client = CLIENTS.get(args.handle);
        switch (op) {
            case "open":
                CLIENTS.put(id, open(id, args));
                return id;
            case "send":
                return send((Producer) client, args.message, args.verdict);
            case "receive":
                return receive((SimpleConsumer) client, args);
            case "recall":
                ((Producer) client).recallMessage(args.topic, args.recallHandle);
                return true;
            case "ack":
                ((SimpleConsumer) client).ack(RECEIVED.get(args.ref));
                return true;
            case "change":
                ((SimpleConsumer) client).changeInvisibleDuration(RECEIVED.get(args.ref), Duration.ofSeconds(args.seconds));
                return true;
            case "close":
                if (CLIENTS.remove(args.handle) != null) {
                    client.close();
                }
                return true;
            default:
                throw new IllegalArgumentException("no such command: " + op);
        }
    }

    private static Closeable open(int id, Arguments args) throws ClientException {
        var builder = ClientConfiguration.newBuilder().setEndpoints(args.endpoint).setNamespace(args.namespace);
        if (!args.accessKey.isEmpty()) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(args.accessKey, args.secretKey));
        }
        var config = builder.build();
        if (args.kind.equals("producer")) {
            return PROVIDER.newProducerBuilder().setClientConfiguration(config).setTopics(args.topics).setTransactionChecker(view -> {
                emit(id, "event", describe(view));
                return TransactionResolution.COMMIT;
            }).build();
        }
        var subscriptions = new HashMap<String, FilterExpression>();
        for (var topic : args.topics) {
            subscriptions.put(topic,
                new FilterExpression(args.filter.isEmpty() ? "*" : args.filter, args.sql92 ? FilterExpressionType.SQL92 : FilterExpressionType.TAG));
        }
        if (args.kind.equals("simple")) { // Its wait has no default.
            return PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(config).setConsumerGroup(args.group)
                .setSubscriptionExpressions(subscriptions).setAwaitDuration(Duration.ofSeconds(20)).build();
        }
        return PROVIDER.newPushConsumerBuilder().setClientConfiguration(config).setConsumerGroup(args.group)
            .setSubscriptionExpressions(subscriptions).setMessageListener(view -> {
                emit(id, "event", describe(view));
                boolean fails = view.getTag().orElse("").equals("poison") && view.getDeliveryAttempt() <= args.failures;
                return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
            }).build();
    }

    private static Map<String, String> send(Producer producer, Message m, String verdict) throws ClientException {
        var builder = PROVIDER.newMessageBuilder().setTopic(m.topic).setBody(Base64.getDecoder().decode(m.body));
        if (!m.tag.isEmpty()) {
            builder.setTag(m.tag);
        }
        if (m.keys != null) {
            builder.setKeys(m.keys);
        }
        if (m.properties != null) {
            m.properties.forEach(builder::addProperty);
        }
        if (!m.messageGroup.isEmpty()) {
            builder.setMessageGroup(m.messageGroup);
        }
        if (m.dueMillis != 0) {
            builder.setDeliveryTimestamp(m.dueMillis);
        }
        var transaction = verdict.isEmpty() ? null : producer.beginTransaction();
        var receipt = transaction == null ? producer.send(builder.build()) : producer.send(builder.build(), transaction);
        if (verdict.equals("commit")) {
            transaction.commit();
        } else if (verdict.equals("rollback")) {
            transaction.rollback();
        }
        return Map.of("id", receipt.getMessageId().toString(), "recallHandle", receipt.getRecallHandle());
    }

    private static List<Message> receive(SimpleConsumer consumer, Arguments args) throws ClientException {
        var batch = new ArrayList<Message>();
        for (var view : consumer.receive(args.count, Duration.ofSeconds(args.seconds))) {
            var m = describe(view);
            m.ref = REFS.incrementAndGet();
            RECEIVED.put(m.ref, view);
            batch.add(m);
        }
        return batch;
    }

    private static Message describe(MessageView view) {
        var body = new byte[view.getBody().remaining()];
        view.getBody().get(body);
        var m = new Message();
        m.id = view.getMessageId().toString();
        m.topic = view.getTopic();
        m.tag = view.getTag().orElse("");
        m.keys = view.getKeys().toArray(new String[0]);
        m.properties = view.getProperties();
        m.body = Base64.getEncoder().encodeToString(body);
        m.messageGroup = view.getMessageGroup().orElse("");
        m.attempt = view.getDeliveryAttempt();
        return m;
    }
}
