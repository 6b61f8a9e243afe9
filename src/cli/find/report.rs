//! The report of `find` as text for people.

use std::fmt::Write;

use crate::audit::find::{FindReport, Hit, TermReport, Verdict};
use crate::cli::output::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, Table, or_dash};
use crate::cli::{findings, history};
use crate::util::text::{self, count, escape};

/// Beyond this many terms of one verdict without a hit, they are counted and not named.
const MOST_NAMED: usize = 50;

pub fn render(report: &FindReport) -> String {
    let with = |verdict| (report.terms.iter()).filter(move |term| term.verdict == verdict);
    let mut out = String::from_iter(with(Verdict::Found).map(hits));
    for verdict in [Verdict::Unproven, Verdict::NoTrace] {
        if (1..=MOST_NAMED).contains(&report.count(verdict)) {
            out.extend(with(verdict).map(absence));
            out.push('\n');
        }
    }
    out += &findings::render(&report.findings);
    out += &method(report);
    out += &history::scope(&report.scope);
    out += &opaque_payloads(report);
    out + "\n" + &totals(report)
}

fn absence(term: &TermReport) -> String {
    let (style, verdict) = match term.verdict {
        Verdict::NoTrace => (GOOD, "no trace"),
        _ => (DOUBTFUL, "unproven"),
    };
    let lookalikes = term.lookalikes.as_ref().map(|it| {
        format!(
            "; it may be a number in {}, first in {}; -s names their format",
            count(it.count, "binary payload"),
            it.first
        )
    });
    let (term, why) = (escape(&term.term), lookalikes.unwrap_or_default());
    format!("\"{term}\": {style}{verdict}{style:#}{why}\n")
}

/// Outlooks are long and repeat, so they are footnotes.
fn hits(term: &TermReport) -> String {
    let mut table = Table::new(&[">OFFSET", "FIELD", "FORM", "STATUS", "NOTE", "FILE"]);
    let mut notes = Vec::new();
    for hit in &term.hits {
        let note = hit.outlook.as_ref().map(|outlook| {
            let known = notes.iter().position(|note| *note == &outlook.message);
            notes.extend(known.is_none().then_some(&outlook.message));
            format!("[{}]", known.map_or(notes.len(), |index| index + 1))
        });
        let field = match &hit.header {
            Some(name) => format!("header {name}"),
            None => hit.field.name(),
        };
        let (offset, form) = (or_dash(hit.offset), hit.form.to_string());
        table.row([
            offset,
            field,
            form,
            status(hit),
            or_dash(note),
            hit.path.to_string(),
        ]);
    }
    let topics = term.topics.iter();
    let topics = Vec::from_iter(topics.map(|it| format!("{} in {}", it.hit_count, it.topic)));
    let mut out = format!(
        "{STRONG}\"{}\"{STRONG:#}: {BAD}found{BAD:#}, {}",
        escape(&term.term),
        count(term.hit_count, "hit")
    );
    let _ = match topics.is_empty() {
        true => writeln!(out),
        false => writeln!(out, " ({})", escape(topics.join(", "))),
    };
    if !table.is_empty() {
        out += &table.render();
    }
    if let more @ 1.. = term.hit_count - term.hits.len() as u64 {
        let _ = writeln!(out, "and {more} more, which --max-hits lists");
    }
    for (number, note) in (1..).zip(notes) {
        let _ = writeln!(out, "{FAINT}[{number}]{FAINT:#} {}", escape(note));
    }
    out + "\n"
}

fn status(hit: &Hit) -> String {
    let outlook = hit.outlook.as_ref();
    or_dash(outlook.map(|outlook| history::status(outlook, hit.leftover)))
}

fn method(report: &FindReport) -> String {
    let searched = &report.searched;
    let mut out = format!(
        "Forms: {}; up to {} layers deep and {} inflated.\n",
        searched.forms.join(", "),
        searched.max_layers,
        text::size(searched.max_inflated_bytes as u64)
    );
    let window = &searched.window;
    let bounds = [("from", window.since), ("before", window.until)].into_iter();
    let bounds = bounds.filter_map(|(word, time)| Some(format!("{word} {}", text::time(time?))));
    if window.is_set() {
        let _ = writeln!(
            out,
            "Only records {}.",
            Vec::from_iter(bounds).join(" and ")
        );
    }
    if searched.has_empty_window() {
        out += "No record lies in that time, so the search proves nothing.\n";
    }
    out
}

fn opaque_payloads(report: &FindReport) -> String {
    let opaque = &report.opaque_payloads;
    let records = count(report.searched.records, "record");
    if opaque.total == 0 {
        return format!("It could see into every payload of {records}.\n");
    }
    let payloads = count(opaque.total, "payload");
    let mut out = format!("It could not see into {payloads} of {records}:\n");
    for (number, reason) in opaque.reasons() {
        let _ = writeln!(out, "  {number} {reason}");
    }
    for it in &opaque.examples {
        let _ = writeln!(out, "  see {it}");
    }
    out
}

fn totals(report: &FindReport) -> String {
    let verdicts = [
        (Verdict::Found, BAD, "found"),
        (Verdict::Unproven, DOUBTFUL, "unproven"),
        (Verdict::NoTrace, GOOD, "with no trace"),
    ];
    let totals = verdicts.into_iter().filter_map(|(verdict, style, name)| {
        let number = report.count(verdict);
        (number > 0).then(|| format!("{style}{number} {name}{style:#}"))
    });
    let terms = count(report.terms.len(), "term");
    let mut out = format!("{terms}: {}\n", Vec::from_iter(totals).join(", "));
    if report.count(Verdict::Unproven) > 0 {
        out += "An unproven term was not found, but could be in what is lost, unread or not seen into.\n";
    }
    out
}
