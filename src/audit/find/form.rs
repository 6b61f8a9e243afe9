//! The form in which a term was found: the layers around it, and its spelling inside them.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::VariantNames;

/// The most layers that are peeled off one payload.
pub const MAX_LAYERS: usize = 8;

/// How a term itself is written as bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Spelling {
    /// UTF-8.
    #[default]
    Text,
    /// ISO 8859-1, or Windows' extension of it.
    Latin1,
    Utf16le,
    Utf16be,
    /// Eight bytes, big-endian.
    Long,
    /// Four bytes, big-endian, that are a whole payload or the key before a window.
    Int,
    /// Sixteen bytes.
    Uuid,
    /// What may be the number in Avro or Protobuf. It is no hit, but a lookalike.
    Varint,
    /// A lookalike too: four bytes in either order, or eight little-endian.
    Fixed,
}

/// An encoding that has to be undone before a term can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Layer {
    /// By a schema, or by the format that `-s` names.
    Decoded,
    JsonEscapes,
    PercentEscapes,
    Base64,
    Gzip,
    Zlib,
    Zstd,
    Lz4,
    Snappy,
}

/// Written outside in, such as `text`, `gzip` or `base64+gzip+utf16le`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    layers: [Option<Layer>; MAX_LAYERS],
    spelling: Spelling,
}

impl Form {
    /// The name of every spelling and layer.
    pub fn names() -> Vec<&'static str> {
        [Spelling::VARIANTS, Layer::VARIANTS].concat()
    }

    /// One layer further in. `None` beyond [`MAX_LAYERS`].
    #[inline]
    pub fn inside(mut self, layer: Layer) -> Option<Self> {
        *self.layers.iter_mut().find(|slot| slot.is_none())? = Some(layer);
        Some(self)
    }

    pub fn spelt(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    pub fn is_lookalike(&self) -> bool {
        matches!(self.spelling, Spelling::Varint | Spelling::Fixed)
    }

    pub fn has(&self, layer: Layer) -> bool {
        self.layers.contains(&Some(layer))
    }

    /// Whether the innermost layer is one of escapes.
    pub fn is_just_unescaped(&self) -> bool {
        let innermost = self.layers.iter().flatten().next_back();
        matches!(innermost, Some(Layer::JsonEscapes | Layer::PercentEscapes))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<&str> = self.layers.iter().flatten().map(Into::into).collect();
        if names.is_empty() || self.spelling != Spelling::Text {
            names.push(self.spelling.into());
        }
        f.write_str(&names.join("+"))
    }
}

impl Serialize for Form {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
