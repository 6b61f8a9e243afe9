//! `serve` beside a real broker with its default JVM and threads, on the same directory.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::data::{Data, TOPIC, USUAL, value};
use crate::measure::{
    anonymous_memory, at_most, command, digest, digest_of, heading, median, once, ours, row,
    seconds, time,
};
use crate::oracle::{Setup, classpath};
use crate::support::files::Scratch;
use crate::support::run::Run;

const CONSUMERS: i64 = 200;
/// What each of them reads: 11 MB.
const SHARE: i64 = 50_000;

/// What is measured of each server.
struct Figures {
    kcat: f64,
    java: f64,
    memory: f64,
}

fn kcat(address: &str, words: &str) -> Command {
    // By default kcat stops fetching for a second whenever its queue is full.
    let words = format!(
        "-b {address} -C -q -t {TOPIC} -p 0 -X queued.min.messages=10000000 -X queued.max.messages.kbytes=2000000 {words}"
    );
    command("kcat", words.split(' '))
}

fn java(words: &str) -> Command {
    let quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
    command(
        "java",
        ["-cp", classpath(), quiet]
            .into_iter()
            .chain(words.split(' ')),
    )
}

fn measure(address: &str, pid: u32, data: &Data) -> Figures {
    let records = data.records;
    let everything = || kcat(address, &format!("-c {records}"));
    assert_eq!(digest(everything()), digest(ours("cat", &data.dir, "")));
    let java = || {
        let tool = "org.apache.kafka.tools.ConsumerPerformance";
        let mut run = java(&format!(
            "{tool} --bootstrap-server {address} --topic {TOPIC} --num-records {records}"
        ));
        let report = String::from_utf8(run.output().unwrap().stdout).unwrap();
        // Its columns include the records read, and the milliseconds after it had joined its group.
        let cells = Vec::from_iter(report.lines().last().unwrap().split(", "));
        assert_eq!(cells[4], records.to_string());
        cells[7].parse::<f64>().unwrap() / 1000.0
    };
    let ((kcat, java), memory) = with_peak_memory(pid, || (time(everything()), median(java)));
    Figures { kcat, java, memory }
}

fn with_peak_memory<T: Send>(pid: u32, work: impl FnOnce() -> T + Send) -> (T, f64) {
    thread::scope(|scope| {
        let (worker, mut peak) = (scope.spawn(work), 0.0);
        while !worker.is_finished() {
            peak = anonymous_memory(pid).max(peak);
            thread::sleep(Duration::from_millis(10));
        }
        (worker.join().unwrap(), peak)
    })
}

/// Ends its broker when dropped.
struct Kafka(Child);

impl Kafka {
    /// As `kafka-server-start.sh` does. Returns once the broker says that it has started.
    fn start(properties: &str) -> Self {
        let announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info";
        let mut command = java(&format!(
            "-Xms1G -Xmx1G -XX:+UseG1GC {announce} kafka.Kafka {properties}"
        ));
        let mut kafka = Self(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(kafka.0.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("Kafka Server started")));
        thread::spawn(move || lines.count());
        kafka
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        // A clean stop, so that the next start has nothing to recover.
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

pub fn beside_a_broker() {
    let (data, dir) = (USUAL.data(), Scratch::empty());
    let threads = [
        ("num.network.threads", "3"),
        ("num.io.threads", "8"),
        ("log.cleaner.backoff.ms", "15000"),
    ];
    let kafka = Setup::fresh(&[&dir]).with(&threads).start();
    kafka.create_topic(TOPIC, 1, &[]);
    let (address, properties) = (kafka.address().to_owned(), dir.beside("server.properties"));
    fs::write(&properties, kafka.stop().server_properties()).unwrap();
    for entry in fs::read_dir(data.partition()).unwrap().map(Result::unwrap) {
        fs::copy(
            entry.path(),
            dir.join(format!("{TOPIC}-0")).join(entry.file_name()),
        )
        .unwrap();
    }
    rustix::fs::sync();

    let start = || Kafka::start(properties.to_str().unwrap());
    let theirs = measure(&address, start().0.id(), &data);
    let their_start = median(|| {
        let (started, _kafka) = (Instant::now(), start());
        started.elapsed().as_secs_f64()
    });

    let serve = || Run::of(ours("serve", &dir, "")).serving();
    let first_record = median(|| {
        let (started, server) = (Instant::now(), serve());
        once(&mut kcat(&server.address, "-c 1"));
        started.elapsed().as_secs_f64()
    });
    let server = serve();
    let our = measure(&server.address, server.pid(), &data);
    let ((), crowded) = with_peak_memory(server.pid(), || crowd(&server.address, &data));

    let mib = |memory: f64| format!("{memory:.0} MiB");
    heading(&["Work", "Ours", "Broker", "Ours over the broker's"]);
    for (work, ours, theirs, target) in [
        ("1 GB to kcat", our.kcat, theirs.kcat, 1.0),
        (
            "1 GB to `kafka-consumer-perf-test`",
            our.java,
            theirs.java,
            1.0,
        ),
        (
            "start and kcat's first record; the broker's start alone",
            first_record,
            their_start,
            0.05,
        ),
    ] {
        row(&[
            work,
            &seconds(ours),
            &seconds(theirs),
            &at_most(ours / theirs, target),
        ]);
    }
    let ratio = at_most(our.memory / theirs.memory, 0.1);
    row(&[
        "anonymous memory",
        &mib(our.memory),
        &mib(theirs.memory),
        &ratio,
    ]);
    println!(
        "\n{CONSUMERS} kcats at once got the right records, with the server at {} MiB.",
        at_most(crowded, 256.0)
    );
}

/// Each consumer reads another stretch of the log.
fn crowd(address: &str, data: &Data) {
    let starts = (0..CONSUMERS).map(|consumer| consumer * (data.records - SHARE) / CONSUMERS);
    let got = thread::scope(|scope| {
        // A short queue, or each would read far ahead of what it prints.
        let read = |start| {
            digest(kcat(
                address,
                &format!("-o {start} -c {SHARE} -X queued.min.messages=20000"),
            ))
        };
        let threads = Vec::from_iter(starts.clone().map(|start| scope.spawn(move || read(start))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    for (got, start) in got.into_iter().zip(starts) {
        assert_eq!(got, digest_of((start..start + SHARE).map(value)));
    }
}
