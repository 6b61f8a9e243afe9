//! Findings as text for people.

use std::fmt::Write;

use super::output::{FAINT, style_of};
use crate::diagnostic::{Diagnostic, Severity};
use crate::log::describe_offsets;
use crate::util::text::{count, escape};

/// A paragraph for each, in the order given.
pub fn render(findings: &[Diagnostic]) -> String {
    let mut out = String::new();
    for finding in findings {
        let (style, label) = (style_of(finding.severity), finding.severity);
        let (code, message) = (finding.code, escape(&finding.message));
        let _ = writeln!(out, "{style}{label}[{code}]{style:#} {message}");
        let mut line = |name: &str, text: &str| {
            let _ = writeln!(out, "  {FAINT}{name:<7}{FAINT:#} {}", escape(text));
        };
        line("where", &place(finding));
        if let Some(others) = in_other_replicas(finding) {
            line("others", &others);
        }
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

fn in_other_replicas(finding: &Diagnostic) -> Option<String> {
    let (whole, lost) = (
        finding.recoverable_from.as_ref()?,
        finding.lost_everywhere.as_ref()?,
    );
    let lost = lost
        .iter()
        .map(|it| describe_offsets(&(it.first_offset..it.last_offset + 1)));
    Some(match (&whole[..], &Vec::from_iter(lost)[..]) {
        ([], []) => "intact in the other replicas taken together".to_owned(),
        ([], lost) => format!(
            "lost everywhere: no replica given can supply {}",
            lost.join(", ")
        ),
        (whole, _) => format!("intact in {}", whole.join(" and ")),
    })
}

fn place(finding: &Diagnostic) -> String {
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
pub fn totals(findings: &[Diagnostic]) -> String {
    let totals = Severity::WORST_FIRST.map(|severity| {
        let matching = findings.iter().filter(|found| found.severity == severity);
        let total: u64 = matching.map(|found| found.count).sum();
        count(total, &severity.to_string())
    });
    totals.join(", ")
}
