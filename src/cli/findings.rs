//! Findings as text for people.

use std::fmt::Write;

use super::output::{BAD, DOUBTFUL, FAINT, STRONG};
use crate::diagnostic::{Finding, Severity};
use crate::util::text::{count, escape};

/// A paragraph for each, in the order given.
pub fn render(findings: &[Finding]) -> String {
    let mut out = String::new();
    for finding in findings {
        let (style, label) = match finding.severity {
            Severity::Error => (BAD, "error"),
            Severity::Warning => (DOUBTFUL, "warning"),
            Severity::Note => (STRONG, "note"),
        };
        let _ = writeln!(
            out,
            "{style}{label}[{}]{style:#} {}",
            finding.code,
            escape(&finding.message)
        );
        let mut line = |name: &str, text: &str| {
            let _ = writeln!(out, "  {FAINT}{name:<7}{FAINT:#} {}", escape(text));
        };
        line("where", &place(finding));
        if let Some(broker) = &finding.broker {
            line("broker", &broker.message);
        }
        if let Some(remedy) = &finding.remedy {
            line("do", remedy);
        }
        out.push('\n');
    }
    out
}

fn place(finding: &Finding) -> String {
    let mut place = finding.path.clone();
    let _ = match (finding.position, finding.length) {
        (Some(start), Some(length @ 2..)) => {
            write!(place, ", bytes {start} to {}", start + length - 1)
        }
        (Some(start), _) => write!(place, ", byte {start}"),
        (None, _) => Ok(()),
    };
    if let Some(offset) = finding.next_good_offset {
        let _ = write!(place, "; next good offset {offset}");
    }
    if finding.count > 1 {
        let _ = write!(place, " (and {} more like it)", finding.count - 1);
    }
    place
}

/// Such as `1 error, 0 warnings, 3 notes`.
pub fn totals(findings: &[Finding]) -> String {
    let names = [
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Note, "note"),
    ];
    let totals = names.map(|(severity, name)| {
        let matching = findings
            .iter()
            .filter(|finding| finding.severity == severity);
        count(matching.map(|finding| finding.count).sum::<u64>(), name)
    });
    totals.join(", ")
}
