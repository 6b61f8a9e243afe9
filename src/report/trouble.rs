//! The findings sorted by partition directory, as marks on each one's offsets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;

use crate::diagnostic::{Code, Diagnostic, Offsets, Severity, Shortfall};
use crate::source::Replica;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum State {
    /// No replica that was given has them.
    Lost,
    /// They are here, and the replica that is read has other records or none in their place.
    Forked,
    /// They are absent, and nothing says why.
    InDoubt,
    /// They are absent or damaged here, and intact in another replica.
    Recoverable,
    /// They are here, but an error concerns them, such as an index that lies.
    Flawed,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Mark {
    pub state: State,
    #[serde(flatten)]
    pub offsets: Offsets,
}

impl Mark {
    /// What `verify` says of the finding's offsets.
    pub fn of(finding: &Diagnostic) -> Vec<Self> {
        let Some((first, last)) = finding.first_offset.zip(finding.last_offset) else {
            return Vec::new();
        };
        let mark = |state, first_offset, last_offset| Self {
            state,
            offsets: Offsets {
                first_offset,
                last_offset,
            },
        };
        let state = match finding.shortfall {
            Some(Shortfall::Lost(..)) => State::Lost,
            Some(Shortfall::InDoubt(..)) => State::InDoubt,
            _ if finding.code == Code::ForkedReplica => State::Forked,
            _ if finding.severity == Severity::Error => State::Flawed,
            _ => return Vec::new(),
        };
        let Some(lacking) = &finding.lost_everywhere else {
            return vec![mark(state, first, last)];
        };
        let (mut marks, mut next) = (Vec::new(), first);
        for lost in lacking {
            let (start, end) = (lost.first_offset.max(next), lost.last_offset.min(last));
            marks.push(mark(State::Recoverable, next, start - 1));
            marks.push(mark(state, start, end));
            next = next.max(end.saturating_add(1));
        }
        marks.push(mark(State::Recoverable, next, last));
        marks.retain(|it| it.offsets.first_offset <= it.offsets.last_offset);
        marks
    }
}

/// A partition directory that has an error, or that lacks offsets.
#[derive(Serialize)]
pub(super) struct TroubledReplica {
    pub topic: String,
    pub partition: i32,
    pub path: String,
    /// Its offsets on this disk, with any that are lost at either end. The end is exclusive.
    pub start_offset: i64,
    pub end_offset: i64,
    #[serde(skip)]
    pub segment_starts: Vec<i64>,
    /// In order of offset.
    pub marks: Vec<Mark>,
    pub codes: Vec<Code>,
}

impl TroubledReplica {
    /// Those with the worst marks first, and among them those with the most such offsets.
    pub fn all(replicas: &[&Replica], findings: &[Diagnostic]) -> Vec<Self> {
        let paths = replicas.iter().map(|it| &**it.path());
        let by_path: HashMap<&Path, usize> = paths.zip(0..).collect();
        let mut troubled = BTreeMap::new();
        for finding in findings {
            let marks = Mark::of(finding);
            let mut folders = Path::new(&finding.path).ancestors();
            let index = folders.find_map(|folder| by_path.get(folder));
            let is_trouble = finding.severity == Severity::Error || !marks.is_empty();
            let Some(&index) = index.filter(|_| is_trouble) else {
                continue;
            };
            let row = troubled
                .entry(index)
                .or_insert_with(|| Self::new(replicas[index]));
            row.add(finding.code, marks);
        }
        let mut troubled = Vec::from_iter(troubled.into_values());
        for row in &mut troubled {
            row.marks.sort_by_key(|mark| mark.offsets.first_offset);
        }
        troubled.sort_by_cached_key(Self::rank);
        troubled
    }

    fn rank(&self) -> (State, Reverse<u64>) {
        let states = self.marks.iter().map(|it| it.state);
        let worst = states.min().unwrap_or(State::Flawed);
        let marks = self.marks.iter().filter(|it| it.state == worst);
        let lengths = marks.map(|it| {
            it.offsets
                .last_offset
                .abs_diff(it.offsets.first_offset)
                .saturating_add(1)
        });
        (worst, Reverse(lengths.fold(0, u64::saturating_add)))
    }

    fn new(replica: &Replica) -> Self {
        let log = replica.try_log().ok();
        let segments = log.into_iter().flat_map(|log| log.segments());
        Self {
            topic: replica.name().topic.clone(),
            partition: replica.name().partition,
            path: replica.path().display().to_string(),
            start_offset: log.map_or(0, |log| log.local_start_offset()),
            end_offset: log.map_or(0, |log| log.log_end_offset()),
            segment_starts: segments.map(|segment| segment.base_offset()).collect(),
            marks: Vec::new(),
            codes: Vec::new(),
        }
    }

    fn add(&mut self, code: Code, marks: Vec<Mark>) {
        if !self.codes.contains(&code) {
            self.codes.push(code);
        }
        for Mark { offsets, .. } in &marks {
            self.start_offset = self.start_offset.min(offsets.first_offset);
            self.end_offset = self.end_offset.max(offsets.last_offset.saturating_add(1));
        }
        self.marks.extend(marks);
    }
}
