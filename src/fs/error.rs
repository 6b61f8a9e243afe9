//! A request fails with an errno. The cause of a loss is in the catalog's journal.

pub use fuser::Errno;

use crate::query::catalog;

pub type Result<T> = std::result::Result<T, Errno>;

impl From<catalog::Error> for Errno {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::NotFound => Self::ENOENT,
            catalog::Error::Lost => Self::EIO,
            catalog::Error::Stale => Self::ESTALE,
        }
    }
}
