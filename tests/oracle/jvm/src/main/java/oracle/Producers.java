package oracle;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Producers by name. They live as long as the JVM. */
final class Producers {
    /** Only a flush ends a batch, so that the test decides where batches end. */
    private static final Map<String, String> DEFAULTS = Map.of(
        "linger.ms", "60000",
        "batch.size", "262144",
        "max.block.ms", "120000");

    private final Node node;
    private final Map<String, Producer<byte[], byte[]>> producers = new HashMap<>();

    Producers(Node node) {
        this.node = node;
    }

    void open(Request request) {
        var settings = node.clientSettings(DEFAULTS, request.settings());
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        if (settings.containsKey("transactional.id")) {
            producer.initTransactions();
        }
        producers.put(request.text("producer"), producer);
    }

    Producer<byte[], byte[]> named(Request request) {
        return producers.get(request.text("producer"));
    }

    /** Sends the records, flushes, and answers with their offsets. */
    List<Long> send(Request request) throws Exception {
        var producer = named(request);
        var partition = request.partition();
        var sent = new ArrayList<Future<RecordMetadata>>();
        for (var message : request.list("records", Request::new)) {
            var record = new ProducerRecord<>(
                partition.topic(), partition.partition(),
                message.number("timestamp"), message.bytes("key_b64"), message.bytes("value_b64"));
            for (var header : message.list("headers", Request::new)) {
                record.headers().add(header.text("key"), header.bytes("value_b64"));
            }
            sent.add(producer.send(record));
        }
        producer.flush();
        var offsets = new ArrayList<Long>();
        for (var future : sent) {
            offsets.add(future.get().offset());
        }
        return offsets;
    }

    /** Commits for a group that has no members, which only the deprecated constructor can name. */
    @SuppressWarnings("removal")
    void sendOffset(Request request) {
        named(request).sendOffsetsToTransaction(
            Map.of(request.partition(), new OffsetAndMetadata(request.number("offset"))),
            new ConsumerGroupMetadata(request.text("group")));
    }
}
