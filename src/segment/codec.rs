//! The compression types that a batch can name.

use strum::{Display, FromRepr, IntoStaticStr};

/// A codec's place here is its id in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
