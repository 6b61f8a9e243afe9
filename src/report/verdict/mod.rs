//! The report's opening: what the audits found, in words for someone who does not run Kafka.

mod offsets;
mod statements;

use serde::Serialize;

use super::case::Case;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Lost,
    /// There is an error, and no offset is known to be lost from every copy.
    Damaged,
    /// Something that could hide a loss was not read.
    Unproven,
    Attention,
    Intact,
}

impl Level {
    pub(super) fn class(&self) -> &'static str {
        (*self).into()
    }
}

#[derive(Serialize)]
pub struct Verdict {
    /// The worst of the statements' levels.
    pub level: Level,
    pub headline: String,
    /// Worst first.
    pub statements: Vec<Statement>,
}

#[derive(Serialize)]
pub struct Statement {
    pub level: Level,
    pub text: String,
    /// The id of the page's section that has the details.
    pub section: &'static str,
}

impl Verdict {
    pub(super) fn of(case: &Case<'_>) -> Self {
        let mut statements = statements::all(case);
        statements.sort_by_key(|it| it.level);
        let level = statements.first().map_or(Level::Unproven, |it| it.level);
        let no_damage = match case.examined.is_narrowed() {
            true => "No damage was found in the chosen partitions",
            false => "No damage was found",
        };
        let headline = match level {
            Level::Lost => "Records are lost".to_owned(),
            Level::Damaged => "Something is damaged or wrong".to_owned(),
            Level::Unproven => "Nothing is known to be lost, but this is no all-clear".to_owned(),
            Level::Attention => format!("{no_damage}, but some things need attention"),
            Level::Intact => no_damage.to_owned(),
        };
        Self {
            level,
            headline,
            statements,
        }
    }

    /// Whether it sets exit status 1.
    pub fn has_errors(&self) -> bool {
        self.level <= Level::Damaged
    }
}
