//! Why the catalog has no answer. The cause of a loss is reported where it is met.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    /// Damaged or unreadable.
    Lost,
    /// A running broker has replaced a file since the view was taken.
    Stale,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
