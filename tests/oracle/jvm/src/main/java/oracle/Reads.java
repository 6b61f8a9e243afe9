package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** What a consumer outside any group gets from one partition. */
record Reads(Node node) {
    /** Everything from the log start to the end that the isolation level allows. */
    List<Object> consume(Request request) throws Exception {
        var partition = request.partition();
        var settings = node.clientSettings(Map.of(
            "isolation.level", request.text("isolation"),
            "auto.offset.reset", "earliest",
            "fetch.max.wait.ms", "10",
            "max.poll.records", "10000"));
        var records = new ArrayList<Object>();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            var deadline = Instant.now().plus(Wait.PATIENCE);
            while (consumer.position(partition) < end) {
                if (Instant.now().isAfter(deadline)) {
                    throw new TimeoutException(partition + " is stuck at " + consumer.position(partition));
                }
                consumer.poll(Duration.ofMillis(20)).forEach(record -> records.add(describe(record)));
            }
        }
        return records;
    }

    Object offsets(Request request) throws Exception {
        var partition = request.partition();
        return Json.object(
            "topic", partition.topic(),
            "partition", partition.partition(),
            "log_start_offset", offset(partition, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED),
            "log_end_offset", offset(partition, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED),
            "last_stable_offset", offset(partition, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED));
    }

    List<Long> offsetsForTimes(Request request) throws Exception {
        var offsets = new ArrayList<Long>();
        for (long time : request.list("times", JsonNode::longValue)) {
            long offset = offset(request.partition(), OffsetSpec.forTimestamp(time), IsolationLevel.READ_UNCOMMITTED);
            offsets.add(offset < 0 ? null : offset);
        }
        return offsets;
    }

    private long offset(TopicPartition partition, OffsetSpec spec, IsolationLevel isolation) throws Exception {
        var result = node.admin().listOffsets(Map.of(partition, spec), new ListOffsetsOptions(isolation));
        return result.partitionResult(partition).get().offset();
    }

    static Object describe(ConsumerRecord<byte[], byte[]> record) {
        return Json.object(
            "topic", record.topic(),
            "partition", record.partition(),
            "offset", record.offset(),
            "timestamp", record.timestamp(),
            "timestamp_type", switch (record.timestampType()) {
                case CREATE_TIME -> "create";
                case LOG_APPEND_TIME -> "log_append";
                case NO_TIMESTAMP_TYPE -> "none";
            },
            "key_b64", record.key(),
            "value_b64", record.value(),
            "headers", Arrays.stream(record.headers().toArray())
                .map(header -> Json.object("key", header.key(), "value_b64", header.value()))
                .toList());
    }
}
