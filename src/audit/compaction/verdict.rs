//! What the audit concludes about one partition.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing is wrong within one copy, which cannot show what was removed.
    #[default]
    Consistent,
    /// Every record of the earlier copy is kept, or is gone for a legal reason.
    Ok,
    Unprovable,
    Violation,
}

impl Verdict {
    pub const WORST_FIRST: [Self; 4] = [
        Self::Violation,
        Self::Unprovable,
        Self::Ok,
        Self::Consistent,
    ];

    pub(super) fn worse(self, other: Self) -> Self {
        let is_either = |verdict: &Self| [self, other].contains(verdict);
        let worst = Self::WORST_FIRST.into_iter().find(is_either);
        worst.unwrap_or(self)
    }
}
