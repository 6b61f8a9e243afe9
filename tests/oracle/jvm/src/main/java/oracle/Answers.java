package oracle;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.ConfigEntry.ConfigSource;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.admin.TransactionListing;
import org.apache.kafka.common.GroupType;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaFilter;

/** What AdminClient says about the cluster, in a fixed order. */
record Answers(Node node) {
    List<Object> topics() throws Exception {
        var names = node.admin().listTopics(new ListTopicsOptions().listInternal(true)).names().get();
        var topics = new ArrayList<Object>();
        for (var topic : new TreeMap<>(node.admin().describeTopics(names).allTopicNames().get()).values()) {
            topics.add(Json.object(
                "topic", topic.name(),
                "topic_id", topic.topicId().toString(),
                "partitions", topic.partitions().size(),
                "configs", overrides(topic.name()),
                "assignments", topic.partitions().stream().map(Answers::assignment).toList()));
        }
        return topics;
    }

    Map<String, String> overrides(String topic) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        var overrides = new TreeMap<String, String>();
        for (var entry : node.admin().describeConfigs(List.of(resource)).all().get().get(resource).entries()) {
            if (entry.source() == ConfigSource.DYNAMIC_TOPIC_CONFIG) {
                overrides.put(entry.name(), entry.value());
            }
        }
        return overrides;
    }

    List<Object> groups() throws Exception {
        var listings = new ArrayList<>(node.admin().listGroups().all().get());
        // MirrorMaker's workers form a group too, which cannot be described like the others.
        listings.removeIf(listing -> listing.protocol().equals("connect"));
        listings.sort(Comparator.comparing(GroupListing::groupId));
        var groups = new ArrayList<Object>();
        for (var listing : listings) {
            var id = listing.groupId();
            var type = listing.type().orElseThrow();
            groups.add(Json.object(
                "group", id,
                "type", type.toString(),
                "state", listing.groupState().orElseThrow().toString(),
                "members", type == GroupType.SHARE ? shareMembers(id) : members(id),
                "offsets", type == GroupType.SHARE ? List.of() : offsets(id)));
        }
        return groups;
    }

    /** If a broker disconnects, Kafka's client fails its own retry with "Unexpected key set". */
    private List<String> transactionalIds() throws Exception {
        for (int attempt = 1; ; attempt++) {
            try {
                return node.admin().listTransactions().all().get().stream().map(TransactionListing::transactionalId).toList();
            } catch (ExecutionException failure) {
                if (attempt == 60 || !(failure.getCause() instanceof IllegalArgumentException)) {
                    throw failure;
                }
                Thread.sleep(500);
            }
        }
    }

    List<Object> transactions() throws Exception {
        var ids = transactionalIds();
        var transactions = new ArrayList<Object>();
        new TreeMap<>(node.admin().describeTransactions(ids).all().get()).forEach((id, txn) -> {
            var start = txn.transactionStartTimeMs();
            transactions.add(Json.object(
                "transactional_id", id,
                "state", txn.state().toString(),
                "producer_id", txn.producerId(),
                "producer_epoch", txn.producerEpoch(),
                "timeout_ms", txn.transactionTimeoutMs(),
                "start_time_ms", start.isPresent() ? start.getAsLong() : null,
                "partitions", Json.partitions(txn.topicPartitions())));
        });
        return transactions;
    }

    List<?> openTransactions(Request request) throws Exception {
        var partition = request.partition();
        return node.admin().describeProducers(List.of(partition)).partitionResult(partition).get()
            .activeProducers().stream()
            .filter(producer -> producer.currentTransactionStartOffset().isPresent())
            .map(producer -> Json.object(
                "producer_id", producer.producerId(),
                "producer_epoch", producer.producerEpoch(),
                "last_sequence", producer.lastSequence(),
                "last_timestamp", producer.lastTimestamp(),
                "first_offset", producer.currentTransactionStartOffset().getAsLong()))
            .toList();
    }

    Object cluster() throws Exception {
        var admin = node.admin();
        var cluster = admin.describeCluster();
        var features = new TreeMap<String, Short>();
        admin.describeFeatures().featureMetadata().get().finalizedFeatures()
            .forEach((name, range) -> features.put(name, range.maxVersionLevel()));
        return Json.object(
            "cluster_id", cluster.clusterId().get(),
            "brokers", cluster.nodes().get().stream()
                .sorted(Comparator.comparing(broker -> broker.id()))
                .map(broker -> Json.object(
                    "id", broker.id(), "host", broker.host(), "port", broker.port(), "rack", broker.rack()))
                .toList(),
            "features", features,
            "acls", admin.describeAcls(AclBindingFilter.ANY).values().get().stream()
                .sorted(Comparator.comparing(AclBinding::toString))
                .map(Answers::acl)
                .toList(),
            "quotas", admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get().entrySet().stream()
                .sorted(Comparator.comparing(quota -> quota.getKey().toString()))
                .map(quota -> Json.object("entity", quota.getKey().entries(), "values", quota.getValue()))
                .toList(),
            "scram_users", admin.describeUserScramCredentials().users().get().stream().sorted().toList());
    }

    private List<?> members(String group) throws Exception {
        return node.admin().describeConsumerGroups(List.of(group)).all().get().get(group).members().stream()
            .sorted(Comparator.comparing(MemberDescription::clientId))
            .map(member -> Json.object(
                "member_id", member.consumerId(),
                "instance_id", member.groupInstanceId().orElse(null),
                "client_id", member.clientId(),
                "host", member.host(),
                "assignment", Json.partitions(member.assignment().topicPartitions())))
            .toList();
    }

    private List<?> shareMembers(String group) throws Exception {
        return node.admin().describeShareGroups(List.of(group)).all().get().get(group).members().stream()
            .map(member -> Json.object(
                "member_id", member.consumerId(),
                "instance_id", null,
                "client_id", member.clientId(),
                "host", member.host(),
                "assignment", Json.partitions(member.assignment().topicPartitions())))
            .toList();
    }

    private List<?> offsets(String group) throws Exception {
        var offsets = node.admin().listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        return Json.sorted(offsets.keySet()).stream()
            .filter(partition -> offsets.get(partition) != null)
            .map(partition -> Json.object(
                "topic", partition.topic(),
                "partition", partition.partition(),
                "offset", offsets.get(partition).offset()))
            .toList();
    }

    private static Object assignment(TopicPartitionInfo partition) {
        return Json.object(
            "partition", partition.partition(),
            "leader", partition.leader() == null ? -1 : partition.leader().id(),
            "replicas", ids(partition.replicas()),
            "isr", ids(partition.isr()));
    }

    private static List<Integer> ids(Collection<org.apache.kafka.common.Node> brokers) {
        return brokers.stream().map(broker -> broker.id()).toList();
    }

    private static Object acl(AclBinding acl) {
        return Json.object(
            "resource_type", acl.pattern().resourceType(),
            "resource_name", acl.pattern().name(),
            "pattern_type", acl.pattern().patternType(),
            "principal", acl.entry().principal(),
            "host", acl.entry().host(),
            "operation", acl.entry().operation(),
            "permission", acl.entry().permissionType());
    }
}
