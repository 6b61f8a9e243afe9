//! Checks a request's counts and lengths before `kafka-protocol` decodes it.
//!
//! That crate reserves memory for an array's count before it reads an item, so a few bytes could ask
//! for hundreds of gigabytes and abort the process. It also ignores the size of a tagged field that
//! it knows, and could then read on from another place than a check did. So it is given a copy, with
//! every item proved to be there, and without tagged fields, of which a consumer needs none.

use crate::util::Cursor;
use crate::util::varint::put_unsigned_varint;

/// An item may take one byte in a request, and hundreds in memory and in the answer.
const MOST_ITEMS: usize = 100_000;
/// Kafka's limit, which also lets a name be sent back in any version.
const LONGEST_STRING: usize = i16::MAX as usize;

/// A field, and the versions of the request that have it.
#[derive(Clone, Copy)]
pub struct Field {
    pub(super) kind: Kind,
    since: i16,
    until: i16,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Fixed(usize),
    String,
    Bytes,
    /// An array of numbers or of strings.
    Values(&'static Field),
    Structs(&'static [Field]),
}

pub const BOOL: Field = field(Kind::Fixed(1));
pub const I8: Field = field(Kind::Fixed(1));
pub const I16: Field = field(Kind::Fixed(2));
pub const I32: Field = field(Kind::Fixed(4));
pub const I64: Field = field(Kind::Fixed(8));
pub const UUID: Field = field(Kind::Fixed(16));
pub const STRING: Field = field(Kind::String);
pub const BYTES: Field = field(Kind::Bytes);
pub const I32S: Field = field(Kind::Values(&I32));
pub const STRINGS: Field = field(Kind::Values(&STRING));

pub const fn array(fields: &'static [Field]) -> Field {
    field(Kind::Structs(fields))
}

const fn field(kind: Kind) -> Field {
    Field {
        kind,
        since: 0,
        until: i16::MAX,
    }
}

impl Field {
    pub const fn since(self, since: i16) -> Self {
        Self { since, ..self }
    }

    /// Up to and including this version.
    pub const fn until(self, until: i16) -> Self {
        Self { until, ..self }
    }

    pub(super) fn is_in(&self, version: i16) -> bool {
        (self.since..=self.until).contains(&version)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misshapen {
    #[error("it ends inside a field")]
    CutShort,
    #[error("its arrays have more than {MOST_ITEMS} items")]
    TooManyItems,
    #[error("it has a string of more than {LONGEST_STRING} bytes")]
    LongString,
}

/// Copies the body of a request. `from` stands after the client id, where a header's tags begin.
pub fn checked_copy(
    from: Cursor<'_>,
    shape: &[Field],
    version: i16,
    is_flexible: bool,
) -> Result<Vec<u8>, Misshapen> {
    let mut copier = Copier {
        to: Vec::with_capacity(from.rest().len()),
        from,
        version,
        is_flexible,
        items_left: MOST_ITEMS,
    };
    copier.skip_tags()?;
    copier.fields(shape)?;
    Ok(copier.to)
}

struct Copier<'a> {
    from: Cursor<'a>,
    to: Vec<u8>,
    version: i16,
    /// Lengths are varints, and each struct ends with tagged fields.
    is_flexible: bool,
    items_left: usize,
}

impl Copier<'_> {
    fn fields(&mut self, fields: &[Field]) -> Result<(), Misshapen> {
        let version = self.version;
        let mut present = fields.iter().filter(|field| field.is_in(version));
        present.try_for_each(|field| self.value(field.kind))?;
        self.skip_tags()?;
        self.to.extend(self.is_flexible.then_some(0));
        Ok(())
    }

    fn value(&mut self, kind: Kind) -> Result<(), Misshapen> {
        match kind {
            Kind::Fixed(size) => self.copy(size),
            Kind::String => match self.length(size_of::<i16>())? {
                length @ ..=LONGEST_STRING => self.copy(length),
                _ => Err(Misshapen::LongString),
            },
            Kind::Bytes => self
                .length(size_of::<i32>())
                .and_then(|length| self.copy(length)),
            Kind::Values(item) => (0..self.count()?).try_for_each(|_| self.value(item.kind)),
            Kind::Structs(fields) => (0..self.count()?).try_for_each(|_| self.fields(fields)),
        }
    }

    fn count(&mut self) -> Result<usize, Misshapen> {
        let count = self.length(size_of::<i32>())?;
        self.items_left = self
            .items_left
            .checked_sub(count)
            .ok_or(Misshapen::TooManyItems)?;
        Ok(count)
    }

    /// Copies a length or a count, which takes `width` bytes unless it is a varint. Null gives 0.
    fn length(&mut self, width: usize) -> Result<usize, Misshapen> {
        if self.is_flexible {
            let plus_one = self.varint()?;
            put_unsigned_varint(&mut self.to, plus_one as u64);
            return Ok(plus_one.saturating_sub(1));
        }
        let mut at = self.from;
        self.copy(width)?;
        let length = if width == size_of::<i16>() {
            at.i16().map(i32::from)
        } else {
            at.i32()
        };
        Ok(length.unwrap_or(0).max(0) as usize)
    }

    fn skip_tags(&mut self) -> Result<(), Misshapen> {
        let count = if self.is_flexible { self.varint()? } else { 0 };
        for _ in 0..count {
            let (_tag, size) = (self.varint()?, self.varint()?);
            self.from.take(size).ok_or(Misshapen::CutShort)?;
        }
        Ok(())
    }

    fn varint(&mut self) -> Result<usize, Misshapen> {
        let number = self
            .from
            .unsigned_varlong()
            .and_then(|it| it.try_into().ok());
        number.ok_or(Misshapen::CutShort)
    }

    fn copy(&mut self, size: usize) -> Result<(), Misshapen> {
        self.to
            .extend(self.from.take(size).ok_or(Misshapen::CutShort)?);
        Ok(())
    }
}
