//! How the serializers of Confluent, Apicurio and AWS Glue name a payload's schema.
//!
//! ```text
//! Confluent, Apicurio     0, id i32, body     or the same bytes in a header
//! Confluent               1, GUID, body       or the same bytes in a header
//! Apicurio                0, id i64, body     or the id alone in a header
//! Glue                    3, 0 or 5 for zlib, the schema version's UUID, body
//! ```

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use uuid::{Uuid, Variant, Version};

use super::SchemaHints;
use super::registry::SchemaKey;

/// The most that the body of a Glue payload may inflate to.
const MAX_INFLATED: u64 = 32 << 20;

/// A payload's schema and the bytes that it describes.
pub struct Frame<'a> {
    pub key: SchemaKey,
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub message: MessageChoice<'a>,
    /// Whether other data often starts in the same way. Then a schema that is missing or does not
    /// fit is no error.
    pub may_be_chance: bool,
    body: &'a [u8],
    is_zlib: bool,
}

/// Which of a `.proto` file's messages a payload is.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "schemas"), expect(dead_code))]
pub enum MessageChoice<'a> {
    /// The body starts with Confluent's message indexes, or with Apicurio's reference to a name.
    InBody,
    /// Confluent's message indexes, from a header. None stand for the first message.
    Indexes(&'a [u8]),
    Named(&'a [u8]),
    /// The body starts with Glue's index into all the messages, sorted by full name.
    SortedIndex,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn find(hints: SchemaHints<'a>, bytes: &'a [u8]) -> Option<Self> {
        if let Some(in_header) = hints.header.and_then(Self::confluent) {
            let message = MessageChoice::Indexes(in_header.body);
            return Some(Self::new(in_header.key, message, bytes));
        }
        if let Some(key) = hints.apicurio_id.and_then(apicurio_key) {
            let message =
                (hints.apicurio_message).map_or(MessageChoice::Indexes(&[]), MessageChoice::Named);
            return Some(Self::new(key, message, bytes));
        }
        Self::confluent(bytes).or_else(|| Self::glue(bytes))
    }

    /// Reads a payload that seemed to have the id 0 as one with an id of eight bytes.
    pub fn with_long_id(bytes: &'a [u8]) -> Option<Self> {
        let (id, body @ [_, ..]) = bytes.get(1..)?.split_at_checked(8)? else {
            return None;
        };
        Some(Self {
            // Small big-endian numbers start the same way, and come in multiples of four bytes.
            may_be_chance: bytes.len().is_multiple_of(4),
            ..Self::new(apicurio_key(id)?, MessageChoice::InBody, body)
        })
    }

    pub fn body(&self) -> Result<Cow<'a, [u8]>, String> {
        if !self.is_zlib {
            return Ok(self.body.into());
        }
        let mut plain = Vec::new();
        let mut stream = ZlibDecoder::new(self.body).take(MAX_INFLATED + 1);
        match stream.read_to_end(&mut plain) {
            Ok(length) if length as u64 <= MAX_INFLATED => Ok(plain.into()),
            Ok(_) => Err(format!("it inflates to more than {MAX_INFLATED} bytes")),
            Err(error) => Err(format!("its zlib stream is bad: {error}")),
        }
    }

    fn new(key: SchemaKey, message: MessageChoice<'a>, body: &'a [u8]) -> Self {
        Self {
            key,
            message,
            may_be_chance: false,
            body,
            is_zlib: false,
        }
    }

    #[inline]
    fn confluent(bytes: &'a [u8]) -> Option<Self> {
        let (key, body, may_be_chance) = match bytes.split_first()? {
            (0, rest) => {
                let (id, body) = rest.split_first_chunk()?;
                let id = u32::try_from(i32::from_be_bytes(*id)).ok()?;
                // Nearly every long starts with a zero byte, and hardly any registry has an id 0.
                let may_be_number = id == 0 || bytes.len() == size_of::<i64>();
                (SchemaKey::Id(id), body, may_be_number)
            }
            // One in 256 binary keys starts like a GUID.
            (1, rest) => {
                let (guid, body) = rest.split_first_chunk()?;
                (SchemaKey::Guid(u128::from_be_bytes(*guid)), body, true)
            }
            _ => return None,
        };
        Some(Self {
            may_be_chance,
            ..Self::new(key, MessageChoice::InBody, body)
        })
    }

    #[inline]
    fn glue(bytes: &'a [u8]) -> Option<Self> {
        let [3, compression @ (0 | 5), rest @ ..] = bytes else {
            return None;
        };
        let (version, body) = rest.split_first_chunk()?;
        let version = Uuid::from_bytes(*version);
        let is_random = version.get_version() == Some(Version::Random);
        Some(Self {
            may_be_chance: !is_random || version.get_variant() != Variant::RFC4122,
            is_zlib: *compression == 5,
            ..Self::new(SchemaKey::Glue(version), MessageChoice::SortedIndex, body)
        })
    }
}

fn apicurio_key(id: &[u8]) -> Option<SchemaKey> {
    let id = u32::try_from(u64::from_be_bytes(id.try_into().ok()?)).ok()?;
    (id > 0).then_some(SchemaKey::Apicurio(id))
}
