//! Kafka's command-line tools and clients, aimed at this broker or at another server.

use serde::Deserialize;
use serde_json::json;

use super::Broker;

/// Kafka's scripts, and their classes in `org.apache.kafka.tools`.
const SCRIPTS: [(&str, &str); 5] = [
    ("kafka-configs.sh", "ConfigCommand"),
    (
        "kafka-consumer-groups.sh",
        "consumer.group.ConsumerGroupCommand",
    ),
    ("kafka-get-offsets.sh", "GetOffsetShell"),
    ("kafka-log-dirs.sh", "LogDirsCommand"),
    ("kafka-topics.sh", "TopicCommand"),
];

#[derive(Deserialize)]
struct Ran {
    code: i32,
    stdout: String,
}

impl Broker {
    /// Runs a command line such as `kafka-topics.sh --bootstrap-server ...` in the broker's JVM, and
    /// returns its stdout.
    pub fn tool(&self, line: &str) -> String {
        self.try_tool(line)
            .unwrap_or_else(|reason| panic!("{line} failed: {reason}"))
    }

    /// The error holds what the tool printed, or the exception that ended it.
    pub fn try_tool(&self, line: &str) -> Result<String, String> {
        let words = shlex::split(line).unwrap();
        let (_, class) = SCRIPTS
            .iter()
            .find(|(script, _)| *script == words[0])
            .unwrap();
        let class = format!("org.apache.kafka.tools.{class}");
        match self.try_call("tool", json!({"class": class, "args": words[1..]}))? {
            Ran { code: 0, stdout } => Ok(stdout),
            Ran { stdout, .. } => Err(stdout),
        }
    }

    /// Runs `questions` with every client that it opens aimed at `address`, and not at this broker.
    pub fn asking<T>(&self, address: &str, questions: impl FnOnce() -> T) -> T {
        let point_at = |address| self.call::<()>("point_clients_at", json!({"address": address}));
        point_at(address);
        let answers = questions();
        point_at(self.address());
        answers
    }
}
