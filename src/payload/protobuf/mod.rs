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
use super::framing::MessageChoice;
use super::json::MAX_DEPTH;
use super::mismatch::{Result, varint, zigzag};
use crate::util::Cursor;
pub use compile::imports;
use message::MessagePrinter;
use types::{MessageType, Types};

/// A `.proto` file, linked with its imports.
#[derive(Debug)]
pub struct Protobuf {
    types: Types,
    /// The messages at the top of the file, in order.
    outermost: Vec<usize>,
    /// All the file's messages, nested ones and map entries too, sorted by full name.
    sorted: Vec<usize>,
}

impl Protobuf {
    pub fn decode(&self, choice: MessageChoice, body: &[u8], out: JsonBuilder) -> Result<String> {
        let mut input = Cursor::new(body);
        let message = match choice {
            MessageChoice::InBody => match self.referred_to(&mut input) {
                Some(message) => message,
                None => self.indexed(&message_indexes(&mut input)?)?,
            },
            MessageChoice::Indexes([]) => self.indexed(&[0])?,
            MessageChoice::Indexes(bytes) => {
                self.indexed(&message_indexes(&mut Cursor::new(bytes))?)?
            }
            MessageChoice::Named(name) => self.message_named(name)?,
            MessageChoice::SortedIndex => {
                let index = varint(&mut input)?;
                let message = self
                    .sorted
                    .get(usize::try_from(index).unwrap_or(usize::MAX));
                &self.types.messages
                    [*message.ok_or_else(|| format!("there is no message {index}"))?]
            }
        };
        MessagePrinter::decode(&self.types, message, input.rest(), out)
    }

    /// By its full name or, for a message of this file, by the last parts of that. Of several, one
    /// at the top of the file counts.
    pub fn message_named(&self, name: &[u8]) -> std::result::Result<&MessageType, String> {
        let name = String::from_utf8_lossy(name);
        let name = name.trim_start_matches('.');
        let has_name = |message: &&MessageType| {
            (message.full_name.strip_suffix(name)).is_some_and(|start| start.ends_with('.'))
        };
        let message = |index: &usize| &self.types.messages[*index];
        let known = (self.types.by_name.get(name).map(message))
            .or_else(|| self.outermost.iter().map(message).find(has_name));
        if let Some(known) = known {
            return Ok(known);
        }
        let mut nested = self.sorted.iter().map(message).filter(has_name);
        match (nested.next(), nested.next()) {
            (Some(only), None) => Ok(only),
            (Some(_), Some(_)) => Err(format!("several messages are called {name:?}")),
            (None, _) => Err(format!("there is no message {name:?}")),
        }
    }

    /// Apicurio starts a body with the length of a message whose field 1 is the name of the type.
    fn referred_to(&self, input: &mut Cursor) -> Option<&MessageType> {
        let [length, 0x0a, name_length, rest @ ..] = input.rest() else {
            return None;
        };
        let name = rest.get(..usize::from(*name_length))?;
        let is_reference = usize::from(*length) == 2 + name.len();
        let message = is_reference.then(|| self.message_named(name).ok())??;
        input.take(3 + name.len()).map(|_| message)
    }

    fn indexed(&self, path: &[usize]) -> Result<&MessageType> {
        // Java counts the messages in the schema's text. Other clients count those in their
        // descriptor, which can reach further.
        (self.message_at(path, |message| !message.is_implied))
            .or_else(|| self.message_at(path, |_| true))
            .ok_or_else(|| format!("there is no message at the indexes {path:?}").into())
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
