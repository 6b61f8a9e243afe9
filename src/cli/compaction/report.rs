//! The audit as text for people.

use std::fmt::Write;
use std::io::{self, IsTerminal};

use anstyle::Style;

use super::bar;
use crate::audit::cleaner_plan::{CleanerPlan, ObstacleKind};
use crate::audit::compaction::{Account, Census, CompactionAudit, PartitionAudit, Verdict};
use crate::audit::rules::CleanupRules;
use crate::cli::columns::{Columns, sections};
use crate::cli::output::{BAD, DOUBTFUL, GOOD, STRONG, Table, or_dash};
use crate::cli::{copies, findings};
use crate::cluster::Setting;
use crate::diagnostic::Severity;
use crate::log::describe_offsets;
use crate::util::text::{self, count};

const LABEL_WIDTH: usize = 10;

fn look(verdict: Verdict) -> (Style, &'static str) {
    match verdict {
        Verdict::Consistent => (GOOD, "consistent"),
        Verdict::Ok => (GOOD, "ok"),
        Verdict::Unprovable => (DOUBTFUL, "unprovable"),
        Verdict::Violation => (BAD, "violation"),
    }
}

fn name(row: &PartitionAudit) -> String {
    format!("{}-{}", row.topic, row.partition)
}

/// The report on one copy: a paragraph for each partition that has records, then a table.
pub fn of_one(audit: &CompactionAudit) -> String {
    if audit.partitions.is_empty() {
        return "no partition here is compacted; -t reports on a topic whatever its policy\n"
            .to_owned();
    }
    let rows = audit.partitions.iter();
    let planned = rows.filter_map(|row| Some((row, row.plan.as_ref()?)));
    let (mut out, mut last_topic) = (String::new(), None);
    for (row, plan) in planned.clone() {
        if row.census.records > 0 || audit.partitions.len() == 1 {
            let is_new_topic = last_topic.replace(&row.topic) != Some(&row.topic);
            out += &paragraph(row, plan, row.settings.as_ref().filter(|_| is_new_topic));
        }
    }
    if audit.partitions.len() > 1 {
        let columns = Columns::of(planned.clone())
            .column("PARTITION", |(row, _)| name(row))
            .column("VERDICT", |(row, _)| look(row.verdict).1)
            .column(">RECORDS", |(row, _)| row.census.records)
            .column(">KEYS", |(row, _)| row.census.keys)
            .column(">TOMBSTONES", |(row, _)| row.census.tombstones)
            .column(">DIRTY", |(_, plan)| format!("{:.2}", plan.dirty_ratio))
            .column(">TO FREE", |(row, _)| {
                text::size(row.census.reclaimable_bytes)
            })
            .column("CLEANER", |(_, plan)| cleaner_state(plan));
        out += &(columns.table().render() + "\n");
    }
    let as_of = planned.filter_map(|(_, plan)| plan.as_of).max();
    let as_of = as_of.map_or_else(String::new, |time| format!(", as of {}", text::time(time)));
    let findings = findings::render(&audit.findings);
    format!("{out}{findings}{}{as_of}\n", totals(audit))
}

/// Whether a pass is due, and what holds the cleaner up, in a few words.
fn cleaner_state(plan: &CleanerPlan) -> String {
    let obstacles = plan.obstacles.iter().map(|obstacle| obstacle.reason.into());
    let due = plan.pass_due.then_some("due");
    Vec::from_iter(due.into_iter().chain(obstacles))
        .join(", ")
        .replace('_', " ")
}

/// One partition's ranges, counts and next pass, followed by its settings if `rules` is given.
fn paragraph(row: &PartitionAudit, plan: &CleanerPlan, rules: Option<&CleanupRules>) -> String {
    let (style, verdict) = look(row.verdict);
    let name = name(row);
    let mut out = format!("{STRONG}{name}{STRONG:#}  {style}{verdict}{style:#}\n");
    let is_terminal = io::stdout().is_terminal();
    if is_terminal {
        let _ = writeln!(out, "  {}", bar::draw(plan));
    }
    let mut add =
        |label: &str, lines: &[String]| out += &copies::labelled(label, LABEL_WIDTH, lines);
    for range in &plan.ranges {
        let offsets = range.start_offset..range.end_offset;
        let offsets = match offsets.is_empty() {
            true if range.segments == 0 => continue,
            true => "no offsets".to_owned(),
            false => describe_offsets(&offsets),
        };
        let swatch = match is_terminal {
            true => bar::swatch(range.stage, 1) + " ",
            false => String::new(),
        };
        let size = text::size(range.size_bytes);
        let segments = count(range.segments, "segment");
        let line = format!("{swatch}{offsets}, {size} in {segments}");
        add(&<&str>::from(range.stage).replace('_', " "), &[line]);
    }
    let census = &row.census;
    add("records", &[records(census)]);
    if census.tombstones > 0 {
        add("tombstones", &[tombstones(census)]);
    }
    let rewritten = census.most_rewritten.iter();
    let rewritten =
        rewritten.map(|top| format!("{} of {}", count(top.versions, "version"), top.key));
    add("rewritten", &Vec::from_iter(rewritten));
    add("next pass", &[next_pass(plan, census)]);
    for obstacle in &plan.obstacles {
        add("held up", std::slice::from_ref(&obstacle.message));
    }
    for (label, is_assumed) in [("settings", false), ("assumed", true)] {
        let all = rules.into_iter().flat_map(settings);
        let chosen = all.filter_map(|(text, assumed)| (assumed == is_assumed).then_some(text));
        let chosen: Vec<_> = chosen.collect();
        let lines = chosen.chunks(3).map(|some| some.join(" "));
        add(label, &Vec::from_iter(lines));
    }
    out + "\n"
}

fn next_pass(plan: &CleanerPlan, census: &Census) -> String {
    let size = text::size(census.reclaimable_bytes);
    let records = count(census.reclaimable_records, "record");
    if plan.dirty_offsets().is_empty() {
        "has nothing within its reach".to_owned()
    } else if plan.obstacle(ObstacleKind::Policy).is_some() {
        format!("none; if it were compacted, one would free about {size} in {records}")
    } else {
        let due = if plan.pass_due { "due" } else { "not due" };
        let ratio = plan.dirty_ratio;
        format!("{due}, at a dirty ratio of {ratio:.2}; would free about {size} in {records}")
    }
}

/// Such as `3 aborted` for each number that is not 0.
fn those_present<const N: usize>(numbers: [(u64, &str); N]) -> impl Iterator<Item = String> {
    let present = numbers.into_iter().filter(|&(number, _)| number > 0);
    present.map(|(number, what)| format!("{} {what}", indicatif::HumanCount(number)))
}

fn records(census: &Census) -> String {
    let all = count(census.records, "record") + " of " + &count(census.keys, "key");
    let kinds = those_present([
        (census.superseded, "superseded"),
        (census.aborted, "aborted"),
        (census.null_keys, "with a null key"),
    ]);
    Vec::from_iter([all].into_iter().chain(kinds)).join(", ")
}

fn tombstones(census: &Census) -> String {
    let horizons = &census.horizons;
    let kinds = those_present([
        (census.tombstones - horizons.stamped, "with no horizon yet"),
        (horizons.stamped - horizons.expired, "before their horizon"),
        (horizons.expired, "past their horizon"),
    ]);
    let times = match [horizons.earliest, horizons.latest].map(|time| time.map(text::time)) {
        [Some(earliest), Some(latest)] if earliest == latest => format!(" ({earliest})"),
        [Some(earliest), Some(latest)] => format!(" ({earliest} to {latest})"),
        _ => String::new(),
    };
    kinds.collect::<Vec<_>>().join(", ") + &times
}

/// Each setting as `name=value`, and whether it is assumed.
fn settings(rules: &CleanupRules) -> [(String, bool); 7] {
    fn show<T: ToString>(name: &str, setting: &Setting<T>) -> (String, bool) {
        let value = setting.value.to_string();
        let value = value.replace(&i64::MAX.to_string(), "none");
        (format!("{name}={value}"), setting.is_assumed())
    }
    [
        show("cleanup.policy", &rules.policy),
        show("min.cleanable.dirty.ratio", &rules.min_dirty_ratio),
        show("delete.retention.ms", &rules.delete_retention_ms),
        show("min.compaction.lag.ms", &rules.min_lag_ms),
        show("max.compaction.lag.ms", &rules.max_lag_ms),
        show("segment.ms", &rules.segment_ms),
        show("segment.bytes", &rules.segment_bytes),
    ]
}

/// The report on two copies: the removed records if they were asked for, then a table.
pub fn of_two(audit: &CompactionAudit) -> String {
    let mut removals = Table::new(&["PARTITION", ">OFFSET", "KEY", "REMOVED"]);
    let rows = audit.partitions.iter();
    let accounts = rows.filter_map(|row| Some((row, row.account.as_ref()?)));
    for (row, account) in accounts.clone() {
        for removal in account.removals.iter().flatten() {
            let (offset, key) = (removal.offset.to_string(), removal.key.to_string());
            removals.row([name(row), offset, key, removal.reason.to_string()]);
        }
    }
    let number = |row: &PartitionAudit, number: u64| or_dash(row.is_compared.then_some(number));
    let columns = Columns::of(accounts)
        .column("PARTITION", |(row, _)| name(row))
        .column("VERDICT", |(row, _)| look(row.verdict).1)
        .column(">BEFORE", |(row, account)| {
            number(row, account.records_before)
        })
        .column(">KEPT", |(row, account)| number(row, account.kept))
        .column(">NEW", |(row, account)| number(row, account.new))
        .column(">REMOVED", |(row, account)| number(row, account.removed))
        .column("WHY", |(row, account)| why(row, account));
    let tables = sections([removals, columns.table()]);
    // The WHY column shows the code of each note, which says as much.
    let mut findings = audit.findings.clone();
    findings.retain(|finding| finding.severity != Severity::Note);
    format!("{tables}{}{}\n", findings::render(&findings), totals(audit))
}

fn why(row: &PartitionAudit, account: &Account) -> String {
    let by = &account.removed_by;
    let reasons = those_present([
        (by.superseded, "superseded"),
        (by.tombstone_expired, "expired"),
        (by.aborted, "aborted"),
        (by.null_key, "null key"),
        (by.below_log_start, "below log start"),
        (by.unexplained, "unexplained"),
    ]);
    let codes = row.reasons.iter().map(|code| format!("[{code}]"));
    Vec::from_iter(reasons.chain(codes)).join(", ")
}

fn totals(audit: &CompactionAudit) -> String {
    let verdicts = audit.partitions.iter().map(|row| row.verdict);
    copies::totals(verdicts, &Verdict::WORST_FIRST, look, &audit.coverage)
}
