package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.AlterConfigOp.OpType;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionReplica;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** What an operator does to a cluster through AdminClient. */
record Changes(Node node) {
    /** Returns once every partition has a leader that answers. */
    void createTopic(Request request) throws Exception {
        var name = request.text("topic");
        var replicas = new HashMap<Integer, List<Integer>>();
        var ends = new HashMap<TopicPartition, OffsetSpec>();
        for (var partition : request.list("partitions", Request::new)) {
            ends.put(new TopicPartition(name, replicas.size()), OffsetSpec.latest());
            replicas.put(replicas.size(), partition.list("replicas", JsonNode::intValue));
        }
        node.admin().createTopics(List.of(new NewTopic(name, replicas).configs(request.settings()))).all().get();
        Wait.until(name + " is known", () -> exists(name));
        Wait.until(name + " has leaders", () -> node.admin().listOffsets(ends).all().get() != null);
    }

    void deleteTopic(Request request) throws Exception {
        var name = request.text("topic");
        node.admin().deleteTopics(List.of(name)).all().get();
        Wait.until(name + " is gone", () -> !exists(name));
    }

    /** A null value removes the override. Returns once the broker reports the change. */
    void alterConfig(Request request) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.valueOf(request.text("type")), request.text("name"));
        var settings = request.settings();
        var ops = new ArrayList<AlterConfigOp>();
        settings.forEach((name, value) ->
            ops.add(new AlterConfigOp(new ConfigEntry(name, value), value == null ? OpType.DELETE : OpType.SET)));
        node.admin().incrementalAlterConfigs(Map.of(resource, ops)).all().get();
        if (resource.type() == ConfigResource.Type.TOPIC) {
            Wait.until(resource + " has changed", () -> {
                var overrides = new Answers(node).overrides(resource.name());
                return settings.keySet().stream().allMatch(k -> same(overrides.get(k), settings.get(k)));
            });
        }
    }

    void deleteRecords(Request request) throws Exception {
        var before = RecordsToDelete.beforeOffset(request.number("offset"));
        node.admin().deleteRecords(Map.of(request.partition(), before)).all().get();
    }

    void reassign(Request request) throws Exception {
        var target = new NewPartitionReassignment(request.list("replicas", JsonNode::intValue));
        node.admin().alterPartitionReassignments(Map.of(request.partition(), Optional.of(target))).all().get();
        Wait.until("the reassignment ends", () -> {
            var topic = node.admin().describeTopics(List.of(request.text("topic"))).allTopicNames().get();
            var replicas = topic.get(request.text("topic")).partitions().get(request.integer("partition")).replicas();
            return replicas.stream().map(broker -> broker.id()).toList().equals(target.targetReplicas())
                && node.admin().listPartitionReassignments().reassignments().get().isEmpty();
        });
    }

    void moveReplica(Request request) throws Exception {
        var replica = new TopicPartitionReplica(
            request.text("topic"), request.integer("partition"), request.integer("node"));
        node.admin().alterReplicaLogDirs(Map.of(replica, request.text("log_dir"))).all().get();
    }

    void allow(Request request) throws Exception {
        var resource = new ResourcePattern(
            ResourceType.fromString(request.text("type")), request.text("name"), PatternType.LITERAL);
        var entry = new AccessControlEntry(
            request.text("principal"), "*", AclOperation.fromString(request.text("operation")), AclPermissionType.ALLOW);
        node.admin().createAcls(List.of(new AclBinding(resource, entry))).all().get();
    }

    void setQuota(Request request) throws Exception {
        var entity = new ClientQuotaEntity(Map.of(request.text("type"), request.text("name")));
        var op = new ClientQuotaAlteration.Op(request.text("quota"), request.number("value").doubleValue());
        node.admin().alterClientQuotas(List.of(new ClientQuotaAlteration(entity, List.of(op)))).all().get();
    }

    void setScramPassword(Request request) throws Exception {
        var info = new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096);
        var credential = new UserScramCredentialUpsertion(request.text("user"), info, request.text("password"));
        node.admin().alterUserScramCredentials(List.of(credential)).all().get();
    }

    private boolean exists(String topic) throws Exception {
        return node.admin().listTopics().names().get().contains(topic);
    }

    /** The broker reports numbers in its own spelling: 0 for a ratio comes back as 0.0. */
    private static boolean same(String reported, String wanted) {
        return Objects.equals(reported, wanted) || (wanted + ".0").equals(reported);
    }
}
