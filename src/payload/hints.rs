//! What a record offers for finding the schema of its key or value.

/// One of a record's two payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordPart {
    Key,
    #[default]
    Value,
}

impl RecordPart {
    /// The headers for [`SchemaHints`], in the order of its fields. Apicurio has two kinds of id.
    fn headers(self) -> [&'static [u8]; 4] {
        match self {
            Self::Key => [
                b"__key_schema_id",
                b"apicurio.key.globalId",
                b"apicurio.key.contentId",
                b"apicurio.protobuf.type.key",
            ],
            Self::Value => [
                b"__value_schema_id",
                b"apicurio.value.globalId",
                b"apicurio.value.contentId",
                b"apicurio.protobuf.type",
            ],
        }
    }

    fn subject_suffix(self) -> &'static str {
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
    /// Confluent's framing, where a producer keeps it out of the payload.
    pub header: Option<&'a [u8]>,
    pub apicurio_id: Option<&'a [u8]>,
    /// The name of the Protobuf message.
    pub apicurio_message: Option<&'a [u8]>,
    /// How many records share its batch, and so the memory for their JSON.
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub batch_records: usize,
}

impl<'a> SchemaHints<'a> {
    /// Takes what one of the record's headers says, if it is about the schema.
    #[inline]
    pub fn read_header(&mut self, name: &[u8], value: Option<&'a [u8]>) {
        match self.part.headers().iter().position(|known| *known == name) {
            Some(0) => self.header = value,
            Some(1 | 2) => self.apicurio_id = value,
            Some(_) => self.apicurio_message = value,
            None => {}
        }
    }

    /// The subject under which a producer registers this payload's schema by default.
    pub(super) fn subject(&self) -> String {
        [self.topic, self.part.subject_suffix()].concat()
    }
}
