//! The compression types that a batch can name.

use strum::{Display, FromRepr, IntoStaticStr};

/// Each value is the codec's id in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
