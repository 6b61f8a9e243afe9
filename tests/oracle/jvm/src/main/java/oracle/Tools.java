package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import org.apache.kafka.common.utils.internals.Exit;

/** Runs Kafka's command-line tools in this JVM, which saves starting one for each. */
final class Tools {
    /** Takes the place of the tool's exit. */
    private static final class Exited extends Error {}

    private Tools() {}

    static Object run(Request request) throws Exception {
        var main = Class.forName(request.text("class")).getMethod("main", String[].class);
        var args = request.list("args", JsonNode::textValue).toArray(String[]::new);
        var printed = new ByteArrayOutputStream();
        var out = System.out;
        // The first status counts, since a tool may catch its own exit and exit again.
        var codes = new ArrayList<Integer>();
        System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
        Exit.setExitProcedure((status, message) -> {
            codes.add(status);
            throw new Exited();
        });
        try {
            main.invoke(null, (Object) args);
        } catch (InvocationTargetException failure) {
            if (!(failure.getCause() instanceof Exited)) {
                throw failure;
            }
        } finally {
            Exit.resetExitProcedure();
            System.setOut(out);
        }
        return Json.object("code", codes.isEmpty() ? 0 : codes.get(0), "stdout", printed.toString(StandardCharsets.UTF_8));
    }
}
