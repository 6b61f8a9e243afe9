//! The findings of a rebuild, and whether they forbid it.

use crate::diagnostic::Diagnostic;

#[derive(Default)]
pub(super) struct Findings {
    pub list: Vec<Diagnostic>,
    /// Those that stop the rebuild unless the user allows what is missing.
    pub gaps: Vec<Diagnostic>,
    /// Those that stop it until the user makes a choice.
    pub questions: Vec<Diagnostic>,
}

impl Findings {
    pub fn add(&mut self, finding: Diagnostic) {
        self.list.push(finding);
    }

    pub fn add_gap(&mut self, finding: Diagnostic) {
        self.gaps.push(finding.clone());
        self.add(finding);
    }

    pub fn add_question(&mut self, finding: Diagnostic) {
        self.questions.push(finding.clone());
        self.add(finding);
    }
}

/// The first few of `numbers`, for a message.
pub(super) fn some_of(numbers: impl IntoIterator<Item = i32>) -> String {
    const MOST: usize = 10;
    let mut numbers = numbers.into_iter();
    let first = Vec::from_iter(numbers.by_ref().take(MOST).map(|n| n.to_string()));
    match numbers.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
