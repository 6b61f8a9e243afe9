package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.GroupState;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Groups, their offsets and their members. */
final class Groups {
    private static final ByteArrayDeserializer BYTES = new ByteArrayDeserializer();

    /** A consumer that keeps polling on its own thread, as it must to take part in rebalances. */
    private record Member(Consumer<byte[], byte[]> consumer, ScheduledExecutorService thread, List<Object> polled) {}

    private final Node node;
    private final Map<String, Member> members = new HashMap<>();

    Groups(Node node) {
        this.node = node;
    }

    void commitOffset(Request request) throws Exception {
        node.admin().alterConsumerGroupOffsets(request.text("group"), Map.of(request.partition(), offset(request)))
            .all().get();
    }

    void deleteOffset(Request request) throws Exception {
        node.admin().deleteConsumerGroupOffsets(request.text("group"), Set.of(request.partition())).all().get();
    }

    void delete(Request request) throws Exception {
        node.admin().deleteConsumerGroups(List.of(request.text("group"))).all().get();
    }

    /** Returns once the member has partitions and its group is stable. */
    void join(Request request) throws Exception {
        var group = request.text("group");
        var defaults = Map.of("group.id", group, "enable.auto.commit", "false");
        var consumer = new KafkaConsumer<>(node.clientSettings(defaults, request.settings()), BYTES, BYTES);
        consumer.subscribe(request.list("topics", JsonNode::textValue));
        var thread = Executors.newSingleThreadScheduledExecutor();
        var polled = new ArrayList<Object>();
        Runnable poll = () -> consumer.poll(Duration.ofMillis(10)).forEach(record -> polled.add(Reads.describe(record)));
        thread.scheduleWithFixedDelay(poll, 0, 50, TimeUnit.MILLISECONDS);
        members.put(request.text("member"), new Member(consumer, thread, polled));

        Wait.until("the member has partitions", () -> !thread.submit(consumer::assignment).get().isEmpty());
        Wait.until(group + " is stable", () ->
            node.admin().describeConsumerGroups(List.of(group)).all().get().get(group).groupState() == GroupState.STABLE);
    }

    /** The records that the member has got so far. */
    List<Object> polled(Request request) throws Exception {
        var member = members.get(request.text("member"));
        return member.thread.submit(() -> List.copyOf(member.polled)).get();
    }

    void commitAsMember(Request request) throws Exception {
        var member = members.get(request.text("member"));
        member.thread.submit(() -> member.consumer.commitSync(Map.of(request.partition(), offset(request)))).get();
    }

    void leave(Request request) throws Exception {
        var member = members.remove(request.text("member"));
        member.thread.submit(() -> member.consumer.close()).get();
        member.thread.shutdown();
    }

    /** Takes at least {@code count} records as a share group, acknowledges them, and stays joined. */
    void share(Request request) throws Exception {
        var group = request.text("group");
        var fromStart = new AlterConfigOp(new ConfigEntry("share.auto.offset.reset", "earliest"), AlterConfigOp.OpType.SET);
        var resource = new ConfigResource(ConfigResource.Type.GROUP, group);
        node.admin().incrementalAlterConfigs(Map.of(resource, List.of(fromStart))).all().get();

        var settings = node.clientSettings(Map.of("group.id", group, "client.id", group));
        var consumer = new KafkaShareConsumer<>(settings, BYTES, BYTES);
        consumer.subscribe(List.of(request.text("topic")));
        var taken = new AtomicInteger();
        Wait.until(group + " has its records", () ->
            taken.addAndGet(consumer.poll(Duration.ofMillis(100)).count()) >= request.integer("count"));
        consumer.commitSync();
    }

    private static OffsetAndMetadata offset(Request request) {
        return new OffsetAndMetadata(request.number("offset"));
    }
}
