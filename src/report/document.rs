//! The content of `report.json`, which the page shows too.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::Serialize;

use super::case::Case;
use super::verdict::Verdict;

/// Rises when a field is removed or changes its meaning.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    pub format_version: u32,
    pub tool: &'static str,
    pub tool_version: &'static str,
    pub created: i64,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub case: Case<'a>,
}

impl<'a> Report<'a> {
    pub fn new(case: Case<'a>, created: SystemTime) -> anyhow::Result<Self> {
        Ok(Self {
            format_version: FORMAT_VERSION,
            tool: env!("CARGO_PKG_NAME"),
            tool_version: env!("CARGO_PKG_VERSION"),
            created: Timestamp::try_from(created)?.as_millisecond(),
            verdict: Verdict::of(&case),
            case,
        })
    }
}
