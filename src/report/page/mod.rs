//! The report as one HTML page, with no script and nothing to load. The templates are in
//! `templates/report`, and escape all that they are given.

mod charts;
mod filters;
mod sections;

use askama::Template;

use super::case::Case;
use super::document::Report;
use super::trouble::State;
use crate::audit::stats::{Estimate, RecordSize};
use crate::audit::{compaction, find, txns, wording};
use crate::util::text;

#[derive(Template)]
#[template(path = "report/page.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    case: &'a Case<'a>,
}

pub(super) fn render(report: &Report<'_>) -> askama::Result<String> {
    let case = &report.case;
    let html = Page { report, case }.render()?;
    // Escaping markup leaves in the characters that reorder or hide the text around them.
    let lines = html
        .lines()
        .map(str::trim_start)
        .filter(|it| !it.is_empty());
    Ok(lines.map(|line| text::escape(line) + "\n").collect())
}

/// The first rows of a list. Every list on the page has a limit, so that the page stays small for any
/// broker; `report.json` has all rows.
struct Shown<T> {
    rows: Vec<T>,
    more: usize,
}

impl<T> Shown<T> {
    fn of(rows: impl IntoIterator<Item = T>, most: usize) -> Self {
        let mut rest = rows.into_iter();
        let rows = rest.by_ref().take(most).collect();
        let more = rest.count();
        Self { rows, more }
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

/// A list of which the first rows are in view, and the rest behind a fold that the reader can open.
struct Folded<T> {
    open: Vec<T>,
    rest: Shown<T>,
}

impl<T> Folded<T> {
    /// A longer fold stays closed on paper.
    const MOST_PRINTED: usize = 50;

    fn of(rows: impl IntoIterator<Item = T>, open: usize, most_folded: usize) -> Self {
        let mut rows = rows.into_iter();
        Self {
            open: rows.by_ref().take(open).collect(),
            rest: Shown::of(rows, most_folded),
        }
    }

    fn folded_count(&self) -> usize {
        self.rest.rows.len() + self.rest.more
    }

    fn class(&self) -> &'static str {
        match self.folded_count() <= Self::MOST_PRINTED {
            true => "short",
            false => "long",
        }
    }
}
