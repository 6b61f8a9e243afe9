//! Protobuf. The Rust crates hold a schema to `protoc`'s rules, which a registry does not, and their
//! JSON recurses without limit through `Any`, drops unknown fields and shuffles maps. So only their
//! descriptors are used.

mod built_in;
mod compile;
mod link;
mod message;
mod text;
mod tokens;
mod types;
mod well_known;
mod wire;

use super::builder::JsonBuilder;
use super::json::MAX_DEPTH;
use super::mismatch::{Result, zigzag};
use crate::util::Cursor;
use message::MessagePrinter;
use types::{MessageType, Types};

/// A `.proto` file, linked with its imports.
#[derive(Debug)]
pub struct Protobuf {
    types: Types,
    /// The messages at the top of the file, in order.
    outermost: Vec<usize>,
}

impl Protobuf {
    /// Decodes a message. Its message indexes are `in_header`, or else start `body`.
    pub fn decode(
        &self,
        in_header: Option<&[u8]>,
        body: &[u8],
        out: JsonBuilder,
    ) -> Result<String> {
        let mut input = Cursor::new(body);
        let path = match in_header {
            Some([]) => vec![0],
            Some(indexes) => message_indexes(&mut Cursor::new(indexes))?,
            None => message_indexes(&mut input)?,
        };
        // Java counts the messages in the schema's text. Other clients count those in their
        // descriptor, which can reach further.
        let message = (self.message_at(&path, |message| !message.is_implied))
            .or_else(|| self.message_at(&path, |_| true))
            .ok_or_else(|| format!("there is no message at the indexes {path:?}"))?;
        MessagePrinter::decode(&self.types, message, input.rest(), out)
    }

    fn message_at(&self, path: &[usize], counts: fn(&MessageType) -> bool) -> Option<&MessageType> {
        let (mut siblings, mut found) = (&self.outermost, None);
        for &index in path {
            let messages = siblings
                .iter()
                .map(|&sibling| &self.types.messages[sibling]);
            let message = messages.filter(|message| counts(message)).nth(index)?;
            (siblings, found) = (&message.nested, Some(message));
        }
        found
    }
}

/// Reads the indexes that lead from the top of the `.proto` file to the payload's message type.
fn message_indexes(input: &mut Cursor) -> Result<Vec<usize>> {
    const MALFORMED: &str = "its message indexes are malformed";
    let mut next = || usize::try_from(zigzag(input)?).map_err(|_| MALFORMED.into());
    match next()? {
        0 => Ok(vec![0]),
        count @ ..=MAX_DEPTH => (0..count).map(|_| next()).collect(),
        _ => Err(MALFORMED.into()),
    }
}
