//! Beside Kafka's own tools, on JVMs with their default settings.

use std::fs;
use std::process::Command;

use crate::data::{Data, TOPIC, USUAL, value};
use crate::measure::{at_least, command, digest, digest_of, heading, ours, row, seconds, time};
use crate::oracle::{CONSOLE_CONSUMER, DUMP_LOG, Setup, classpath};
use crate::support::files::Scratch;
use crate::support::writer::EPOCH;

fn tool(class: &str, words: &str) -> Command {
    let quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
    command(
        "java",
        ["-cp", classpath(), quiet, class]
            .into_iter()
            .chain(words.split_whitespace()),
    )
}

fn print(work: &str, command: Command, peer: &str, theirs: f64, target: impl Into<Option<f64>>) {
    let ours = time(command);
    row(&[
        work,
        &seconds(ours),
        peer,
        &seconds(theirs),
        &at_least(theirs / ours, target),
    ]);
}

pub fn tools() {
    let data = USUAL.data();
    let (dir, file) = (&data.dir, &data.first_segment());
    let dump_log = |flags: &str| {
        let mut command = tool(DUMP_LOG, flags);
        command.arg("--files").arg(file);
        command
    };
    let dump = |flags| ours("dump --files", file, flags);
    assert_eq!(digest(dump("")), digest(dump_log("")));
    assert_eq!(
        digest(dump("--print-data-log")),
        digest(dump_log("--print-data-log"))
    );
    let middle = data.records / 2;
    let seeks = [
        ("offset", format!("-o {middle} -c 1")),
        ("time", format!("-o s@{} -c 1", EPOCH + middle)),
    ];

    heading(&["Work", "Ours", "Kafka's tool", "Theirs", "Times faster"]);
    print(
        "`verify --quick`",
        ours("verify", dir, "--quick"),
        "`kafka-dump-log`",
        time(dump_log("")),
        15.0,
    );
    let deep = time(dump_log("--deep-iteration"));
    print(
        "`verify`",
        ours("verify", dir, ""),
        "with `--deep-iteration`",
        deep,
        None,
    );
    let (peer, printing) = (
        "with `--print-data-log`",
        time(dump_log("--print-data-log")),
    );
    print(
        "`dump --print-data-log`",
        dump("--print-data-log"),
        peer,
        printing,
        30.0,
    );
    print(
        "`cat --json`",
        ours("cat", dir, "--json"),
        peer,
        printing,
        30.0,
    );
    let one_batch = time(dump_log("--print-data-log --max-bytes 20000"));
    for (by, flags) in seeks {
        assert_eq!(
            digest(ours("cat", dir, &flags)),
            digest_of([value(middle)].into_iter())
        );
        print(
            &format!("one record by {by}"),
            ours("cat", dir, &flags),
            "on one batch",
            one_batch,
            100.0,
        );
    }
    print(
        "`cat`",
        ours("cat", dir, ""),
        "console consumer, broker running",
        consume(&data),
        None,
    );
}

/// Gives a real broker a copy of the segment, and times its console consumer.
fn consume(data: &Data) -> f64 {
    let dir = Scratch::empty();
    let kafka = Setup::fresh(&[&dir]).start();
    kafka.create_topic(TOPIC, 1, &[]);
    let setup = kafka.stop();
    for entry in fs::read_dir(data.partition()).unwrap().map(Result::unwrap) {
        fs::copy(
            entry.path(),
            dir.join(format!("{TOPIC}-0")).join(entry.file_name()),
        )
        .unwrap();
    }
    let kafka = setup.start();
    let (address, records) = (kafka.address(), data.records);
    let flags = format!(
        "--bootstrap-server {address} --topic {TOPIC} --partition 0 --offset earliest --max-messages {records}"
    );
    assert_eq!(
        digest(tool(CONSOLE_CONSUMER, &flags)),
        digest(ours("cat", &data.dir, ""))
    );
    time(tool(CONSOLE_CONSUMER, &flags))
}
