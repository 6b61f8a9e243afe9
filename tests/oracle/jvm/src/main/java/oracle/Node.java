package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import kafka.server.BrokerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.utils.Time;

/** The one Kafka server in this JVM. */
final class Node {
    private KafkaRaftServer server;
    private String address;
    private Admin admin;

    /** Runs {@code kafka-storage format}, which takes its settings from a file only. */
    void format(Request request) throws Exception {
        var file = Path.of(request.text("scratch_file"));
        try (var out = Files.newOutputStream(file)) {
            properties(request).store(out, null);
        }
        var args = request.list("args", JsonNode::textValue);
        args.addAll(0, List.of("format", "--config", file.toString()));
        if (StorageTool.execute(args.toArray(String[]::new), System.err) != 0) {
            throw new IllegalStateException("kafka-storage failed: " + args);
        }
    }

    void start(Request request) throws Exception {
        var config = KafkaConfig.fromProps(properties(request), false);
        server = new KafkaRaftServer(config, Time.SYSTEM);
        server.startup();
        address = request.text("address");
        admin = Admin.create(clientSettings(Map.of()));
        Wait.until("the broker is unfenced", () ->
            admin.describeCluster().nodes().get().stream().anyMatch(node -> node.id() == config.nodeId()));
    }

    /** Leaves the clients open, so that members stay in their groups and transactions stay open. */
    void stop() {
        server.shutdown();
        server.awaitShutdown();
    }

    /** Leaves the controller running, which the other brokers need for their own controlled shutdown. */
    void stopBroker() throws Exception {
        brokerOf(server).shutdown();
    }

    static BrokerServer brokerOf(KafkaRaftServer server) throws ReflectiveOperationException {
        var field = KafkaRaftServer.class.getDeclaredField("broker");
        field.setAccessible(true);
        return (BrokerServer) ((scala.Option<?>) field.get(server)).get();
    }

    Admin admin() {
        return admin;
    }

    /** Settings for a client of this broker. Later layers override earlier ones. */
    @SafeVarargs
    final Map<String, Object> clientSettings(Map<String, String>... layers) {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", address);
        settings.put("enable.metrics.push", "false");
        settings.put("retry.backoff.ms", "20");
        for (var layer : layers) {
            settings.putAll(layer);
        }
        return settings;
    }

    static Properties properties(Request request) {
        var properties = new Properties();
        properties.putAll(request.settings());
        return properties;
    }
}
