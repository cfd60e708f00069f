import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.apache.rocketmq.broker.filter.ConsumerFilterData;
import org.apache.rocketmq.broker.filter.ConsumerFilterManager;
import org.apache.rocketmq.broker.filter.ExpressionMessageFilter;
import org.apache.rocketmq.common.filter.ExpressionType;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.filter.parser.ParseException;
import org.apache.rocketmq.filter.parser.SelectorParser;
import org.apache.rocketmq.filter.parser.SelectorParserConstants;
import org.apache.rocketmq.filter.parser.Token;
import org.apache.rocketmq.remoting.protocol.heartbeat.SubscriptionData;

/**
 * Judge PAIRS RULINGS asks the broker's own classes for a verdict on each line of PAIRS, which
 * holds a filter and properties in base64, separated by a comma. Each line of RULINGS holds a
 * Verdict and an Ending.
 */
public final class Judge {
    enum Verdict { REFUSE, DELIVER, WITHHOLD }

    /** What followed the expression that the parser read. */
    enum Ending { NOTHING, MINUS, OTHER }

    private static final ConsumerFilterManager MANAGER = new ConsumerFilterManager();

    public static void main(String[] args) throws IOException, ParseException {
        try (BufferedReader pairs = Files.newBufferedReader(Path.of(args[0]));
             PrintWriter rulings = new PrintWriter(Files.newBufferedWriter(Path.of(args[1])))) {
            for (String line; (line = pairs.readLine()) != null; ) {
                String[] fields = line.split(",", -1);
                String filter = decode(fields[0]);
                Verdict verdict = verdict(filter, decode(fields[1]));
                Ending ending = verdict == Verdict.REFUSE ? Ending.NOTHING : new Reader(filter).ending();
                rulings.print(verdict + " " + ending + "\n");
            }
        }
    }

    private static String decode(String base64) {
        return new String(Base64.getDecoder().decode(base64), StandardCharsets.UTF_8);
    }

    private static Verdict verdict(String filter, String properties) {
        ConsumerFilterData compiled = ConsumerFilterManager.build("topic", "group", filter, ExpressionType.SQL92, 1);
        if (compiled == null) {
            return Verdict.REFUSE;
        }
        SubscriptionData subscription = new SubscriptionData("topic", filter);
        subscription.setExpressionType(ExpressionType.SQL92);
        boolean matched = new ExpressionMessageFilter(subscription, compiled, MANAGER)
            .isMatchedByCommitLog(null, MessageDecoder.string2messageProperties(properties));
        return matched ? Verdict.DELIVER : Verdict.WITHHOLD;
    }

    /** Reader is a subclass only because the parser's constructor is protected. */
    private static final class Reader extends SelectorParser {
        Reader(String filter) {
            super(filter);
        }

        Ending ending() throws ParseException {
            JmsSelector();
            Token next = getNextToken();
            if (next.kind == SelectorParserConstants.EOF) {
                return Ending.NOTHING;
            }
            return next.image.equals("-") ? Ending.MINUS : Ending.OTHER;
        }
    }
}
