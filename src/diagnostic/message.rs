//! One diagnostic: what is wrong, where, and what to do.

use std::ops::Range;
use std::path::Path;
use std::{fmt, io};

use serde::Serialize;

use super::code::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Records are lost or wrong, a broker would not start, or it would serve wrong data.
    Error,
    Warning,
    Note,
}

impl Severity {
    /// In the order in which a report lists them.
    pub const WORST_FIRST: [Self; 3] = [Self::Error, Self::Warning, Self::Note];
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    /// Empty for a diagnostic about no file in particular.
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
    /// The other replicas given that hold all its offsets intact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recoverable_from: Option<Vec<String>>,
    /// Those of its offsets that no replica given can supply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_everywhere: Option<Vec<Offsets>>,
    /// How many like it this one stands for.
    pub count: u64,
    #[serde(skip)]
    pub shortfall: Option<Shortfall>,
}

/// What makes two diagnostics the same: the code, the path, the position and the first offset.
pub type Subject = (Code, String, Option<usize>, Option<i64>);

/// Both ends are included.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Offsets {
    pub first_offset: i64,
    pub last_offset: i64,
}

/// How a diagnostic takes away from a report's coverage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// Its offsets are lost from this topic and partition.
    Lost(String, i32),
    /// Its offsets are absent from this topic and partition, and nothing says why.
    InDoubt(String, i32),
    /// Its path may hold records that were not read.
    Unread,
}

#[derive(Clone, Debug, Serialize)]
pub struct Broker {
    pub action: BrokerAction,
    pub message: String,
    /// Intact records that the start and its first retention check would put out of a consumer's reach.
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
    /// The outcome depends on something that was not given, or cannot be read.
    Unknown,
}

impl BrokerAction {
    pub const WORST_FIRST: [Self; 5] = [
        Self::RefusesToStart,
        Self::SetsAside,
        Self::Truncates,
        Self::Unknown,
        Self::Starts,
    ];
}

impl Broker {
    pub fn new(action: BrokerAction, message: impl Into<String>) -> Self {
        Self {
            action,
            message: message.into(),
            records_destroyed: None,
        }
    }

    pub fn refusal(why: &str) -> Self {
        Self::new(
            BrokerAction::RefusesToStart,
            format!("refuses to start: {why}"),
        )
    }

    pub fn is_harmful(&self) -> bool {
        self.action == BrokerAction::RefusesToStart || self.records_destroyed > Some(0)
    }
}

impl Diagnostic {
    pub const CHECK_DISK: &str =
        "Check the permissions and the kernel log. Image a failing disk with ddrescue first.";

    pub fn new(severity: Severity, code: Code, path: &Path, message: impl Into<String>) -> Self {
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
            recoverable_from: None,
            lost_everywhere: None,
            count: 1,
            shortfall: None,
        }
    }

    pub fn error(code: Code, path: &Path, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, path, message)
    }

    pub fn warning(code: Code, path: &Path, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, path, message)
    }

    pub fn note(code: Code, path: &Path, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, path, message)
    }

    /// An error over which a broker refuses to start.
    pub fn refusal(code: Code, path: &Path, message: impl Into<String>) -> Self {
        Self::error(code, path, message).broker(BrokerAction::RefusesToStart, "refuses to start")
    }

    pub fn unreadable(severity: Severity, path: &Path, error: &io::Error) -> Self {
        let message = format!("it cannot be read: {error}");
        Self::new(severity, Code::Unreadable, path, message).remedy(Self::CHECK_DISK)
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
        self.broker = Some(Broker::new(action, message));
        self
    }

    /// Says that the path may hold records that were not read.
    pub fn unread(mut self) -> Self {
        self.shortfall = Some(Shortfall::Unread);
        self
    }

    /// Makes an error a warning.
    pub fn soften(&mut self) {
        if self.severity == Severity::Error {
            self.severity = Severity::Warning;
        }
    }

    pub fn subject(&self) -> Subject {
        (
            self.code,
            self.path.clone(),
            self.position,
            self.first_offset,
        )
    }

    /// Whether it sets exit status 1.
    pub fn fails(&self, strict: bool) -> bool {
        self.severity == Severity::Error || (strict && self.severity == Severity::Warning)
    }
}

/// One line, with the file and the position.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, message) = (&self.path, &self.message);
        match self.position {
            Some(position) => write!(f, "{path}: byte {position}: {message}"),
            None if path.is_empty() => f.write_str(message),
            None => write!(f, "{path}: {message}"),
        }
    }
}
