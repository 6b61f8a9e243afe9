//! `history`: every version of one key that is still on disk, why it is there and when it can go.

mod outlook;
mod report;
mod search;

pub use outlook::Outlook;
pub use report::{HistoryReport, Scope};
pub use search::{Conclusion, History, Trace};
