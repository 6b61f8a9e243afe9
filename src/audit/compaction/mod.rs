//! Audits by key: what the cleaner has done and will do, one key's story, and two copies compared.

mod account;
mod audit;
mod cases;
mod census;
mod diff;
mod disk;
mod history;
mod outlook;
mod pair;
mod plan;
mod problem;
mod rules;

pub use crate::util::key_table::Work;
pub use account::Account;
pub use audit::{Audit, PartitionAudit, Verdict};
pub use cases::Key;
pub use census::Census;
pub use diff::{Comparison, Diff, DiffVerdict};
pub use disk::Disk;
pub use history::{Conclusion, History, Trace};
pub use outlook::Outlook;
pub use plan::{Plan, Stage};
pub use rules::Rules;
