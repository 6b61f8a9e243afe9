//! What a record offers for finding the schema of its key or value.

/// One of a record's two payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordPart {
    Key,
    #[default]
    Value,
}

impl RecordPart {
    /// The header that holds the framing, where a producer keeps it out of the payload.
    pub fn schema_header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }

    pub(super) fn subject_suffix(self) -> &'static str {
        match self {
            Self::Key => "-key",
            Self::Value => "-value",
        }
    }
}

/// What a record says about its payload's schema, apart from the payload itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaHints<'a> {
    pub topic: &'a str,
    pub part: RecordPart,
    /// The value of the record's [`RecordPart::schema_header`].
    pub header: Option<&'a [u8]>,
    /// How many records share its batch, and so the memory for their JSON.
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub batch_records: usize,
}
