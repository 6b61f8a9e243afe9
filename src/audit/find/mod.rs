//! `find`: every place where any of a list of ids still is, in whatever form.
//!
//! `search` scans the logs. It hands each key, value and header to `layers`, which peels off
//! escapes, base64, compression and schemas. At each layer, `patterns` looks for every spelling of
//! every term with one `matcher`.

mod alphabet;
mod bare_strings;
mod base64;
mod compressed;
mod escapes;
mod explain;
mod files;
mod form;
mod hits;
mod layers;
mod magic;
mod matcher;
mod numbers;
mod pairs;
mod patterns;
mod record;
mod report;
mod search;
mod terms;

pub use files::unread_strays;
pub use patterns::MatchRules;
pub use report::{FindReport, Hit, TermReport, Verdict};
pub use search::{Request, search};
pub use terms::Terms;
