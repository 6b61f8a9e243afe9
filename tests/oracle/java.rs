//! Builds `tests/oracle/jvm`, and starts JVMs with it and Kafka's jars on the class path.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use walkdir::WalkDir;

/// The main class behind `kafka-dump-log`.
pub const DUMP_LOG: &str = "org.apache.kafka.tools.DumpLogSegments";
/// The main class behind `kafka-console-consumer`.
pub const CONSOLE_CONSUMER: &str = "org.apache.kafka.tools.consumer.ConsoleConsumer";

/// These trade peak speed for a quick start, so a benchmark must not use them.
const QUICK_START: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"];

/// Kafka's jars and the compiled `jvm/`, which is built first if its sources have changed.
pub fn classpath() -> &'static str {
    static CLASSPATH: LazyLock<String> = LazyLock::new(build);
    &CLASSPATH
}

/// The jars of another release of Kafka, such as `3.9.1`, which Maven fetches on first use.
pub fn release_classpath(version: &str) -> String {
    classpath_of(
        "release.xml",
        version,
        &format!("-Dkafka.version={version}"),
    )
}

/// The jars of a tiered storage plug-in, `local` or `aiven`.
pub fn tier_plugin_classpath(plugin: &str) -> String {
    classpath_of("tiers.xml", plugin, &format!("-P{plugin}"))
}

/// The command behind `connect-mirror-maker.sh`. Add the path of its properties.
pub fn mirror_maker() -> Command {
    let mut command = java_with(&classpath_of(
        "mirror.xml",
        "mirror",
        "-Dkafka.version=3.9.0",
    ));
    command.arg("org.apache.kafka.connect.mirror.MirrorMaker");
    command
}

fn classpath_of(pom: &str, name: &str, option: &str) -> String {
    let (project, _lock) = locked_project();
    let file = project.join(format!("target/classpath-{name}.txt"));
    if !file.exists() {
        let output = format!("-Dmdep.outputFile={}", file.display());
        let goal = "dependency:build-classpath";
        run_maven(&project, &["--file", pom, goal, option, &output]);
    }
    fs::read_to_string(file).unwrap().trim().to_owned()
}

/// A JVM tuned for short runs. Add a main class and its arguments.
pub fn java() -> Command {
    java_with(classpath())
}

/// The same with another class path, such as [`release_classpath`].
pub fn java_with(classpath: &str) -> Command {
    let mut command = Command::new("java");
    command
        .args(QUICK_START)
        // The JVM's own warnings would otherwise go to stdout.
        .args(["-Xlog:disable", "-Xlog:all=warning:stderr"])
        .arg("-Dfile.encoding=UTF-8")
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .args(["-cp", classpath]);
    command
}

/// What `kafka-dump-log` printed, and how it ended.
pub struct Dump {
    /// Byte for byte.
    pub stdout: Vec<u8>,
    /// Index mismatches, offset gaps and exceptions.
    pub stderr: String,
    /// 0 even where it found damage.
    pub exit_code: i32,
}

/// Runs `kafka-dump-log` in `cwd`. Give it a copy: it can create and resize index files.
pub fn dump_log(cwd: &Path, args: &[impl AsRef<OsStr>]) -> Dump {
    let output = java().arg(DUMP_LOG).current_dir(cwd).args(args).output();
    let output = output.expect("java should be on the PATH");
    Dump {
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        exit_code: output.status.code().expect("the JVM was killed"),
    }
}

/// Several test binaries may want to run Maven at once.
fn locked_project() -> (PathBuf, File) {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle/jvm");
    let target = project.join("target");
    fs::create_dir_all(&target).unwrap();
    let lock = File::create(target.join("lock")).unwrap();
    lock.lock().unwrap();
    (project, lock)
}

fn build() -> String {
    let (project, _lock) = locked_project();
    let target = project.join("target");
    let stamp = target.join("sources.hash");
    let sources = hash_sources(&project);
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&sources) {
        run_maven(&project, &["compile"]);
        fs::write(&stamp, sources).unwrap();
    }
    let jars = fs::read_to_string(target.join("classpath.txt")).unwrap();
    format!("{}:{}", target.join("classes").display(), jars.trim())
}

fn hash_sources(project: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    for root in ["pom.xml", "src"] {
        for entry in WalkDir::new(project.join(root)).sort_by_file_name() {
            let entry = entry.unwrap();
            if entry.file_type().is_file() {
                (entry.path(), fs::read(entry.path()).unwrap()).hash(&mut hasher);
            }
        }
    }
    hasher.finish().to_string()
}

fn run_maven(project: &Path, args: &[&str]) {
    let options = std::env::var("MAVEN_OPTS").unwrap_or_else(|_| QUICK_START.join(" "));
    let output = Command::new("mvn")
        .args(["--batch-mode", "--quiet"])
        .args(args)
        .env("MAVEN_OPTS", options)
        .current_dir(project)
        .stdin(Stdio::null())
        .output()
        .expect("mvn should be on the PATH");
    assert!(
        output.status.success(),
        "Maven could not build tests/oracle/jvm:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
}
