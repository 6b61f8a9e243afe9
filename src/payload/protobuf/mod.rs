//! Protobuf. `protox` parses the schema and `prost-reflect` links it, and we walk the data: their
//! own JSON recurses without limit through `Any`, drops unknown fields and shuffles maps.

mod built_in;
mod compile;
mod message;
mod well_known;
mod wire;

use prost_reflect::{FileDescriptor, MessageDescriptor};

use super::builder::JsonBuilder;
use super::json::MAX_DEPTH;
use super::mismatch::{Result, zigzag};
use crate::util::Cursor;
use message::MessagePrinter;

/// A `.proto` file, linked with its imports.
#[derive(Debug)]
pub struct Protobuf {
    file: FileDescriptor,
    /// The entry types of `map<..>` fields, which a descriptor lists but the text does not.
    implied_types: Vec<String>,
}

impl Protobuf {
    /// Decodes the message indexes and the message after them.
    pub fn decode(&self, body: &[u8], out: JsonBuilder) -> Result<String> {
        let mut input = Cursor::new(body);
        let path = message_indexes(&mut input)?;
        // Java counts the messages in the schema's text. Other clients count those in their
        // descriptor, which can reach further.
        let message = (self.message_at(&path, &self.implied_types))
            .or_else(|| self.message_at(&path, &[]))
            .ok_or_else(|| format!("there is no message at the indexes {path:?}"))?;
        MessagePrinter::decode(&message, input.rest(), out)
    }

    fn message_at(&self, path: &[usize], skipped: &[String]) -> Option<MessageDescriptor> {
        let (first, nested) = path.split_first()?;
        let outermost = self.file.messages().nth(*first)?;
        nested.iter().try_fold(outermost, |parent, &index| {
            let counts =
                |child: &MessageDescriptor| !skipped.iter().any(|name| name == child.full_name());
            parent.child_messages().filter(counts).nth(index)
        })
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
