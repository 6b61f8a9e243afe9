//! Goes through a segment batch by batch, and past damage.

mod accept;
mod skip;

use std::ops::Range;

use super::resync::{LARGE_BATCH, Resync};
use super::{BatchDecoder, Bounds, Fault, Header, Place, Records, Step};

/// Reads the batches of one segment in order, and reports the damage between them.
pub struct Walk<'a> {
    data: &'a [u8],
    bounds: Bounds,
    place: Place,
    resync: Resync<'a>,
    decoder: &'a mut BatchDecoder,
    /// Holds the current batch, so that the bytes served are the bytes checked even if a broker
    /// truncates the file between the two.
    copy: Option<&'a mut Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub fn new(data: &'a [u8], bounds: Bounds, decoder: &'a mut BatchDecoder) -> Self {
        Self {
            data,
            bounds,
            place: Place::start(&bounds),
            resync: Resync::new(data, bounds),
            decoder,
            copy: None,
        }
    }

    /// Checks and serves each batch from a copy in `buffer`.
    pub fn copying(mut self, buffer: &'a mut Vec<u8>) -> Self {
        self.copy = Some(buffer);
        self
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// The first batch that seems to start in `positions`, found without reading what is before.
    pub fn guess(&mut self, positions: Range<usize>) -> Option<(usize, Header)> {
        let position = self.resync.find(positions.start, positions.end, |at| {
            // Compressed bytes are full of lone headers, whose lengths fit in a large file.
            let (header, next) = self.resync.two_headers_at(at)?;
            let is_in_order = self.bounds.admit(&header, self.bounds.base_offset)
                && self.bounds.admit(&next, header.next_offset());
            is_in_order.then_some(at)
        })?;
        Some((position, self.peek(position)?))
    }

    /// Goes on from `place`.
    pub fn resume(&mut self, place: Place) {
        self.place = place;
    }

    /// The header of the batch at `position`, if its CRC is good.
    pub fn sound_batch(&mut self, position: usize) -> Result<Header, Fault> {
        let rest = self.data.get(position..).unwrap_or_default();
        let mut header = Header::parse(rest)?;
        let mut batch = &rest[..header.size];
        if header.size > LARGE_BATCH && !self.resync.is_worth_checking(position, &header) {
            return Err(Fault::Length(header.length()));
        }
        if let Some(copy) = self.copy.as_deref_mut() {
            if header.size > LARGE_BATCH {
                header.check_crc(batch)?;
            }
            copy.clear();
            copy.extend_from_slice(batch);
            header = Header::parse(copy)?;
            batch = &copy[..header.size];
        }
        header.check_crc(batch)?;
        Ok(self.decoder.complete_header(header, batch))
    }

    /// The header at `position` if there seems to be one, whatever its CRC.
    pub fn peek(&mut self, position: usize) -> Option<Header> {
        let header = self.resync.header_at(position)?;
        let batch = &self.data[position..position + header.size];
        Some(self.decoder.complete_header(header, batch))
    }

    /// The bytes of the batch that the last step gave, and its records if asked for.
    #[inline]
    pub fn open(&mut self, header: &Header, decode: bool) -> Result<(&[u8], Records<'_>), Fault> {
        let end = self.place.position;
        let batch = match &self.copy {
            Some(copy) => &copy[..header.size],
            None => &self.data[end - header.size..end],
        };
        let next = &self.data[end..];
        match decode {
            true => Ok((batch, self.decoder.decode_before(header, batch, next)?)),
            false => Ok((batch, Records::default())),
        }
    }

    /// The next batch or damaged stretch, or `None` at the end of the file.
    #[inline]
    pub fn step(&mut self) -> Option<Step> {
        let position = self.place.position;
        if position >= self.data.len() {
            return None;
        }
        Some(match self.accept(position, self.place.next_offset) {
            Ok(header) => {
                self.place = Place::after(position, &header);
                Step::Batch(header)
            }
            Err(refusal) => Step::Skipped(self.skip(refusal)),
        })
    }

    /// Like [`Self::step`], but gives `None` at damage. After a wrong [`Self::guess`] no real batch
    /// fits, and a search for one would read all the rest of the file.
    #[inline]
    pub fn step_without_search(&mut self) -> Option<Step> {
        let (position, next_offset) = (self.place.position, self.place.next_offset);
        if !self.resync.starts_with_offset(position, next_offset) {
            self.resync.two_headers_at(position)?;
        }
        let header = self.accept(position, next_offset).ok()?;
        self.place = Place::after(position, &header);
        Some(Step::Batch(header))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writer::{Batch, Message};

    /// Offsets 0 to 2, of which the first has `value`, and where the second starts.
    fn segment_around(value: Vec<u8>) -> (Vec<u8>, usize) {
        let first = Batch::new([Message::at(0).value(value)]).encode();
        let second = first.len();
        let batches = [first, Batch::of(1..2).encode(), Batch::of(2..3).encode()];
        (batches.concat(), second)
    }

    #[test]
    fn a_lone_header_is_no_guess() {
        let (data, second) = segment_around(Batch::of(900..901).encode());
        let mut decoder = BatchDecoder::new(LARGE_BATCH);
        let guess = Walk::new(&data, Bounds::default(), &mut decoder).guess(1..data.len());
        let (position, header) = guess.unwrap();
        assert_eq!((position, header.base_offset), (second, 1));
    }

    #[test]
    fn a_wrong_guess_ends_with_the_value_that_misled_it() {
        let inner = [900, 901, 950].map(|offset| Batch::of(offset..offset + 1).encode());
        let (data, second) = segment_around(inner.concat());
        let mut decoder = BatchDecoder::new(LARGE_BATCH);
        let mut walk = Walk::new(&data, Bounds::default(), &mut decoder);
        let (position, header) = walk.guess(1..data.len()).unwrap();
        walk.resume(Place::after(position, &header));
        while walk.step_without_search().is_some() {}
        assert_eq!(walk.place().next_offset, 902);
        assert!(walk.place().position < second);
    }
}
