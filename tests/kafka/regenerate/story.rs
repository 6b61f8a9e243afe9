//! Four runs of one broker. The cleaner is on or off for a whole run, so no step races with it.

use std::fs;
use std::path::Path;

use super::answers::{self, Removed};
use super::topics::{self, COMPACTED, LONG_NAME, Writer};
use crate::oracle::{Broker, Settings, Setup};
use crate::support::files::{copy_tree, files_ending, names, set_len};

const SETTINGS: Settings = &[
    ("broker.rack", "rack-a"),
    ("log.index.interval.bytes", "512"),
    // A deleted topic's indexes are never trimmed, and would be 10 MB each.
    ("log.index.size.max.bytes", "2048"),
    ("log.retention.check.interval.ms", "200"),
    // Keeps `.deleted` files and `-delete` directories until the next start.
    ("log.segment.delete.delay.ms", "86400000"),
    ("metadata.max.idle.interval.ms", "2000"),
];
const CLEANER: &str = "log.cleaner.enable";
const SNAPSHOT_BYTES: &str = "metadata.log.max.record.bytes.between.snapshots";

/// Writes `broker`, `before-compaction` and their answers into `out`.
pub fn tell(out: &Path) {
    let dir = out.join("broker");
    let mut writer = Writer::new();

    let kafka = Setup::fresh(&[&dir]).with(SETTINGS).start();
    secure(&kafka);
    writer.first_carts(&kafka);
    await_cleaning(&kafka, &dir, "carts");

    let setup = kafka.stop();
    let kafka = setup
        .with(&[(CLEANER, "false"), (SNAPSHOT_BYTES, "5000")])
        .start();
    writer.most_topics(&kafka);
    answers::write(&kafka, &out.join("answers/before-compaction"), |topic| {
        COMPACTED.contains(&topic)
    });
    let setup = kafka.stop();
    copy_compacted_topics(&dir, &out.join("before-compaction"));

    let kafka = setup
        .with(&[(CLEANER, "true"), (SNAPSHOT_BYTES, "20000000")])
        .start();
    for topic in COMPACTED {
        await_cleaning(&kafka, &dir, topic);
    }

    let kafka = kafka.stop().with(&[(CLEANER, "false")]).start();
    writer.customer_updates(&kafka);
    reconfigure(&kafka);
    let removed = remove_data(&kafka, &dir);
    writer.new_promotions(&kafka);
    form_groups(&kafka);
    writer.open_transaction(&kafka);
    answers::write(&kafka, &out.join("answers/broker"), |_| true);
    removed.write(&out.join("answers/broker"));
    kafka.stop();
    trim_metadata_indexes(&dir);
}

fn secure(kafka: &Broker) {
    kafka.allow("User:checkout", "write", "topic", "orders");
    kafka.allow("User:billing", "read", "topic", "orders");
    kafka.set_quota("user", "checkout", "producer_byte_rate", 1_048_576);
    kafka.set_scram_password("checkout", "made-up-scram-password");
    kafka.set_broker_config(&[(
        "listener.name.plaintext.ssl.key.password",
        "made-up-key-password",
    )]);
}

/// These changes come after the last metadata snapshot.
fn reconfigure(kafka: &Broker) {
    kafka.allow("User:billing", "read", "group", "billing");
    kafka.set_topic_config("orders", &[("retention.bytes", "5368709120")]);
    kafka.unset_topic_config("orders", "max.message.bytes");
    kafka.set_cluster_config(&[("message.max.bytes", "2097152")]);
}

fn remove_data(kafka: &Broker, dir: &Path) -> Removed {
    let mut removed = Removed::default();
    for (partition, log_start) in (0..).zip(topics::SEARCH_LOG_STARTS) {
        removed.note(kafka, "search-queries", partition, log_start);
        kafka.delete_records("search-queries", partition, log_start);
    }
    kafka.wait_until("old segments are set aside", || {
        !files_ending(&dir.join("search-queries-0"), ".log.deleted").is_empty()
    });

    for (topic, partitions) in [("promotions", 2), ("gift-cards", 1), (LONG_NAME, 1)] {
        for partition in 0..partitions {
            removed.note(kafka, topic, partition, i64::MAX);
        }
        kafka.delete_topic(topic);
        kafka.wait_until("the directories are renamed", || {
            (0..partitions).all(|partition| !dir.join(format!("{topic}-{partition}")).exists())
        });
    }
    removed
}

fn form_groups(kafka: &Broker) {
    kafka.join("billing", &["orders"], &[("client.id", "billing-1")]);
    let fixed = [
        ("client.id", "billing-2"),
        ("group.instance.id", "billing-2"),
    ];
    let billing = kafka.join("billing", &["orders"], &fixed);
    for (partition, offset) in [(0, 100), (0, 180), (1, 200), (2, 42)] {
        billing.commit("orders", partition, offset);
    }

    let [shipping, _] = ["shipping-1", "shipping-2"].map(|client| {
        let settings = [("client.id", client), ("group.protocol", "consumer")];
        kafka.join("shipping", &["orders", "returns"], &settings)
    });
    for (partition, offset) in [(0, 235), (1, 150), (2, 160)] {
        shipping.commit("orders", partition, offset);
    }
    shipping.commit("returns", 0, 3);

    let reporting = kafka.join(
        "reporting",
        &["page-views"],
        &[("client.id", "reporting-1")],
    );
    for partition in 0..3 {
        reporting.commit("page-views", partition, 50);
    }
    reporting.leave();
    kafka.delete_offset("reporting", "page-views", 2);
    // Below the log start: this group has lost records that it never read.
    kafka.commit_offset("search-tuning", "search-queries", 0, 20);

    kafka.commit_offset("old-dashboard", "orders", 0, 7);
    kafka.delete_group("old-dashboard");

    kafka.share("label-printers", "returns", 1);
}

/// Waits until everything below each partition's active segment is clean.
fn await_cleaning(kafka: &Broker, dir: &Path, topic: &str) {
    for partition in kafka.partitions().iter().filter(|p| p.topic == topic) {
        let folder = dir.join(format!("{topic}-{}", partition.partition));
        let active = names(&folder)
            .iter()
            .filter_map(|name| name.strip_suffix(".log")?.parse().ok())
            .max();
        kafka.await_cleaner(topic, partition.partition, active.unwrap());
    }
}

fn copy_compacted_topics(dir: &Path, copy: &Path) {
    copy_tree(dir, copy);
    trim_metadata_indexes(copy);
    for name in names(copy) {
        let topic = name.rsplit_once('-').map_or("", |(topic, _)| topic);
        let wanted = topic == "__cluster_metadata" || COMPACTED.contains(&topic);
        if copy.join(&name).is_dir() && !wanted {
            fs::remove_dir_all(copy.join(name)).unwrap();
        }
    }
}

/// Kafka 4.4 leaves these padded to 10 MB even after a clean stop, and has no setting for it.
fn trim_metadata_indexes(dir: &Path) {
    for (suffix, entry_bytes) in [(".index", 8), (".timeindex", 12)] {
        for path in files_ending(&dir.join("__cluster_metadata-0"), suffix) {
            let index = fs::read(&path).unwrap();
            let used = index
                .iter()
                .rposition(|&byte| byte != 0)
                .map_or(0, |at| at + 1);
            set_len(&path, used.next_multiple_of(entry_bytes) as u64);
        }
    }
}
