import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Takes turns with the official client. Its arguments are a name server and a topic. It reads
 * "flow MILLIS" or "rebalance" from each line, and answers with a count and nanoseconds.
 */
public final class Load {
    private static final int SENDERS = 32;
    private static final int MEMBERS = 4;
    private static final long PATIENCE_NANOS = 60_000_000_000L;

    private final String nameServer;
    private final String topic;
    private final DefaultMQProducer producer = new DefaultMQProducer("bench-java");
    private final ExecutorService senders = Executors.newFixedThreadPool(SENDERS);
    private final List<DefaultMQPushConsumer> members = new ArrayList<>();
    /** The keys that have been sent, or are being sent, and not yet consumed. */
    private final Set<String> owed = ConcurrentHashMap.newKeySet();
    private final AtomicLong serial = new AtomicLong();

    private Load(String nameServer, String topic) throws Exception {
        this.nameServer = nameServer;
        this.topic = topic;
        producer.setNamesrvAddr(nameServer);
        producer.setClientIP("127.0.0.1");
        producer.start();
    }

    public static void main(String[] args) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err); // The client's loggers print there too.
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in))) {
            Load load = new Load(args[0], args[1]);
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split(" ");
                answers.println(words[0].equals("flow") ? load.flow(Long.parseLong(words[1])) : load.rebalance());
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    /** Sends from every thread for a time, and stops the clock when all has been consumed. */
    private String flow(long millis) throws Exception {
        growTo(1);
        long began = System.nanoTime();
        Callable<Long> sender = () -> {
            long sent = 0;
            while (System.nanoTime() - began < millis * 1_000_000) {
                Message message = next();
                try {
                    producer.send(message);
                    sent++;
                } catch (MQBrokerException refused) {
                    owed.remove(message.getKeys());
                }
            }
            return sent;
        };
        long sent = 0;
        for (Future<Long> share : senders.invokeAll(Collections.nCopies(SENDERS, sender))) {
            sent += share.get();
        }
        await("every message", owed::isEmpty);
        return sent + " " + (System.nanoTime() - began);
    }

    /** Stops a member, and stops the clock when a message sent to each queue has been consumed. */
    private String rebalance() throws Exception {
        List<MessageQueue> queues = producer.fetchPublishMessageQueues(topic);
        growTo(MEMBERS);
        await("even shares", () -> members.stream().allMatch(member -> share(member) == queues.size() / MEMBERS));
        probe(queues);
        Thread.sleep(1500); // The client lets no rebalance follow another within a second.
        members.remove(0).shutdown();
        long began = System.nanoTime();
        probe(queues);
        return queues.size() + " " + (System.nanoTime() - began);
    }

    private void probe(List<MessageQueue> queues) throws Exception {
        List<Callable<Object>> sends = new ArrayList<>();
        for (MessageQueue queue : queues) {
            sends.add(() -> producer.send(next(), queue));
        }
        for (Future<Object> send : senders.invokeAll(sends)) {
            send.get();
        }
        await("a message from each queue", owed::isEmpty);
    }

    @SuppressWarnings("deprecation") // The client has no other way to say which queues it holds.
    private long share(DefaultMQPushConsumer member) {
        return member.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().keySet().stream()
            .filter(queue -> queue.getTopic().equals(topic)).count();
    }

    private Message next() {
        byte[] body = new byte[1024];
        ThreadLocalRandom.current().nextBytes(body);
        String key = "order-" + serial.incrementAndGet();
        owed.add(key);
        return new Message(topic, "TagA", key, body);
    }

    private void growTo(int count) throws Exception {
        while (members.size() < count) {
            DefaultMQPushConsumer member = new DefaultMQPushConsumer(topic + "-readers");
            member.setNamesrvAddr(nameServer);
            member.setClientIP("127.0.0.1");
            member.setInstanceName("member-" + serial.incrementAndGet());
            member.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
            member.subscribe(topic, "*");
            member.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                messages.forEach(message -> owed.remove(message.getKeys()));
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            member.start();
            members.add(member);
        }
    }

    private static void await(String what, BooleanSupplier done) throws Exception {
        for (long began = System.nanoTime(); !done.getAsBoolean(); Thread.sleep(1)) {
            if (System.nanoTime() - began > PATIENCE_NANOS) {
                throw new TimeoutException("waited a minute for " + what);
            }
        }
    }
}
