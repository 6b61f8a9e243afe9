//! The sentences of the verdict, each with how grave it is.

use std::collections::HashSet;

use super::offsets::AbsentOffsets;
use super::{Level, Statement};
use crate::audit::find::{self, FindReport};
use crate::audit::txns::TxnState;
use crate::audit::wording::foretell;
use crate::cluster::timeline::{Kind, Timeline};
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::report::case::Case;
use crate::report::trouble::State;
use crate::util::text::{self, count, name_partitions, number};

pub(super) fn all(case: &Case<'_>) -> Vec<Statement> {
    let mut all = Statements(Vec::new());
    all.of_offsets(case);
    all.of_forks(case);
    all.of_findings(case);
    all.of_forecasts(case);
    all.of_files(case);
    all.of_unexamined(case);
    case.timeline.iter().for_each(|it| all.of_timeline(it));
    all.of_transactions(case);
    case.find.iter().for_each(|it| all.of_search(it));
    all.of_reading(case);
    all.0
}

/// The level of a statement that explains findings, so that only errors set exit status 1.
fn level_of_harm(case: &Case<'_>) -> Level {
    match case.findings.iter().any(|it| it.fails(false)) {
        true => Level::Damaged,
        false => Level::Attention,
    }
}

fn is_fork(finding: &Diagnostic) -> bool {
    finding.code == Code::ForkedReplica
}

struct Statements(Vec<Statement>);

impl Statements {
    fn add(&mut self, level: Level, section: &'static str, text: String) {
        self.0.push(Statement {
            level,
            text,
            section,
        });
    }

    fn of_offsets(&mut self, case: &Case<'_>) {
        for (state, offsets) in AbsentOffsets::by_state(&case.findings) {
            let (level, text) = match state {
                State::Lost => (
                    Level::Lost,
                    format!(
                        "{offsets} cannot be read from any copy that was examined. \
                         An offset is the place of one record, so up to that many records are lost."
                    ),
                ),
                State::InDoubt => (
                    Level::Unproven,
                    format!(
                        "{offsets} could not be accounted for. Nothing here proves or rules out a loss."
                    ),
                ),
                State::Forked | State::Flawed => continue,
                State::Recoverable => {
                    let copies = case.troubled.iter();
                    let copies =
                        copies.filter(|it| it.marks.iter().any(|mark| mark.state == state));
                    let lack = match copies.count() {
                        ..=1 => "One copy lacks".to_owned(),
                        copies => format!("Between them, {} copies lack", number(copies)),
                    };
                    (
                        level_of_harm(case),
                        format!(
                            "{lack} {offsets}, which can be restored from another copy that was examined."
                        ),
                    )
                }
            };
            self.add(level, "offsets", text);
        }
    }

    fn of_forks(&mut self, case: &Case<'_>) {
        if let forks @ 1.. = case.findings.iter().filter(|it| is_fork(it)).count() {
            let text = format!(
                "The copies disagree: records that the newest copy lacks are in {}. \
                 Keep every copy, as those records may be nowhere else.",
                count(forks, "partition folder")
            );
            self.add(level_of_harm(case), "findings", text);
        }
    }

    fn of_findings(&mut self, case: &Case<'_>) {
        for (severity, level, meaning) in [
            (
                Severity::Error,
                Level::Damaged,
                " An error means that records are lost or wrong, that Kafka would not start, or that it would serve wrong data.",
            ),
            (
                Severity::Warning,
                Level::Attention,
                " A warning is something odd or unproven, and no proof of harm.",
            ),
        ] {
            let findings = case.findings.iter().filter(|it| it.severity == severity);
            if let total @ 1.. = findings.map(|it| it.count).sum::<u64>() {
                let total = count(total, &severity.to_string());
                self.add(
                    level,
                    "findings",
                    format!("The checks found {total}.{meaning}"),
                );
            }
        }
    }

    /// An ordinary start is not worth a statement, and one that is not known claims nothing.
    fn of_forecasts(&mut self, case: &Case<'_>) {
        for forecast in &case.forecasts {
            let is_harmful = forecast.records_destroyed > 0
                || matches!(
                    forecast.action,
                    BrokerAction::RefusesToStart | BrokerAction::SetsAside
                );
            if is_harmful {
                let sentences = foretell(forecast, &case.name_files_of(forecast));
                let mut sentences = sentences.into_iter();
                let start = sentences.next();
                let grave = start.into_iter().chain(sentences.filter(|it| it.1));
                let text = Vec::from_iter(grave.map(|(text, _)| text)).join(" ");
                self.add(level_of_harm(case), "findings", text);
            }
        }
    }

    fn of_files(&mut self, case: &Case<'_>) {
        let sums = &case.examined.checksums;
        // A forked replica is left out of the totals, but `verify` has read it.
        let forks = case.findings.iter().filter(|it| is_fork(it));
        let forks: HashSet<_> = forks.map(|it| &it.path).collect();
        let unread = case.coverage.unread().keys();
        for (files, level, section, what) in [
            (
                unread.filter(|path| !forks.contains(path)).count(),
                Level::Unproven,
                "findings",
                "that may hold records could not be read, wholly or in part.",
            ),
            (
                sums.changed.len(),
                Level::Unproven,
                "examined",
                "changed while the report was made, so the checksums may not be of what was examined. Is a broker running?",
            ),
            (
                sums.not_hashed.len(),
                Level::Attention,
                "examined",
                "could not be read for a checksum.",
            ),
        ] {
            if files > 0 {
                self.add(level, section, format!("{} {what}", count(files, "file")));
            }
        }
    }

    /// What `verify` accepts in a partial copy, and a reader of the report must still be told.
    fn of_unexamined(&mut self, case: &Case<'_>) {
        let examined = &case.examined;
        if !examined.absent_partitions.is_empty() {
            let partitions = name_partitions(examined.absent_partitions.iter().cloned());
            let text = format!(
                "The files of a broker lack {partitions}, which it should have. \
                 The data may be on another disk, or left out of the copy, or gone."
            );
            self.add(Level::Unproven, "examined", text);
        }
        let is_tiered = |it: &&Diagnostic| it.code == Code::Tiered && !it.fails(true);
        if let Some(tiered) = case.findings.iter().find(is_tiered) {
            let text = format!(
                "The older records of {} are in remote storage, which was not examined.",
                count(tiered.count, "partition folder")
            );
            self.add(Level::Unproven, "findings", text);
        }
    }

    fn of_timeline(&mut self, timeline: &Timeline) {
        let newest = |kind| timeline.events.iter().rfind(|it| it.kind == kind);
        if let Some(last) = newest(Kind::UncleanElection) {
            let elections = count(timeline.unclean_elections(), "unclean leader election");
            let time = text::plain_time(last.last_timestamp);
            let text = format!(
                "The cluster had {elections}, most recently at {time} UTC. Such an election can \
                 discard records that Kafka had confirmed, and leaves no gap to show for them."
            );
            self.add(Level::Unproven, "timeline", text);
        }
        if let Some(last) = newest(Kind::LogDirFailed) {
            let time = text::plain_time(last.last_timestamp);
            let text = format!("At {time} UTC, {}.", last.message);
            self.add(Level::Attention, "timeline", text);
        }
    }

    fn of_transactions(&mut self, case: &Case<'_>) {
        let open = case.open_transactions.iter();
        if let hanging @ 1.. = open.filter(|it| it.state == TxnState::Hanging).count() {
            let hanging = count(hanging, "open transaction");
            let text =
                format!("Nothing will ever end {hanging}, so some consumers cannot read on.");
            self.add(Level::Attention, "transactions", text);
        }
    }

    fn of_search(&mut self, report: &FindReport) {
        let all = count(report.terms.len(), "search term");
        let share = |verdict| match report.count(verdict) {
            0 => None,
            terms => Some(format!("{} of {all}", number(terms))),
        };
        if let Some(terms) = share(find::Verdict::Found) {
            let text = format!("Still in the data: {terms}.");
            self.add(Level::Attention, "search", text);
        }
        if let Some(terms) = share(find::Verdict::Unproven) {
            let text = format!("Not found, but possibly in what could not be read: {terms}.");
            self.add(Level::Unproven, "search", text);
        }
        if let Some(terms) = share(find::Verdict::NoTrace) {
            let mut text = format!("Not found in any of the forms searched: {terms}.");
            if let opaque @ 1.. = report.opaque_payloads.total {
                let payloads = count(opaque, "payload");
                text += &format!(" The search read {payloads} of unknown format only as bytes.");
            }
            self.add(Level::Intact, "search", text);
        }
    }

    /// This comes last, so that no way of falling short can pass for an all-clear.
    fn of_reading(&mut self, case: &Case<'_>) {
        let is_in_doubt = |all: &Self| all.0.iter().any(|it| it.level <= Level::Unproven);
        if !case.coverage.is_complete() && !is_in_doubt(self) {
            let text = "Not every copy could be read in full.";
            self.add(Level::Unproven, "findings", text.to_owned());
        }
        let checked = case.examined.checked;
        if checked.records == 0 {
            let text = "There was no intact record to examine.";
            return self.add(Level::Unproven, "examined", text.to_owned());
        }
        let mut text = format!(
            "Read and found intact: {} in {}.",
            count(checked.records, "record"),
            count(checked.partitions, "partition folder")
        );
        if case.examined.partitions_with_copies > 0 {
            text += " A record counts once for each copy that holds it.";
        }
        if !is_in_doubt(self) {
            text += " No offset is missing without a reason.";
        }
        if case.examined.partitions_with_copies > 0 {
            text += " Copies of one partition were not compared record by record, which the diff command does.";
        }
        if case.examined.is_narrowed() {
            text += " Only the chosen topics and partitions were checked.";
        }
        self.add(Level::Intact, "examined", text);
    }
}
