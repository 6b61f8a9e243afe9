import com.amazonaws.services.schemaregistry.serializers.GlueSchemaRegistryKafkaSerializer;
import com.amazonaws.services.schemaregistry.serializers.json.JsonDataWithSchema;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.util.JsonFormat;
import io.apicurio.registry.resolver.SchemaLookupResult;
import io.apicurio.registry.resolver.SchemaParser;
import io.apicurio.registry.resolver.SchemaResolver;
import io.apicurio.registry.resolver.data.Record;
import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import io.apicurio.registry.utils.protobuf.schema.FileDescriptorUtils;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.mirror.Checkpoint;
import org.apache.kafka.connect.storage.KafkaConfigBackingStore;
import org.apache.kafka.connect.util.ConnectorTaskId;
import org.apache.kafka.streams.kstream.TimeWindowedSerializer;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.TimeWindow;
import software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider;

/** Prints records as other projects' serializers write them, each with the data that went in. */
@SuppressWarnings({"unchecked", "rawtypes"})
public class Samples {
    static final ObjectMapper JSON = new ObjectMapper();
    static final String ORDER = "{\"id\":481516234,\"customer\":\"Müller\",\"note\":null}";
    static final String JSON_ORDER = "{\"id\":481516234}";
    /** Each message of 8.proto, with its content. */
    static final String[][] MESSAGES = {
        {"Parcel", "{\"id\":481516234,\"labels\":{\"to\":\"Müller\"}}"},
        {"Parcel.Scan", "{\"id\":481516234,\"depot\":\"north\"}"},
        {"Address", "{\"id\":481516234,\"city\":\"Köln\"}"},
        {"Zone", "{\"id\":481516234,\"code\":\"B\"}"},
    };
    static Path schemas;

    public static void main(String[] args) throws Exception {
        schemas = Path.of(args[0]);
        switch (args[1]) {
            case "glue" -> glue();
            case "apicurio" -> apicurio();
            default -> {
                plain();
                checkpoint();
                connect();
            }
        }
    }

    static void apicurio() throws Exception {
        String headers = "apicurio.registry.headers.enabled", ids = "apicurio.registry.id-handler";
        List<Map<String, Object>> settings = List.of(
            Map.of(headers, true),
            Map.of(headers, true, "apicurio.registry.use-id", "contentId"),
            Map.of(headers, false),
            Map.of(headers, false, ids, "io.apicurio.registry.serde.Legacy4ByteIdHandler"));
        for (var setting : settings) {
            var config = new HashMap<>(setting);
            // Validation refuses a nested message.
            config.put("apicurio.registry.serde.validation-enabled", false);
            for (String encoding : List.of("BINARY", "JSON")) {
                config.put("apicurio.registry.avro.encoding", encoding);
                both("apicurio", config, ORDER, order(), () -> new AvroKafkaSerializer(resolver(7)));
            }
            for (String[] message : MESSAGES) {
                both("apicurio", config, message[1], message(message), () -> new ProtobufKafkaSerializer(resolver(8)));
            }
        }
    }

    /** Gives every schema one id, as a registry would that holds only that schema. */
    static SchemaResolver resolver(long id) {
        SchemaParser[] parser = {null};
        Class<?>[] type = {SchemaResolver.class};
        return (SchemaResolver) Proxy.newProxyInstance(type[0].getClassLoader(), type, (self, method, args) ->
            switch (method.getName()) {
                case "configure" -> parser[0] = (SchemaParser) args[1];
                case "getSchemaParser" -> parser[0];
                case "resolveSchema" -> SchemaLookupResult.builder().globalId(id).contentId(id)
                    .parsedSchema(parser[0].getSchemaFromData((Record) args[0])).build();
                default -> null;
            });
    }

    static void glue() throws Exception {
        for (String compression : List.of("NONE", "ZLIB")) {
            glue(compression, "AVRO", "b7b4a7f0-9c96-4e4a-a687-fb5de9ef0c63", ORDER, order());
            Object document = JsonDataWithSchema.builder("{\"type\":\"object\"}", JSON_ORDER).build();
            glue(compression, "JSON", "5d1e0c3a-7b42-4f19-8c6d-2e9a4b7f1c05", JSON_ORDER, document);
            for (String[] message : MESSAGES) {
                glue(compression, "PROTOBUF", "0f8fad5b-d9cb-469f-a165-70867728950e", message[1], message(message));
            }
        }
    }

    /** With a schema version's id at hand, the serializer asks no registry. */
    static void glue(String compression, String format, String version, String json, Object data) throws Exception {
        Map<String, Object> config = Map.of("region", "eu-west-1", "endpoint", "http://127.0.0.1:1",
            "schemaName", "shop", "dataFormat", format, "compression", compression);
        var nobody = AnonymousCredentialsProvider.create();
        both("glue", config, json, data,
            () -> new GlueSchemaRegistryKafkaSerializer(nobody, UUID.fromString(version), config));
    }

    static void plain() throws Exception {
        String uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
        long start = 1_780_000_000_000L;
        both("string", Map.of(), "\"Müller\"", "Müller", StringSerializer::new);
        both("int", Map.of(), "-7", -7, IntegerSerializer::new);
        for (long number : new long[] {7, 481_516_234, start, Long.MIN_VALUE}) {
            both("long", Map.of(), "" + number, number, LongSerializer::new);
        }
        both("float", Map.of(), "0.1", 0.1f, FloatSerializer::new);
        both("double", Map.of(), "-2.5", -2.5, DoubleSerializer::new);
        both("uuid", Map.of(), '"' + uuid + '"', UUID.fromString(uuid), UUIDSerializer::new);
        both("windowed", Map.of(), "{\"key\":42,\"window_start\":" + start + "}",
            new Windowed<>(42L, new TimeWindow(start, start + 60_000)),
            () -> new TimeWindowedSerializer<>(new LongSerializer()));
    }

    static void checkpoint() throws Exception {
        var checkpoint = new Checkpoint("billing", new TopicPartition("east.orders", 2), 5_000_000_000L, 17, "é");
        var sample = sample("east.checkpoints.internal", serialize(checkpoint, "recordKey"),
            serialize(checkpoint, "recordValue"), new RecordHeaders());
        System.out.println(sample);
    }

    /** MirrorMaker keeps these methods to its own package. */
    static byte[] serialize(Checkpoint checkpoint, String name) throws Exception {
        var method = Checkpoint.class.getDeclaredMethod(name);
        method.setAccessible(true);
        return (byte[]) method.invoke(checkpoint);
    }

    static void connect() {
        var settings = new TreeMap<>(Map.of(
            "name", "orders-sink",
            "connector.class", "example.JdbcSink",
            "connection.url", "jdbc:postgresql://db/shop?password=made-up-1",
            "connection.user", "shop",
            "connection.password", "made-up-2",
            "consumer.override.sasl.jaas.config", "PlainLoginModule required password=\"made-up-3\";",
            "cache.host", "redis://:made-up-4@cache",
            "topics", "orders"));
        connect(KafkaConfigBackingStore.CONNECTOR_KEY("orders-sink"),
            new Struct(KafkaConfigBackingStore.CONNECTOR_CONFIGURATION_V0).put("properties", settings));
        settings.put("task.class", "example.JdbcSinkTask");
        connect(KafkaConfigBackingStore.TASK_KEY(new ConnectorTaskId("orders-sink", 0)),
            new Struct(KafkaConfigBackingStore.TASK_CONFIGURATION_V0).put("properties", settings));
        connect(KafkaConfigBackingStore.SESSION_KEY_KEY, new Struct(KafkaConfigBackingStore.SESSION_KEY_V0)
            .put("key", "made-up-5").put("algorithm", "HmacSHA256").put("creation-timestamp", 1_780_000_000_000L));
        connect(KafkaConfigBackingStore.COMMIT_TASKS_KEY("orders-sink"),
            new Struct(KafkaConfigBackingStore.CONNECTOR_TASKS_COMMIT_V0).put("tasks", 1));
    }

    /** A worker writes its config topic with this converter. */
    static void connect(String key, Struct value) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", false), false);
        byte[] bytes = converter.fromConnectData("connect-configs", value.schema(), value);
        System.out.println(sample("connect-configs", key.getBytes(), bytes, new RecordHeaders()));
    }

    static Object order() throws Exception {
        var schema = new Schema.Parser().parse(schemas.resolve("7.avsc").toFile());
        return new GenericRecordBuilder(schema)
            .set("id", 481_516_234L).set("customer", "Müller").set("note", null).build();
    }

    static Object message(String[] nameAndJson) throws Exception {
        String text = Files.readString(schemas.resolve("8.proto"));
        var file = FileDescriptorUtils.protoFileToFileDescriptor(text, "8.proto", Optional.of("shop"));
        String[] names = nameAndJson[0].split("\\.");
        Descriptor type = file.findMessageTypeByName(names[0]);
        var builder = DynamicMessage.newBuilder(names.length == 1 ? type : type.findNestedTypeByName(names[1]));
        JsonFormat.parser().merge(nameAndJson[1], builder);
        return builder.build();
    }

    /** Prints a record with `data` as both its key and its value. */
    static void both(String topic, Map<String, ?> config, String json, Object data,
            java.util.function.Supplier<Serializer> serializers) throws Exception {
        var headers = new RecordHeaders();
        var parts = new ArrayList<byte[]>();
        for (boolean isKey : new boolean[] {true, false}) {
            Serializer serializer = serializers.get();
            serializer.configure(config, isKey);
            parts.add(serializer.serialize(topic, headers, data));
        }
        System.out.println(sample(topic, parts.get(0), parts.get(1), headers).set("json", JSON.readTree(json)));
    }

    static ObjectNode sample(String topic, byte[] key, byte[] value, Headers headers) {
        var hex = HexFormat.of();
        var sample = JSON.createObjectNode()
            .put("topic", topic).put("key", hex.formatHex(key)).put("value", hex.formatHex(value));
        var byName = sample.putObject("headers");
        headers.forEach(header -> byName.put(header.key(), hex.formatHex(header.value())));
        return sample;
    }
}
