//! Offsets that a scan did not find, with the verdict on them.

use std::ops::Range;
use std::path::Path;

use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::segment::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Compaction, retention or an unfinished write accounts for them.
    Explained,
    /// Nothing accounts for them and nothing proves a loss, or `salvage` has already listed them.
    InDoubt,
    Lost,
}

#[derive(Clone, Debug)]
pub struct Gap {
    /// Empty for damaged bytes that cannot have held a complete batch.
    pub offsets: Range<i64>,
    pub verdict: Verdict,
    /// Whether a transaction may have ended in it.
    pub may_hold_marker: bool,
    /// The bytes in its place, if there are any.
    pub damage: Option<Box<Damage>>,
    /// What to tell the user. Only an explained gap can be without.
    pub diagnostic: Option<Box<Diagnostic>>,
}

/// A stretch of a segment that gave no records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub bytes: Range<usize>,
    pub fault: Fault,
}

impl Gap {
    pub(super) fn explained(offsets: Range<i64>) -> Self {
        Self {
            offsets,
            verdict: Verdict::Explained,
            may_hold_marker: false,
            damage: None,
            diagnostic: None,
        }
    }

    pub fn is_explained(&self) -> bool {
        self.verdict == Verdict::Explained
    }

    pub fn is_lost(&self) -> bool {
        self.verdict == Verdict::Lost
    }

    /// Its diagnostic, unless the gap is explained.
    pub fn problem(&self) -> Option<Diagnostic> {
        self.warning().filter(|_| !self.is_explained())
    }

    /// Its diagnostic, unless that is a mere note, which only `verify` shows.
    pub fn warning(&self) -> Option<Diagnostic> {
        let diagnostic = self.diagnostic.as_deref();
        diagnostic
            .filter(|it| it.severity != Severity::Note)
            .cloned()
    }
}

impl Damage {
    /// Whether a killed broker leaves this: zeros or an unfinished write, with nothing `lost`.
    pub fn is_harmless(&self, lost: &Range<i64>) -> bool {
        matches!(self.fault, Fault::ZeroTail | Fault::Torn) && lost.is_empty()
    }

    /// The cause and the cost, and the remedy where that does not depend on the other replicas.
    pub(super) fn diagnose(&self, path: &Path, lost: &Range<i64>) -> Diagnostic {
        let (fault, offsets) = (&self.fault, describe_offsets(lost));
        let error = |code, cost: &str| Diagnostic::error(code, path, format!("{fault}; {cost}"));
        let cost = |verb| match lost.is_empty() {
            true => "the offsets on either side follow on".to_owned(),
            false => format!("{verb} {offsets}"),
        };
        let loss = |code| error(code, &cost("lost"));
        let diagnostic = match fault {
            Fault::ZeroTail if lost.is_empty() => {
                Diagnostic::note(Code::ZeroTail, path, fault.to_string())
            }
            Fault::Torn if lost.is_empty() => {
                let message = format!("{fault}; nothing shows that this write was acknowledged");
                Diagnostic::warning(Code::TornWrite, path, message)
                    .remedy("Nothing: a killed broker leaves this, and cuts it off when it starts.")
            }
            Fault::ZeroTail | Fault::Hole => loss(Code::Hole),
            Fault::Torn => loss(Code::TruncatedSegment),
            Fault::Length(_) => loss(Code::BadLength),
            Fault::Magic(_) => loss(Code::BadMagic),
            Fault::Crc { .. } => loss(Code::BadCrc),
            Fault::Offset(_) => loss(Code::BadOffset),
            Fault::UnknownCodec(_) | Fault::Compression { .. } => loss(Code::BadCompression),
            Fault::Records(_) => loss(Code::BadRecords),
            Fault::Overlap(_) => {
                error(Code::OverlappingSegments, "they are skipped").remedy(MOVE_STALE)
            }
            Fault::OverLimit(_) => error(Code::OverLimit, &cost("skipped"))
                .remedy("Its CRC is good. Run again with a higher --max-batch-bytes to read it."),
            Fault::Unreadable(_) => {
                error(Code::Unreadable, &cost("skipped")).remedy(Diagnostic::CHECK_DISK)
            }
        };
        diagnostic.bytes(self.bytes.clone()).offsets(lost.clone())
    }
}

/// The remedy for two segments that hold the same offsets.
pub(super) const MOVE_STALE: &str = "One of the two files does not belong, as after copying over \
    an older copy. Read each on its own from another folder, and move the stale one away.";

/// `offset 7`, or `offsets 7 to 9` with both ends included.
pub fn describe_offsets(offsets: &Range<i64>) -> String {
    match offsets.end.saturating_sub(1) {
        last if last <= offsets.start => format!("offset {}", offsets.start),
        last => format!("offsets {} to {last}", offsets.start),
    }
}

pub(super) fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
