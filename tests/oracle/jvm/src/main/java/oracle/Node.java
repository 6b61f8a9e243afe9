package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;
import kafka.server.BrokerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.utils.Time;

/** The one Kafka server in this JVM. */
final class Node {
    /** Loads the server, which may be of another release than the clients. */
    private ClassLoader release;
    private Object server;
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
        loadRelease(request);
        if (!invoke(serverClass(StorageTool.class), "execute", args.toArray(String[]::new), System.err).equals(0)) {
            throw new IllegalStateException("kafka-storage failed: " + args);
        }
    }

    void start(Request request) throws Exception {
        loadRelease(request);
        var settings = properties(request);
        var config = invoke(serverClass(KafkaConfig.class), "fromProps", settings, false);
        var time = serverClass(Time.class).getField("SYSTEM").get(null);
        server = withRelease(() -> serverClass(KafkaRaftServer.class).getConstructors()[0].newInstance(config, time));
        invoke(server, "startup");
        if (!settings.getProperty("process.roles").contains("broker")) {
            return;
        }
        address = request.text("address");
        admin = Admin.create(clientSettings(Map.of()));
        var id = settings.getProperty("node.id");
        Wait.until("the broker is unfenced", () ->
            admin.describeCluster().nodes().get().stream().anyMatch(node -> node.idString().equals(id)));
    }

    /** Leaves the clients open, so that members stay in their groups and transactions stay open. */
    void stop() throws Exception {
        invoke(server, "shutdown");
        invoke(server, "awaitShutdown");
    }

    /** Leaves the controller running, which the other brokers need for their own controlled shutdown. */
    void stopBroker() throws Exception {
        invoke(broker(server), "shutdown");
    }

    static BrokerServer brokerOf(KafkaRaftServer server) throws ReflectiveOperationException {
        return (BrokerServer) broker(server);
    }

    private static Object broker(Object server) throws ReflectiveOperationException {
        var field = server.getClass().getDeclaredField("broker");
        field.setAccessible(true);
        var option = field.get(server);
        return option.getClass().getMethod("get").invoke(option);
    }

    /** Another release's jars get a class loader that sees none of this program's. */
    private void loadRelease(Request request) throws Exception {
        if (release != null) {
            return;
        }
        var jars = new ArrayList<URL>();
        for (var jar : request.list("jars", JsonNode::textValue)) {
            jars.add(Path.of(jar).toUri().toURL());
        }
        release = jars.isEmpty()
            ? Node.class.getClassLoader()
            : new URLClassLoader(jars.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
    }

    private Class<?> serverClass(Class<?> namesake) throws ClassNotFoundException {
        return release.loadClass(namesake.getName());
    }

    /** Calls a method of an object, or a static one of a class, that has this name and takes these arguments. */
    private Object invoke(Object target, String name, Object... args) throws Exception {
        var type = target instanceof Class<?> itself ? itself : target.getClass();
        var method = Arrays.stream(type.getMethods())
            .filter(it -> it.getName().equals(name) && it.getParameterCount() == args.length)
            .filter(it -> IntStream.range(0, args.length).allMatch(i -> fits(args[i], it.getParameterTypes()[i])))
            .findFirst()
            .orElseThrow();
        return withRelease(() -> method.invoke(target, args));
    }

    private static boolean fits(Object argument, Class<?> parameter) {
        return parameter.isPrimitive() ? argument instanceof Boolean : parameter.isInstance(argument);
    }

    /** Kafka finds its plug-ins through the thread's class loader, which new threads inherit. */
    private Object withRelease(Callable<Object> work) throws Exception {
        var thread = Thread.currentThread();
        var own = thread.getContextClassLoader();
        thread.setContextClassLoader(release);
        try {
            return work.call();
        } finally {
            thread.setContextClassLoader(own);
        }
    }

    /** Makes all later clients ask the server at another address. */
    void pointClientsAt(Request request) {
        admin.close(Duration.ZERO);
        address = request.text("address");
        admin = Admin.create(clientSettings(Map.of()));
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
