//! How each kind of record says which layout it has.

use std::sync::LazyLock;

use super::layout::{self, Layout};
use super::value::{Struct, Value};
use super::wire::{LayoutMismatch, LayoutReader, unsigned_varint};
use crate::util::Cursor;

type Layouts = LazyLock<Vec<Layout>>;

macro_rules! layouts {
    ($file:literal) => {
        LazyLock::new(|| layout::parse(include_str!(concat!("layouts/", $file))))
    };
}

pub(super) static METADATA: Layouts = layouts!("metadata.txt");
static METADATA_PREVIEW: Layouts = layouts!("metadata-preview.txt");
static REMOTE_LOG: Layouts = layouts!("remote-log.txt");
static GROUPS: Layouts = layouts!("groups.txt");
static CONSUMER_PROTOCOL: Layouts = layouts!("consumer-protocol.txt");
static TRANSACTIONS: Layouts = layouts!("transactions.txt");
static SHARE_STATE: Layouts = layouts!("share-state.txt");
pub(super) static CONTROL: Layouts = layouts!("control.txt");

/// The fields of a classic group's member that hold the layouts of [`CONSUMER_PROTOCOL`].
const MEMBER_FIELDS: [&str; 2] = ["subscription", "assignment"];

const TRANSACTION_STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

/// A decoded key or value.
#[derive(Debug)]
pub struct Message<'a> {
    /// Kafka's name for the type, such as `TOPIC_RECORD`.
    pub kind: &'static str,
    pub id: i16,
    pub version: i16,
    pub data: Struct<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("no record type and version can be read")]
    Prefix,
    #[error("unknown frame version {0}")]
    UnknownFrame(i16),
    #[error("unknown record type {0}")]
    UnknownType(i16),
    #[error("unknown version {version} of {kind}")]
    UnknownVersion {
        kind: &'static str,
        id: i16,
        version: i16,
    },
    #[error("not a valid {0} of version {1}: {2}")]
    Malformed(&'static str, i16, LayoutMismatch),
}

type Result<T> = std::result::Result<T, DecodeError>;

/// Whether bytes after the last field are an error. This follows Kafka's reader of each record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trailing {
    Refuse,
    Ignore,
}

/// The value of a record in the KRaft log or one of its snapshots.
pub fn metadata(value: &[u8]) -> Result<Message<'_>> {
    framed(value, |frame| match frame {
        0 => Some(&METADATA_PREVIEW),
        1 => Some(&METADATA),
        _ => None,
    })
}

/// The value of a record in `__remote_log_metadata`.
pub fn remote_log(value: &[u8]) -> Result<Message<'_>> {
    framed(value, |frame| (frame <= 1).then_some(&REMOTE_LOG))
}

/// Reads a value that starts with three varints: its frame version, record type and version.
fn framed(value: &[u8], layouts: fn(i16) -> Option<&'static Layouts>) -> Result<Message<'_>> {
    let mut input = Cursor::new(value);
    let mut next = || {
        let number = unsigned_varint(&mut input).map_err(|_| DecodeError::Prefix)?;
        i16::try_from(number).map_err(|_| DecodeError::Prefix)
    };
    let frame = next()?;
    let layouts = layouts(frame).ok_or(DecodeError::UnknownFrame(frame))?;
    let (id, version) = (next()?, next()?);
    read(layouts, id, version, input.rest(), Trailing::Refuse)
}

/// The type id in a control record's key, and its name if it is known.
pub fn control_type(key: &[u8]) -> Result<(i16, Option<&'static str>)> {
    let (_version, rest) = split_i16(key)?;
    let (id, _) = split_i16(rest)?;
    Ok((id, find(&CONTROL, id).ok().map(|layout| layout.name)))
}

/// The value of a control record whose key has this type id.
pub fn control(id: i16, value: &[u8]) -> Result<Message<'_>> {
    read(&CONTROL, id, split_i16(value)?.0, value, Trailing::Ignore)
}

/// Kafka's coordinators. In their topics a key starts with the record type, and a value with its
/// version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coordinator {
    Group,
    Transaction,
    Share,
}

impl Coordinator {
    fn layouts(self) -> &'static Layouts {
        match self {
            Self::Group => &GROUPS,
            Self::Transaction => &TRANSACTIONS,
            Self::Share => &SHARE_STATE,
        }
    }

    pub(super) fn key(self, key: &[u8]) -> Result<Message<'_>> {
        let (id, body) = split_i16(key)?;
        let layout = find(self.layouts(), id)?;
        let (kind, version) = (layout.name, 0);
        let read = LayoutReader::new().read(body, &layout.key, version, false);
        let (data, _) = read.map_err(|cause| DecodeError::Malformed(kind, version, cause))?;
        Ok(Message {
            kind,
            id,
            version,
            data,
        })
    }

    /// A key, and its value unless the record is a tombstone.
    pub fn record<'a>(
        self,
        key: &'a [u8],
        value: Option<&'a [u8]>,
    ) -> Result<(Message<'a>, Option<Message<'a>>)> {
        let key = self.key(key)?;
        let value = value.map(|value| self.value(key.id, value)).transpose()?;
        Ok((key, value))
    }

    /// The value of a record whose key has this type id.
    pub(super) fn value(self, id: i16, value: &[u8]) -> Result<Message<'_>> {
        let (version, body) = split_i16(value)?;
        let mut message = read(self.layouts(), id, version, body, Trailing::Ignore)?;
        match message.kind {
            "GROUP_METADATA" => decode_consumer_protocol(&mut message.data),
            "TRANSACTION_LOG" => name_transaction_status(&mut message.data),
            _ => {}
        }
        Ok(message)
    }
}

fn split_i16(bytes: &[u8]) -> Result<(i16, &[u8])> {
    let mut input = Cursor::new(bytes);
    Ok((input.i16().ok_or(DecodeError::Prefix)?, input.rest()))
}

fn find(layouts: &'static [Layout], id: i16) -> Result<&'static Layout> {
    let layout = layouts.iter().find(|layout| layout.id == id);
    layout.ok_or(DecodeError::UnknownType(id))
}

/// Takes the first of the type's layouts that uses up the bytes exactly. Failing that, the
/// outcome is that of today's layout.
fn read<'a>(
    layouts: &'static [Layout],
    id: i16,
    version: i16,
    body: &'a [u8],
    trailing: Trailing,
) -> Result<Message<'a>> {
    let kind = find(layouts, id)?.name;
    let message = |data| Message {
        kind,
        id,
        version,
        data,
    };
    let malformed = |cause| DecodeError::Malformed(kind, version, cause);
    let mut first_outcome = None;
    let applies = |layout: &&Layout| layout.id == id && layout.versions.contains(&version);
    for layout in layouts.iter().filter(applies) {
        let flexible = layout.flexible.contains(&version);
        let outcome = match LayoutReader::new().read(body, &layout.value, version, flexible) {
            Ok((data, 0)) => return Ok(message(data)),
            Ok((data, _)) if trailing == Trailing::Ignore => Ok(message(data)),
            Ok((_, left)) => Err(malformed(LayoutMismatch::Trailing(left))),
            Err(cause) => Err(malformed(cause)),
        };
        first_outcome.get_or_insert(outcome);
    }
    first_outcome.unwrap_or(Err(DecodeError::UnknownVersion { kind, id, version }))
}

/// Decodes the subscriptions and assignments that consumers wrote. The broker never checks them,
/// so those that do not fit stay bytes.
fn decode_consumer_protocol(group: &mut Struct) {
    if group.str("protocolType") != Some("consumer") {
        return;
    }
    let Some(Value::Array(members)) = group.get_mut("members") else {
        return;
    };
    // One reader for all members, so that they share one limit on memory.
    let mut reader = LayoutReader::new();
    for member in members.iter_mut().filter_map(Value::try_as_struct_mut) {
        for (name, layout) in MEMBER_FIELDS.into_iter().zip(CONSUMER_PROTOCOL.iter()) {
            // Later versions only add fields at the end.
            if let Some(field) = member.get_mut(name)
                && let Value::Bytes(bytes) = *field
                && let Ok((version @ 0.., body)) = split_i16(bytes)
                && let Ok((data, _)) = reader.read(body, &layout.value, version, false)
            {
                *field = Value::Struct(Box::new(data));
            }
        }
    }
}

/// What a classic group's `member` has in its `subscription` or its `assignment`.
///
/// Sarama, kafka-go and KafkaJS have claimed a version whose fields they do not write. Like the
/// coordinator, this reads such bytes as version 0, with which every version starts.
pub fn with_member_field<T>(
    member: &Struct,
    name: &str,
    read: impl FnOnce(&Struct) -> T,
) -> Option<T> {
    let bytes = match member.get(name)? {
        Value::Struct(data) => return Some(read(data)),
        other => other.try_as_bytes_ref()?,
    };
    let mut layouts = MEMBER_FIELDS.into_iter().zip(CONSUMER_PROTOCOL.iter());
    let (_, layout) = layouts.find(|&(field, _)| field == name)?;
    let (_version, body) = split_i16(bytes).ok()?;
    let (data, _) = LayoutReader::new()
        .read(body, &layout.value, 0, false)
        .ok()?;
    Some(read(&data))
}

fn name_transaction_status(transaction: &mut Struct) {
    if let Some(field) = transaction.get_mut("transactionStatus")
        && let Value::Int(id) = *field
    {
        let name = usize::try_from(id)
            .ok()
            .and_then(|id| TRANSACTION_STATES.get(id));
        *field = Value::Str(name.map_or_else(|| id.to_string().into(), |&name| name.into()));
    }
}
