import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * Runs RocketMQ's Java client on commands from standard input, each on a thread of its own. The
 * source compiles against 4.9 and 5.5, so it never names a class that moved between them.
 */
public final class Driver {
    /** Longer than the client's 3 s, which a cold JVM on a busy machine can spend loading classes. */
    static final int TIMEOUT_MILLIS = 10_000;

    private static final PrintStream OUTPUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

    /** The open clients, by the id of the command that started each. */
    private static final Map<Integer, AutoCloseable> CLIENTS = new ConcurrentHashMap<>();

    public static void main(String[] args) throws IOException {
        System.setOut(System.err); // The client's loggers print there too.
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var threads = Executors.newCachedThreadPool();
        input.lines().map(JSON::parseObject).forEach(command -> threads.execute(() -> answer(command)));
        Runtime.getRuntime().halt(0);
    }

    private static void answer(JSONObject command) {
        int id = command.getIntValue("id");
        try {
            emit(id, "result", run(id, command.getString("op"), command.getJSONObject("args")));
        } catch (Throwable failure) {
            var text = new StringBuilder(failure.toString());
            for (var cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                text.append("\ncaused by ").append(cause);
            }
            emit(id, "error", text.toString());
        }
    }

    private static Object run(int id, String op, JSONObject args) throws Exception {
        int handle = args.getIntValue("handle");
        switch (op) {
            case "producer":
                return keep(id, new Sender(args));
            case "transactor":
                return keep(id, new Transactor(id, args));
            case "consumer":
                return keep(id, Consumers.start(id, args));
            case "admin":
                return keep(id, new Lookup(args));
            case "pull":
                return Consumers.pull(args);
            case "mqadmin":
                return MQAdmin.run(args);
            case "send":
                return ((Sender) CLIENTS.get(handle)).send(args);
            case "request":
                return ((Sender) CLIENTS.get(handle)).request(args);
            case "reply":
                return ((Sender) CLIENTS.get(handle)).reply(args);
            case "recall":
                return ((Sender) CLIENTS.get(handle)).recall(args);
            case "transact":
                return ((Transactor) CLIENTS.get(handle)).send(args);
            case "view":
                return ((Lookup) CLIENTS.get(handle)).view(args);
            case "query":
                return ((Lookup) CLIENTS.get(handle)).query(args.getJSONObject("query"));
            case "brokers":
                return ((Lookup) CLIENTS.get(handle)).brokers(args.getString("topic"));
            case "close":
                var client = CLIENTS.remove(handle);
                if (client != null) {
                    client.close();
                }
                return true;
            default:
                throw new IllegalArgumentException("no such command: " + op);
        }
    }

    private static int keep(int id, AutoCloseable client) {
        CLIENTS.put(id, client);
        return id;
    }

    static void emit(int id, String kind, Object value) {
        OUTPUT.println(JSON.toJSONString(Map.of("id", id, kind, value), SerializerFeature.DisableCircularReferenceDetect));
    }

    static void connect(ClientConfig client, JSONObject args) {
        client.setNamesrvAddr(args.getString("nameServer"));
        client.setInstanceName(args.getString("instance"));
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
        client.setVipChannelEnabled(args.getBooleanValue("vip"));
        client.setUseTLS(args.getBooleanValue("tls"));
    }

    /** Returns null for a client without credentials. */
    static RPCHook signer(JSONObject args) {
        String accessKey = args.getString("accessKey");
        String token = args.getString("token");
        if (accessKey.isEmpty()) {
            return null;
        }
        return new AclClientRPCHook(new SessionCredentials(accessKey, args.getString("secretKey"), token.isEmpty() ? null : token));
    }
}
