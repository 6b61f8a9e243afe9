//! Findings as text for people.

use std::fmt::Write;

use super::output::{FAINT, style_of};
use crate::audit::wording::{in_other_replicas, place};
use crate::diagnostic::Diagnostic;
use crate::util::text::escape;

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
