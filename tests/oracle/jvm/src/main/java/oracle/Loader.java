package oracle;

import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import kafka.server.BrokerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.server.util.KafkaScheduler;
import org.apache.kafka.storage.internals.log.CleanerConfig;
import org.apache.kafka.storage.internals.log.LogConfig;
import org.apache.kafka.storage.internals.log.LogDirFailureChannel;
import org.apache.kafka.storage.internals.log.LogManager;
import org.apache.kafka.storage.internals.log.ProducerStateManagerConfig;
import org.apache.kafka.storage.internals.log.UnifiedLog;
import org.apache.kafka.storage.log.metrics.BrokerTopicStats;

/** Starts Kafka on a directory that may be damaged, and tells what became of each log. */
final class Loader {
    /** A node that does not serve by then counts as one that never will. */
    private static final Duration TO_SERVE = Duration.ofSeconds(25);
    private static final Duration TO_STOP = Duration.ofSeconds(4);
    private static final int DAY_MS = 86_400_000;

    /** Runs {@code LogManager} as {@code BrokerMetadataPublisher} does. */
    Object load(Request request) throws Exception {
        var dir = new File(request.text("dir"));
        var defaults = new HashMap<String, Object>(request.settings());
        var overrides = new HashMap<String, LogConfig>();
        var assigned = new HashSet<String>();
        for (var topic : request.list("topics", Request::new)) {
            var settings = new Properties();
            topic.json().get("configs").properties().forEach(e -> settings.put(e.getKey(), e.getValue().asText()));
            overrides.put(topic.text("topic"), LogConfig.fromProps(defaults, settings));
            for (int partition = 0; partition < topic.integer("partitions"); partition++) {
                assigned.add(topic.text("topic_id") + "-" + partition);
            }
        }
        var scheduler = new KafkaScheduler(1);
        scheduler.startup();
        var failures = new LogDirFailureChannel(1);
        var manager = new LogManager(List.of(dir), List.of(), null, new LogConfig(defaults), new CleanerConfig(false),
            1, DAY_MS, DAY_MS, DAY_MS, DAY_MS, DAY_MS, new ProducerStateManagerConfig(DAY_MS, false), DAY_MS,
            scheduler, new BrokerTopicStats(), failures, Time.SYSTEM, false, DAY_MS, null);
        try {
            manager.loadLogs(new LogConfig(defaults), overrides, log ->
                log.topicId().map(id -> !assigned.contains(id + "-" + log.topicPartition().partition())).orElse(true));
            if (failures.hasOfflineLogDir(dir.getAbsolutePath())) {
                throw new IOException("the log directory is offline");
            }
            return reply(logs(manager), true);
        } catch (Exception failure) {
            return reply(refused(failure), true);
        } finally {
            manager.allLogs().forEach(UnifiedLog::closeQuietly);
            scheduler.shutdown();
            for (var lock : manager.dirLocks()) {
                lock.destroy();
            }
        }
    }

    /** Starts a whole node. Where Kafka would end its process, that ends only the start. */
    Object boot(Request request) throws Exception {
        var serving = new CompletableFuture<Object>();
        Exit.Procedure halt = (status, message) -> {
            var failure = new IllegalStateException("Kafka ends its process: " + message);
            serving.completeExceptionally(failure);
            throw failure;
        };
        Exit.setHaltProcedure(halt);
        Exit.setExitProcedure(halt);
        var server = new AtomicReference<KafkaRaftServer>();
        inBackground(serving, () -> {
            server.set(new KafkaRaftServer(KafkaConfig.fromProps(Node.properties(request), false), Time.SYSTEM));
            server.get().startup();
            return logs(awaitServing(Node.brokerOf(server.get())));
        });
        Object loaded;
        try {
            loaded = serving.get(TO_SERVE.toSeconds(), TimeUnit.SECONDS);
        } catch (Exception failure) {
            loaded = refused(failure);
        }
        return reply(loaded, server.get() == null || stop(server.get()));
    }

    private static LogManager awaitServing(BrokerServer broker) throws Exception {
        var manager = broker.logManager();
        // The cleaner's thread reads this first, at a time that cannot be waited for.
        try {
            manager.cleaner().cleanerManager().allCleanerCheckpoints();
        } catch (NumberFormatException endsOnlyTheCleaner) {
            endsOnlyTheCleaner.printStackTrace();
        }
        Wait.until("a partition has its leader", () -> manager.allLogs().isEmpty() || manager.allLogs().stream()
            .map(log -> broker.replicaManager().onlinePartition(log.topicPartition()))
            .anyMatch(partition -> partition.isDefined() && partition.get().isLeader()));
        if (broker.logDirFailureChannel().hasOfflineLogDir(broker.config().logDirs().get(0))) {
            throw new IOException("the log directory is offline");
        }
        return manager;
    }

    /** Runs the retention check as it finds a leader's logs, and describes what is left. */
    private static Object logs(LogManager manager) {
        var logs = new HashMap<String, Object>();
        for (var log : manager.allLogs()) {
            try {
                log.updateHighWatermark(log.logEndOffset());
                log.deleteOldSegments();
            } catch (IOException | RuntimeException endsOnlyTheCheck) {
                endsOnlyTheCheck.printStackTrace();
            }
            var segments = new HashMap<Long, Integer>();
            log.logSegments().forEach(segment -> segments.put(segment.baseOffset(), segment.size()));
            logs.put(log.dir().getName(),
                Json.object("start", log.logStartOffset(), "end", log.logEndOffset(), "segments", segments));
        }
        return Map.of("logs", logs);
    }

    /** Whether the node has stopped, so that the JVM can take another. */
    private static boolean stop(KafkaRaftServer server) throws InterruptedException {
        var stopped = new CompletableFuture<Object>();
        inBackground(stopped, () -> {
            server.shutdown();
            return null;
        });
        try {
            stopped.get(TO_STOP.toSeconds(), TimeUnit.SECONDS);
            return true;
        } catch (ExecutionException | TimeoutException stuck) {
            return false;
        }
    }

    private static void inBackground(CompletableFuture<Object> result, Callable<Object> work) {
        new Thread(() -> {
            try {
                result.complete(work.call());
            } catch (Throwable failure) {
                result.completeExceptionally(failure);
            }
        }).start();
    }

    private static Object refused(Throwable failure) {
        while (failure.getCause() != null) {
            failure = failure.getCause();
        }
        return Map.of("refused", failure.toString());
    }

    private static Object reply(Object loaded, boolean isReusable) {
        return Json.object("loaded", loaded, "is_reusable", isReusable);
    }
}
