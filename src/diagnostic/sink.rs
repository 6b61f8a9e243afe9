//! Where diagnostics are collected.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::coverage::Coverage;
use super::message::{Diagnostic, Severity, Subject};

/// Bounds memory. Diagnostics past it still count, and are still passed to the listener.
const MOST_KEPT: usize = 10_000;

/// Takes each diagnostic once, however often the same bytes are read. Clones share their content.
#[derive(Clone, Default)]
pub struct Diagnostics {
    listener: Option<Listener>,
    collected: Arc<Mutex<Collected>>,
}

type Listener = Arc<dyn Fn(&Diagnostic) + Send + Sync>;

#[derive(Default)]
struct Collected {
    kept: Vec<Diagnostic>,
    subjects: HashSet<Subject>,
    has_errors: bool,
    coverage: Coverage,
}

impl Diagnostics {
    /// `listener` is told of each diagnostic as it arises.
    pub fn new(listener: impl Fn(&Diagnostic) + Send + Sync + 'static) -> Self {
        Self {
            listener: Some(Arc::new(listener)),
            collected: Arc::default(),
        }
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        let subject = diagnostic.subject();
        let mut collected = self.collected.lock();
        collected.has_errors |= diagnostic.severity == Severity::Error;
        collected.coverage.add(&diagnostic);
        if collected.subjects.contains(&subject) {
            return;
        }
        self.listener.as_ref().inspect(|tell| tell(&diagnostic));
        if collected.kept.len() < MOST_KEPT {
            collected.subjects.insert(subject);
            collected.kept.push(diagnostic);
        }
    }

    pub fn extend(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        diagnostics.into_iter().for_each(|one| self.report(one));
    }

    /// In the order in which they arose.
    pub fn all(&self) -> Vec<Diagnostic> {
        self.collected.lock().kept.clone()
    }

    /// The errors and warnings, one line each.
    pub fn lines(&self) -> Vec<String> {
        let collected = self.collected.lock();
        let serious = collected.kept.iter().filter(|one| one.fails(true));
        serious.map(Diagnostic::to_string).collect()
    }

    pub fn has_errors(&self) -> bool {
        self.collected.lock().has_errors
    }

    pub fn coverage(&self) -> Coverage {
        self.collected.lock().coverage.clone()
    }
}
