import com.alibaba.fastjson.JSONObject;
import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs mqadmin's own main in this JVM, one command at a time, since it is set up by system properties. */
final class MQAdmin {
    /** What the thread that runs a command has printed. Other threads go on printing to the log. */
    private static final ThreadLocal<ByteArrayOutputStream> PRINTED = new ThreadLocal<>();

    static {
        PrintStream log = System.err;
        var router = new PrintStream(new OutputStream() {
            @Override
            public void write(int b) {
                if (PRINTED.get() == null) {
                    log.write(b);
                } else {
                    PRINTED.get().write(b);
                }
            }
        }, true, StandardCharsets.UTF_8);
        System.setOut(router);
        System.setErr(router);
    }

    static synchronized String run(JSONObject args) {
        PRINTED.set(new ByteArrayOutputStream());
        System.setProperty(MixAll.NAMESRV_ADDR_PROPERTY, args.getString("nameServer"));
        try {
            MQAdminStartup.main(args.getJSONArray("args").toArray(new String[0]));
            return PRINTED.get().toString(StandardCharsets.UTF_8);
        } finally {
            PRINTED.remove();
        }
    }
}
