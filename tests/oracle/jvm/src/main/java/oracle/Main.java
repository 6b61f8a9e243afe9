package oracle;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.StringJoiner;

/**
 * Reads one JSON request a line, {@code {"op": NAME, ...}}, and answers each with one line,
 * {@code {"ok": VALUE}} or {@code {"error": TEXT}}. Kafka's own log goes to stderr.
 */
public final class Main {
    private final Node node = new Node();
    private final Changes changes = new Changes(node);
    private final Answers answers = new Answers(node);
    private final Producers producers = new Producers(node);
    private final Reads reads = new Reads(node);
    private final Groups groups = new Groups(node);
    private final Loader loader = new Loader();

    public static void main(String[] args) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        System.setOut(System.err);

        var main = new Main();
        for (String line; (line = in.readLine()) != null; ) {
            out.println(Json.write(main.reply(line)));
        }
        // The test is gone. Kafka's threads would keep the JVM alive.
        Runtime.getRuntime().halt(0);
    }

    private Object reply(String line) {
        try {
            return Json.object("ok", handle(Request.parse(line)));
        } catch (Throwable failure) {
            failure.printStackTrace();
            var causes = new StringJoiner("\ncaused by ");
            for (var cause = failure; cause != null; cause = cause.getCause()) {
                causes.add(cause.toString());
            }
            return Json.object("error", causes.toString());
        }
    }

    private Object handle(Request request) throws Exception {
        return switch (request.text("op")) {
            case "send" -> producers.send(request);
            case "consume" -> reads.consume(request);
            case "offsets" -> reads.offsets(request);
            case "offsets_for_times" -> reads.offsetsForTimes(request);
            case "polled" -> groups.polled(request);
            case "topics" -> answers.topics();
            case "groups" -> answers.groups();
            case "transactions" -> answers.transactions();
            case "open_transactions" -> answers.openTransactions(request);
            case "cluster" -> answers.cluster();
            case "tool" -> Tools.run(request);
            case "load" -> loader.load(request);
            case "boot" -> loader.boot(request);
            default -> {
                perform(request);
                yield null;
            }
        };
    }

    private void perform(Request request) throws Exception {
        switch (request.text("op")) {
            case "format" -> node.format(request);
            case "start" -> node.start(request);
            case "stop_broker" -> node.stopBroker();
            case "stop" -> node.stop();
            case "point_clients_at" -> node.pointClientsAt(request);
            case "create_topic" -> changes.createTopic(request);
            case "delete_topic" -> changes.deleteTopic(request);
            case "alter_config" -> changes.alterConfig(request);
            case "delete_records" -> changes.deleteRecords(request);
            case "reassign" -> changes.reassign(request);
            case "move_replica" -> changes.moveReplica(request);
            case "allow" -> changes.allow(request);
            case "set_quota" -> changes.setQuota(request);
            case "set_scram_password" -> changes.setScramPassword(request);
            case "open_producer" -> producers.open(request);
            case "begin" -> producers.named(request).beginTransaction();
            case "commit" -> producers.named(request).commitTransaction();
            case "abort" -> producers.named(request).abortTransaction();
            case "send_offset" -> producers.sendOffset(request);
            case "commit_offset" -> groups.commitOffset(request);
            case "delete_offset" -> groups.deleteOffset(request);
            case "delete_group" -> groups.delete(request);
            case "join" -> groups.join(request);
            case "member_commit" -> groups.commitAsMember(request);
            case "leave" -> groups.leave(request);
            case "share" -> groups.share(request);
            default -> throw new IllegalArgumentException("no such op: " + request.text("op"));
        }
    }
}
