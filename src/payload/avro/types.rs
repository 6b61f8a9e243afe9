//! Avro's types, reduced to what decoding needs.

use serde_json::Value;

/// Nanoseconds in each unit of time.
const DAY: i64 = 86_400_000_000_000;
const MILLI: i64 = 1_000_000;
const MICRO: i64 = 1_000;
const NANO: i64 = 1;

#[derive(Debug)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes(Binary),
    /// With its size.
    Fixed(u64, Binary),
    /// A count of units of so many nanoseconds.
    Time(TimeKind, i64),
    Enum(Vec<String>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record {
        full_name: String,
        fields: Vec<(String, Type)>,
    },
    /// The index of a named type.
    Named(usize),
}

/// What the content of a `bytes` or `fixed` stands for.
#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Plain,
    Decimal { scale: i64 },
    BigDecimal,
    Uuid,
    Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum TimeKind {
    Date,
    TimeOfDay,
    Instant,
    Local,
}

impl Type {
    /// The primitive type called `name`, with the logical type that `schema` gives it. A logical
    /// type that is unknown or does not fit is ignored, as the specification asks.
    pub fn primitive(name: &str, schema: &Value) -> Option<Self> {
        let logical_type = schema["logicalType"].as_str().unwrap_or_default();
        Some(match (name, logical_type) {
            ("null", _) => Self::Null,
            ("boolean", _) => Self::Boolean,
            ("int", "date") => Self::Time(TimeKind::Date, DAY),
            ("int", "time-millis") => Self::Time(TimeKind::TimeOfDay, MILLI),
            ("int", _) => Self::Int,
            ("long", "time-micros") => Self::Time(TimeKind::TimeOfDay, MICRO),
            ("long", "timestamp-millis") => Self::Time(TimeKind::Instant, MILLI),
            ("long", "timestamp-micros") => Self::Time(TimeKind::Instant, MICRO),
            ("long", "timestamp-nanos") => Self::Time(TimeKind::Instant, NANO),
            ("long", "local-timestamp-millis") => Self::Time(TimeKind::Local, MILLI),
            ("long", "local-timestamp-micros") => Self::Time(TimeKind::Local, MICRO),
            ("long", "local-timestamp-nanos") => Self::Time(TimeKind::Local, NANO),
            ("long", _) => Self::Long,
            ("float", _) => Self::Float,
            ("double", _) => Self::Double,
            ("string", _) => Self::String,
            ("bytes", "decimal") => Self::Bytes(decimal(schema).unwrap_or(Binary::Plain)),
            ("bytes", "big-decimal") => Self::Bytes(Binary::BigDecimal),
            ("bytes", "uuid") => Self::Bytes(Binary::Uuid),
            ("bytes", _) => Self::Bytes(Binary::Plain),
            _ => return None,
        })
    }

    /// `None` if `schema` has no size.
    pub fn fixed(schema: &Value) -> Option<Self> {
        let size = schema["size"].as_u64()?;
        let meaning = match (schema["logicalType"].as_str(), size) {
            (Some("decimal"), _) => decimal(schema).unwrap_or(Binary::Plain),
            (Some("uuid"), 16) => Binary::Uuid,
            (Some("duration"), 12) => Binary::Duration,
            _ => Binary::Plain,
        };
        Some(Self::Fixed(size, meaning))
    }
}

fn decimal(schema: &Value) -> Option<Binary> {
    let precision = schema["precision"].as_i64().filter(|&digits| digits > 0)?;
    let scale = schema.get("scale").map_or(Some(0), Value::as_i64)?;
    (0..=precision)
        .contains(&scale)
        .then_some(Binary::Decimal { scale })
}
