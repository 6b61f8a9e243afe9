//! Protobuf's types once they are linked, reduced to what decoding needs.

use std::collections::{BTreeMap, HashMap};

/// The messages and enums of a schema and its imports. They refer to each other by index.
#[derive(Debug, Default)]
pub struct Types {
    pub messages: Vec<MessageType>,
    pub enums: Vec<EnumType>,
    /// Messages by full name, for `Any`.
    pub by_name: HashMap<String, usize>,
}

#[derive(Debug, Default)]
pub struct MessageType {
    pub full_name: String,
    pub fields: BTreeMap<u32, Field>,
    pub extensions: HashMap<u32, Field>,
    /// The field numbers of each oneof.
    pub oneofs: HashMap<i32, Vec<u32>>,
    pub nested: Vec<usize>,
    pub is_map_entry: bool,
    /// The type of a `map<..>` field or a group, which a descriptor lists but the text does not.
    pub is_implied: bool,
}

#[derive(Debug)]
pub struct EnumType {
    pub full_name: String,
    /// The first name of each number.
    pub names: HashMap<i32, String>,
}

#[derive(Debug)]
pub struct Field {
    /// An extension's is its full name in brackets.
    pub name: String,
    pub number: u32,
    pub kind: Kind,
    pub is_repeated: bool,
    /// Whether its absence differs from its zero value.
    pub has_presence: bool,
    pub oneof: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Any but `Message`, `Group` and `Enum`.
    Scalar(Scalar),
    Message(usize),
    Enum(usize),
}

pub use prost_reflect::prost_types::field_descriptor_proto::Type as Scalar;
