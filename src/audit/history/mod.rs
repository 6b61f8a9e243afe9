//! `history`: every version of one key that is still on disk, why it is there and when it can go.

mod outlook;
mod report;
mod search;
mod stored;

pub(super) use outlook::Forecaster;
pub use outlook::{Outlook, RecordFacts};
pub use report::HistoryReport;
pub use search::{Conclusion, History, Trace};
pub use stored::{Scope, StoredLog, finding_for};
