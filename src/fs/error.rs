//! Why a request fails, and the errno for each reason.

use crate::query::catalog;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    Lost,
    Stale,
    ReadOnly,
    /// Such as listing a file.
    WrongType,
    OutOfInodes,
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::NotFound => Self::NotFound,
            catalog::Error::Lost => Self::Lost,
            catalog::Error::Stale => Self::Stale,
        }
    }
}

impl Error {
    pub fn errno(self) -> i32 {
        match self {
            Self::NotFound => libc::ENOENT,
            Self::Lost => libc::EIO,
            Self::Stale => libc::ESTALE,
            Self::ReadOnly => libc::EROFS,
            Self::WrongType => libc::EINVAL,
            Self::OutOfInodes => libc::EOVERFLOW,
        }
    }
}
