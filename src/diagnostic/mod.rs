//! What an audit has to say: one problem, where it is, and what to do.

use std::io;
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::log::Damage;
use crate::segment::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Records are lost or wrong, a broker would not start, or it would serve wrong data.
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Stable and kebab-case; `docs/findings.md` lists them all.
    pub code: &'static str,
    pub path: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_good_offset: Option<i64>,
    /// What a broker would do about it at start-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<Broker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// How many like it this one stands for.
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Broker {
    pub action: BrokerAction,
    pub message: String,
    /// Intact records that it would destroy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_destroyed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BrokerAction {
    /// It starts, and leaves the bytes as they are.
    Starts,
    Truncates,
    RefusesToStart,
    /// It renames the partition to `-stray`, and does not serve it.
    SetsAside,
}

impl Finding {
    pub fn new(
        severity: Severity,
        code: &'static str,
        path: &Path,
        message: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            code,
            path: path.display().to_string(),
            message: message.into(),
            position: None,
            length: None,
            first_offset: None,
            last_offset: None,
            next_good_offset: None,
            broker: None,
            remedy: None,
            count: 1,
        }
    }

    pub fn unreadable(severity: Severity, path: &Path, error: &io::Error) -> Self {
        Self::new(
            severity,
            "unreadable",
            path,
            format!("it cannot be read: {error}"),
        )
        .remedy(CHECK_DISK)
    }

    /// For damage that is harmless in itself, but that a broker would make worse.
    pub fn make_error(&mut self) {
        if self.severity != Severity::Error {
            (self.severity, self.remedy) = (Severity::Error, Some(RESTORE.to_owned()));
        }
    }

    pub fn bytes(mut self, bytes: Range<usize>) -> Self {
        (self.position, self.length) = (Some(bytes.start), Some(bytes.len()));
        self
    }

    /// The offsets concerned, if there are any.
    pub fn offsets(mut self, offsets: Range<i64>) -> Self {
        if !offsets.is_empty() {
            (self.first_offset, self.last_offset) = (Some(offsets.start), Some(offsets.end - 1));
        }
        self
    }

    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    pub fn broker(mut self, action: BrokerAction, message: impl Into<String>) -> Self {
        let (message, records_destroyed) = (message.into(), None);
        self.broker = Some(Broker {
            action,
            message,
            records_destroyed,
        });
        self
    }

    /// Whether it sets exit status 1.
    pub fn fails(&self, strict: bool) -> bool {
        self.severity == Severity::Error || (strict && self.severity == Severity::Warning)
    }
}

const RESTORE: &str = "Keep a copy, and start no broker on it. Take the partition from another \
    replica if there is one; otherwise `salvage` writes a healthy copy of the rest.";

const CHECK_DISK: &str =
    "Check the permissions and the kernel log. Image a failing disk with ddrescue first.";

impl From<&Damage> for Finding {
    fn from(damage: &Damage) -> Self {
        let (code, remedy) = match damage.fault {
            Fault::ZeroTail if damage.is_harmless() => ("zero-tail", None),
            Fault::Torn if damage.is_harmless() => (
                "torn-write",
                Some("Nothing: a killed broker leaves this, and cuts it off when it starts."),
            ),
            Fault::ZeroTail | Fault::Hole => ("hole", Some(RESTORE)),
            Fault::Torn => ("truncated-segment", Some(RESTORE)),
            Fault::Length(_) => ("bad-length", Some(RESTORE)),
            Fault::Magic(_) => ("bad-magic", Some(RESTORE)),
            Fault::Crc { .. } => ("bad-crc", Some(RESTORE)),
            Fault::Offset(_) => ("bad-offset", Some(RESTORE)),
            Fault::UnknownCodec(_) | Fault::Compression { .. } => {
                ("bad-compression", Some(RESTORE))
            }
            Fault::Overlap(_) => (
                "overlapping-segments",
                Some(
                    "One of the two files does not belong, as after copying over an older copy. Read each on its own from another folder, and move the stale one away.",
                ),
            ),
            Fault::Records(_) => ("bad-records", Some(RESTORE)),
            Fault::OverLimit(_) => (
                "over-limit",
                Some("Its CRC is good. Run again with a higher --max-batch-bytes to read it."),
            ),
            Fault::Unreadable(_) => ("unreadable", Some(CHECK_DISK)),
        };
        let severity = match damage.fault {
            Fault::ZeroTail if damage.is_harmless() => Severity::Note,
            Fault::Torn if damage.is_harmless() => Severity::Warning,
            Fault::OverLimit(_) => Severity::Warning,
            _ => Severity::Error,
        };
        let mut finding = Self::new(severity, code, &damage.path, damage.summary())
            .bytes(damage.bytes.clone())
            .offsets(damage.lost.clone());
        finding.remedy = remedy.map(str::to_owned);
        finding
    }
}
