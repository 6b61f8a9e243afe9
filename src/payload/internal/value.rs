//! Decoded values. They borrow from the record.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Map, Value as Json, json};

use super::layout::Field;

#[derive(Debug, strum::EnumTryAs)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Uuid([u8; 16]),
    Str(Cow<'a, str>),
    Bytes(&'a [u8]),
    Array(Vec<Value<'a>>),
    Struct(Box<Struct<'a>>),
}

#[derive(Debug)]
pub struct Struct<'a> {
    pub(super) layout: &'static [Field],
    /// One for each field of the layout. `None` where this version lacks the field, or where it is
    /// tagged and was left out: Kafka neither writes nor prints a tagged field that has its default.
    pub(super) values: Vec<Option<Value<'a>>>,
    pub(super) unknown_tags: Vec<(u32, Value<'a>)>,
}

/// What JSON does with tagged fields that no layout names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownTags {
    Show,
    /// As Kafka's own tools do.
    Omit,
}

impl<'a> Struct<'a> {
    pub(super) fn new(layout: &'static [Field]) -> Self {
        Self {
            layout,
            values: layout.iter().map(|_| None).collect(),
            unknown_tags: Vec::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value<'a>> {
        self.values[self.position(name)?].as_ref()
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Value<'a>> {
        let position = self.position(name)?;
        self.values[position].as_mut()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.layout.iter().position(|field| field.name == name)
    }

    pub fn bool(&self, name: &str) -> Option<bool> {
        self.get(name)?.try_as_bool_ref().copied()
    }

    pub fn int<T: TryFrom<i64>>(&self, name: &str) -> Option<T> {
        self.get(name)?.int()
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        self.get(name)?.try_as_float_ref().copied()
    }

    pub fn str(&self, name: &str) -> Option<&str> {
        self.get(name)?.str()
    }

    pub fn string(&self, name: &str) -> Option<String> {
        self.str(name).map(str::to_owned)
    }

    /// As Kafka spells it: 22 characters of URL-safe base64.
    pub fn uuid(&self, name: &str) -> Option<String> {
        self.get(name)?.uuid()
    }

    pub fn uuids(&self, name: &str) -> Option<Vec<String>> {
        self.array(name)?.iter().map(Value::uuid).collect()
    }

    pub fn child(&self, name: &str) -> Option<&Struct<'a>> {
        self.get(name)?.as_struct()
    }

    fn array(&self, name: &str) -> Option<&[Value<'a>]> {
        self.get(name)?.try_as_array_ref().map(Vec::as_slice)
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i32>> {
        self.array(name)?.iter().map(Value::int).collect()
    }

    pub fn strings(&self, name: &str) -> Vec<String> {
        let items = self.array(name).unwrap_or_default().iter();
        items.filter_map(Value::str).map(str::to_owned).collect()
    }

    pub fn structs(&self, name: &str) -> impl Iterator<Item = &Struct<'a>> {
        let items = self.array(name).unwrap_or_default().iter();
        items.filter_map(Value::as_struct)
    }

    /// With Kafka's field names, in Kafka's order.
    pub fn to_json(&self, unknown: UnknownTags) -> Json {
        let fields = self.layout.iter().zip(&self.values);
        let mut object: Map<_, _> = fields
            .filter_map(|(field, value)| {
                Some((field.name.to_owned(), value.as_ref()?.to_json(unknown)))
            })
            .collect();
        if unknown == UnknownTags::Show && !self.unknown_tags.is_empty() {
            let tags = self.unknown_tags.iter();
            let tags = tags.map(|(tag, raw)| json!({"tag": tag, "raw": raw.to_json(unknown)}));
            object.insert("unknownTags".to_owned(), tags.collect());
        }
        object.into()
    }
}

impl<'a> Value<'a> {
    fn int<T: TryFrom<i64>>(&self) -> Option<T> {
        T::try_from(*self.try_as_int_ref()?).ok()
    }

    fn str(&self) -> Option<&str> {
        self.try_as_str_ref().map(Cow::as_ref)
    }

    fn uuid(&self) -> Option<String> {
        Some(URL_SAFE_NO_PAD.encode(self.try_as_uuid_ref()?))
    }

    fn as_struct(&self) -> Option<&Struct<'a>> {
        self.try_as_struct_ref().map(Box::as_ref)
    }

    pub(super) fn to_json(&self, unknown: UnknownTags) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) if value.is_finite() => (*value).into(),
            // JSON has no such numbers, and Kafka quotes them.
            Self::Float(value) => value.to_string().replace("inf", "Infinity").into(),
            Self::Uuid(bytes) => URL_SAFE_NO_PAD.encode(bytes).into(),
            Self::Str(text) => text.as_ref().into(),
            Self::Bytes(bytes) => STANDARD.encode(bytes).into(),
            Self::Array(items) => items.iter().map(|item| item.to_json(unknown)).collect(),
            Self::Struct(data) => data.to_json(unknown),
        }
    }
}
