import java.io.PrintStream;
import java.lang.reflect.ParameterizedType;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.*;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.protocol.types.*;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.*;
import org.apache.kafka.coordinator.group.generated.GroupMetadataValue;
import org.apache.kafka.server.common.ApiMessageAndVersion;
import org.apache.kafka.server.common.serialization.BytesApiMessageSerde;
import org.apache.kafka.server.log.remote.metadata.storage.generated.RemoteLogSegmentMetadataRecord;
import org.apache.kafka.server.log.remote.metadata.storage.generated.RemoteLogSegmentMetadataSnapshotRecord;
import org.apache.kafka.tools.DumpLogSegments;

/**
 * Writes every type and version of Kafka's own records, filled at random and serialised by Kafka,
 * as one segment a topic. Beside each goes what kafka-dump-log makes of it.
 *
 * <p>Arguments: the folder to fill, a seed, and how many records to write of each type and version.
 * The stored samples come from running {@code java -cp KAFKA_JARS Samples.java samples 1 2} in this folder.
 */
public class Samples {
    static final String[] TEXTS = {"", "orders", "eu-west-1", "naïve 日本 🙂", "\"q\" \\ / \t\n\b\u001b\u007f", "x".repeat(130)};
    static final double[] DOUBLES = {
        0, -0.0, 1024, 0.25, 0.001, 0.00012, 9999999, 1e7, 1.048576e9, -3.5e200, Double.NaN, Double.NEGATIVE_INFINITY};

    static Random random;
    static int rounds;
    static final List<SimpleRecord> data = new ArrayList<>();
    static final List<SimpleRecord> control = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        var out = Path.of(args[0]);
        random = new Random(Long.parseLong(args[1]));
        rounds = Integer.parseInt(args[2]);

        for (var type : org.apache.kafka.common.metadata.MetadataRecordType.values()) {
            addFramed(type::newMetadataRecord);
        }
        addKRaftControl(ControlRecordType.LEADER_CHANGE, LeaderChangeMessage::new);
        addKRaftControl(ControlRecordType.SNAPSHOT_HEADER, SnapshotHeaderRecord::new);
        addKRaftControl(ControlRecordType.SNAPSHOT_FOOTER, SnapshotFooterRecord::new);
        addKRaftControl(ControlRecordType.KRAFT_VERSION, KRaftVersionRecord::new);
        addKRaftControl(ControlRecordType.KRAFT_VOTERS, VotersRecord::new);
        write(out, "__cluster_metadata", "--cluster-metadata-decoder");

        for (var type : org.apache.kafka.server.log.remote.metadata.storage.generated.MetadataRecordType.values()) {
            addFramed(type::newMetadataRecord);
        }
        write(out, "__remote_log_metadata", "--remote-log-metadata-decoder");

        for (var type : org.apache.kafka.coordinator.group.generated.CoordinatorRecordType.values()) {
            addKeyed(type::newRecordKey, type::newRecordValue);
        }
        for (var type : List.of(ControlRecordType.COMMIT, ControlRecordType.ABORT)) {
            var marker = new EndTransactionMarker(type, random.nextInt(1000));
            control.add(new SimpleRecord(0, type.recordKey(), marker.serializeValue()));
        }
        write(out, "__consumer_offsets", "--offsets-decoder");

        for (var type : org.apache.kafka.coordinator.transaction.generated.CoordinatorRecordType.values()) {
            addKeyed(type::newRecordKey, type::newRecordValue);
        }
        write(out, "__transaction_state", "--transaction-log-decoder");

        for (var type : org.apache.kafka.coordinator.share.generated.CoordinatorRecordType.values()) {
            addKeyed(type::newRecordKey, type::newRecordValue);
        }
        write(out, "__share_group_state", "--share-group-state-decoder");
    }

    static void addFramed(Supplier<ApiMessage> value) throws Exception {
        var serde = new BytesApiMessageSerde() {
            public ApiMessage apiMessageFor(short id) {
                return value.get();
            }
        };
        for (var sample : samples(value)) {
            data.add(new SimpleRecord(0, serde.serialize(sample)));
        }
    }

    static void addKeyed(Supplier<ApiMessage> key, Supplier<ApiMessage> value) throws Exception {
        byte[] keyBytes = null;
        for (var sample : samples(value)) {
            keyBytes = MessageUtil.toCoordinatorTypePrefixedBytes(filled(key.get(), 0));
            data.add(new SimpleRecord(0, keyBytes, MessageUtil.toVersionPrefixedBytes(sample.version(), sample.message())));
        }
        data.add(new SimpleRecord(0, keyBytes, null));
    }

    /** Version 0 only: Kafka writes and reads no other. */
    static void addKRaftControl(ControlRecordType type, Supplier<ApiMessage> value) throws Exception {
        for (int i = 0; i < rounds; i++) {
            var bytes = MessageUtil.toByteBufferAccessor(filled(value.get(), 0), (short) 0).buffer();
            control.add(new SimpleRecord(0, type.recordKey(), bytes.putShort(0, (short) 0)));
        }
    }

    static List<ApiMessageAndVersion> samples(Supplier<ApiMessage> empty) throws Exception {
        var samples = new ArrayList<ApiMessageAndVersion>();
        for (short version = 0; version <= empty.get().highestSupportedVersion(); version++) {
            for (int i = 0; i < rounds; i++) {
                samples.add(new ApiMessageAndVersion(believable(filled(empty.get(), version)), version));
            }
        }
        return samples;
    }

    /** Meets what Kafka's dump tool demands beyond the layout. */
    static ApiMessage believable(ApiMessage message) throws Exception {
        if (message instanceof GroupMetadataValue group && random.nextInt(4) > 0) {
            group.setProtocolType("consumer");
            for (var member : group.members()) {
                short version = (short) random.nextInt(4);
                member.setSubscription(MessageUtil.toVersionPrefixedBytes(version, filled(new ConsumerProtocolSubscription(), version)));
                member.setAssignment(MessageUtil.toVersionPrefixedBytes(version, filled(new ConsumerProtocolAssignment(), version)));
            }
        }
        if (message instanceof RemoteLogSegmentMetadataRecord segment) {
            segment.setStartOffset(random.nextInt(1000)).setEndOffset(1000 + random.nextInt(1000));
            segment.segmentLeaderEpochs().add(new RemoteLogSegmentMetadataRecord.SegmentLeaderEpochEntry());
        }
        if (message instanceof RemoteLogSegmentMetadataSnapshotRecord segment) {
            segment.segmentLeaderEpochs().add(new RemoteLogSegmentMetadataSnapshotRecord.SegmentLeaderEpochEntry());
        }
        return message;
    }

    static ApiMessage filled(ApiMessage message, int version) throws Exception {
        fill(message, ((Schema[]) message.getClass().getField("SCHEMAS").get(null))[version]);
        return message;
    }

    static Object fill(Object struct, Schema schema) throws Exception {
        for (var field : schema.fields()) {
            if (field.def.type instanceof TaggedFields tagged) {
                for (int tag : tagged.fields().keySet().stream().sorted().toList()) {
                    if (random.nextInt(4) > 0) {
                        set(struct, tagged.fields().get(tag));
                    }
                }
            } else {
                set(struct, field.def);
            }
        }
        return struct;
    }

    static void set(Object struct, Field field) throws Exception {
        var member = Arrays.stream(struct.getClass().getDeclaredFields())
            .filter(candidate -> candidate.getName().equalsIgnoreCase(field.name.replace("_", "")))
            .findFirst().orElseThrow();
        member.setAccessible(true);
        // Enums of three values or more, which Kafka prints by name.
        boolean named = field.name.startsWith("remote_") && field.name.endsWith("_state");
        member.set(struct, named ? (Object) (byte) random.nextInt(3) : value(member.getGenericType(), field.type));
    }

    @SuppressWarnings("unchecked")
    static Object value(java.lang.reflect.Type javaType, Type type) throws Exception {
        if (type.isNullable() && random.nextInt(4) == 0) {
            return null;
        }
        if (type instanceof Schema schema) {
            return fill(((Class<?>) javaType).getConstructor().newInstance(), schema);
        }
        if (type.isArray()) {
            var keyed = javaType instanceof Class<?> collection ? collection : null;
            var items = keyed == null ? new ArrayList<>() : (Collection<Object>) keyed.getConstructor().newInstance();
            var generic = (ParameterizedType) (keyed == null ? javaType : keyed.getGenericSuperclass());
            for (int left = random.nextInt(3); left > 0; left--) {
                items.add(value(generic.getActualTypeArguments()[0], type.arrayElementType().get()));
            }
            return items;
        }
        long number = random.nextLong() >> random.nextInt(64);
        return switch (type.toString().replace("COMPACT_", "").replace("NULLABLE_", "")) {
            case "BOOLEAN" -> random.nextBoolean();
            case "INT8" -> (byte) (random.nextInt(11) - 1);
            case "INT16" -> (short) number;
            case "UINT16" -> (int) number & 0xffff;
            case "INT32" -> (int) number;
            case "INT64" -> number;
            case "FLOAT64" -> DOUBLES[random.nextInt(DOUBLES.length)];
            case "UUID" -> new Uuid(random.nextLong(), random.nextLong());
            case "STRING" -> TEXTS[random.nextInt(TEXTS.length)];
            case "BYTES" -> {
                var bytes = new byte[random.nextInt(9)];
                random.nextBytes(bytes);
                yield javaType == ByteBuffer.class ? ByteBuffer.wrap(bytes) : bytes;
            }
            default -> throw new IllegalArgumentException("no sample for " + type);
        };
    }

    static void write(Path out, String topic, String decoder) throws Exception {
        var buffer = ByteBuffer.allocate(64 << 20);
        buffer.put(MemoryRecords.withRecords(Compression.NONE, data.toArray(SimpleRecord[]::new)).buffer());
        long offset = data.size();
        for (var record : control) {
            var batch = MemoryRecords.builder(
                ByteBuffer.allocate(4096), RecordBatch.MAGIC_VALUE_V2, Compression.NONE, TimestampType.CREATE_TIME,
                offset++, -1, -1, (short) -1, -1, false, true, -1);
            batch.appendControlRecord(0, ControlRecordType.parse(record.key()), record.value());
            buffer.put(batch.build().buffer());
        }
        data.clear();
        control.clear();

        var folder = Files.createDirectories(out.resolve(topic + "-0"));
        var segment = Files.write(folder.resolve("00000000000000000000.log"), Arrays.copyOf(buffer.array(), buffer.position()));
        try (var text = new PrintStream(out.resolve(topic + ".txt").toFile(), StandardCharsets.UTF_8)) {
            System.setOut(text);
            DumpLogSegments.main(new String[] {"--files", segment.toString(), decoder});
        }
    }
}
