//! Why a request fails. The cause of a loss goes to the journal where it is met.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    /// Damaged or unreadable.
    Lost,
    /// A running broker has replaced a file since the view was taken.
    Stale,
    ReadOnly,
    /// Such as listing a file.
    WrongType,
    OutOfInodes,
}

pub type Result<T> = std::result::Result<T, Error>;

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
