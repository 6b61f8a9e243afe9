//! Goes through a segment batch by batch, and past damage.

use std::ops::Range;

use super::order::{self, Jump};
use super::resync::{LARGE_BATCH, Resync};
use super::{Bounds, Decoder, Fault, Header, Records};

/// The size of every COMMIT and ABORT batch.
const MARKER_SIZE: usize = 78;
/// Far more than any codec achieves, since each record has an offset of its own.
const MOST_RECORDS_A_BYTE: i64 = 16;

/// A point between two steps. Two walks from equal places take equal steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub position: usize,
    /// The lowest offset that can come next.
    pub next_offset: i64,
}

impl Place {
    pub fn start(bounds: &Bounds) -> Self {
        Self {
            position: 0,
            next_offset: bounds.base_offset,
        }
    }

    pub fn after(position: usize, header: &Header) -> Self {
        Self {
            position: position + header.size,
            next_offset: header.next_offset(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    /// A batch with a good CRC and a believable offset.
    Batch(Header),
    Skipped(Skipped),
}

/// Everything between two good batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub bytes: Range<usize>,
    /// What is wrong where it starts.
    pub fault: Fault,
    /// The offsets that it may have held. Empty where it cannot have held any that were complete.
    pub lost: Range<i64>,
    /// False where it is plainly one data batch, so that no transaction can have ended in it.
    pub may_hold_marker: bool,
}

impl Skipped {
    /// A batch whose CRC is good but whose records cannot be had.
    pub fn batch(position: usize, header: &Header, fault: Fault) -> Self {
        Self {
            bytes: position..position + header.size,
            fault,
            lost: header.base_offset..header.next_offset(),
            may_hold_marker: header.is_control(),
        }
    }
}

pub struct Walk<'a> {
    data: &'a [u8],
    bounds: Bounds,
    place: Place,
    resync: Resync<'a>,
    decoder: &'a mut Decoder,
    /// Holds the current batch, so that the bytes served are the bytes checked even if a broker
    /// truncates the file between the two.
    copy: Option<&'a mut Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub fn new(data: &'a [u8], bounds: Bounds, decoder: &'a mut Decoder) -> Self {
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
        Ok(unwrapped(header, batch, self.decoder))
    }

    /// The header at `position` if there seems to be one, whatever its CRC.
    pub fn peek(&mut self, position: usize) -> Option<Header> {
        let header = self.resync.header_at(position)?;
        let batch = &self.data[position..position + header.size];
        Some(unwrapped(header, batch, self.decoder))
    }

    /// The bytes of the batch that the last step gave, and its records if asked for.
    #[inline]
    pub fn open(&mut self, header: &Header, decode: bool) -> Result<(&[u8], Records<'_>), Fault> {
        let end = self.place.position;
        let batch = match &self.copy {
            Some(copy) => &copy[..header.size],
            None => &self.data[end - header.size..end],
        };
        match decode {
            true => Ok((batch, self.decoder.decode(header, batch)?)),
            false => Ok((batch, Records::default())),
        }
    }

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

    /// The same, but it stays put where it would have to search. From a wrong guess no real batch
    /// fits, and a search would read all the rest of the file.
    #[inline]
    pub fn step_without_search(&mut self) -> Option<Step> {
        let Place {
            position,
            next_offset,
        } = self.place;
        if !self.resync.goes_on(position, next_offset) {
            self.resync.two_headers_at(position)?;
        }
        let header = self.accept(position, next_offset).ok()?;
        self.place = Place::after(position, &header);
        Some(Step::Batch(header))
    }

    /// The batch at `position`, if it can be served. After damage, `likely_from` is the lowest
    /// offset that the damaged bytes leave free.
    #[inline]
    fn accept(&mut self, position: usize, likely_from: i64) -> Result<Header, Refusal> {
        let mut header = self.sound_batch(position).map_err(Refusal::Broken)?;
        let end = position + header.size;
        if header.is_wrapper() && header.count == 0 {
            match self.decoder.decode(&header, &self.data[position..end]) {
                Ok(_) | Err(Fault::OverLimit(_)) => {
                    header.base_offset = self.place.next_offset.min(header.last_offset);
                }
                Err(fault) => return Err(Refusal::Sound { header, end, fault }),
            }
        }
        let jump = if !self.bounds.admit(&header, self.place.next_offset) {
            Jump::Refused
        } else if header.base_offset == likely_from {
            Jump::Believed
        } else {
            self.judge(position, &header, likely_from)
        };
        let end = match jump {
            Jump::Believed => return Ok(header),
            Jump::Refused => end,
            Jump::RefusedWithSuccessor => end + self.peek(end).map_or(0, |next| next.size),
        };
        let follows_on = header.base_offset == self.place.next_offset;
        let fault = match self
            .bounds
            .limit
            .filter(|&limit| follows_on && limit < header.next_offset())
        {
            Some(limit) => Fault::Overlap(limit),
            None => Fault::Offset(header.base_offset),
        };
        Err(Refusal::Sound { header, end, fault })
    }

    #[cold]
    fn judge(&mut self, position: usize, header: &Header, likely_from: i64) -> Jump {
        let next_offset = self.place.next_offset;
        let mut at = position + header.size;
        let adjacent = self.peek(at);
        if header.base_offset < likely_from {
            // Right only if the damage was inserted and took no offsets.
            let confirmed = adjacent.map_or(self.bounds.end_with(header), |next| {
                next.base_offset == header.next_offset()
            });
            return if confirmed {
                Jump::Believed
            } else {
                Jump::Refused
            };
        }
        if adjacent.is_none() && at < self.data.len() {
            at = self.resync.search(at, next_offset);
        }
        let Some(successor) = adjacent.or_else(|| self.peek(at)) else {
            let (bounds, after_batch) = (self.bounds, position == self.place.position);
            return bounds.judge_last(header, next_offset, || {
                after_batch && self.is_gapless_before(position)
            });
        };
        let third = || {
            let third = self
                .peek(at + successor.size)
                .map(|third| third.base_offset);
            third.or(self.bounds.limit)
        };
        match order::judge(header, next_offset, likely_from, &successor, third) {
            Jump::RefusedWithSuccessor if adjacent.is_none() => Jump::Refused,
            jump => jump,
        }
    }

    fn is_gapless_before(&mut self, end: usize) -> bool {
        let mut place = Place::start(&self.bounds);
        while place.position < end {
            match self.peek(place.position) {
                Some(header)
                    if header.base_offset == place.next_offset && !header.shows_compaction() =>
                {
                    place = Place::after(place.position, &header);
                }
                _ => return false,
            }
        }
        true
    }

    /// Moves to the next batch that can be served.
    #[cold]
    fn skip(&mut self, refusal: Refusal) -> Skipped {
        let start = self.place;
        let claimed = match &refusal {
            Refusal::Sound { header, .. } => Some(*header),
            Refusal::Broken(_) => self.resync.claim(start.position, start.next_offset),
        };
        // Either field may be the damaged one, or both.
        let held =
            claimed.map(|header| (header.span().min(header.count.into()), header.size as i64));
        let held = held.filter(|&(held, size)| held <= size * MOST_RECORDS_A_BYTE);
        let held = held.map_or(1, |(held, _)| held.max(1));
        let likely_from = start.next_offset.saturating_add(held);

        let (mut position, fault) = self.pass(start.position, refusal);
        let good = loop {
            if position >= self.data.len() {
                break None;
            }
            match self.accept(position, likely_from) {
                Ok(header) => break Some(header.base_offset),
                Err(refusal) => position = self.pass(position, refusal).0,
            }
        };
        let unfinished = matches!(fault, Fault::ZeroTail | Fault::Torn);
        let least = if unfinished {
            start.next_offset
        } else {
            likely_from
        };
        let reached = self.bounds.reached.unwrap_or(least).max(least);
        let next_offset = good.or(self.bounds.limit).unwrap_or(reached);
        self.place = Place {
            position,
            next_offset: next_offset.max(start.next_offset),
        };
        let size = position - start.position;
        let is_data = |header: Header| header.size == size && !header.is_control();
        Skipped {
            may_hold_marker: size == MARKER_SIZE || !claimed.is_some_and(is_data),
            bytes: start.position..position,
            fault,
            lost: start.next_offset..self.place.next_offset,
        }
    }

    fn pass(&mut self, position: usize, refusal: Refusal) -> (usize, Fault) {
        match refusal {
            Refusal::Broken(fault) => self.resync.skip(position, self.place.next_offset, fault),
            Refusal::Sound { end, fault, .. } => (end, fault),
        }
    }
}

enum Refusal {
    Broken(Fault),
    /// The CRC is good, so the length is right and the next batch starts at `end`.
    Sound {
        header: Header,
        end: usize,
        fault: Fault,
    },
}

/// Completes a legacy wrapper's header from its messages. One that does not decode gets a count
/// of 0, and fails when it is opened.
#[inline]
fn unwrapped(header: Header, batch: &[u8], decoder: &mut Decoder) -> Header {
    if !header.is_wrapper() {
        return header;
    }
    let Ok(records) = decoder.decode(&header, batch) else {
        return Header { count: 0, ..header };
    };
    let offsets = || records.iter().map(|record| record.offset);
    let newest = records.iter().map(|record| record.timestamp).max();
    Header {
        base_offset: offsets().next().unwrap_or(header.base_offset),
        last_offset: offsets().next_back().unwrap_or(header.last_offset),
        max_timestamp: newest.unwrap_or(-1),
        count: records.len() as i32,
        ..header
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
        (
            [first, Batch::of(1..2).encode(), Batch::of(2..3).encode()].concat(),
            second,
        )
    }

    #[test]
    fn a_lone_header_is_no_guess() {
        let (data, second) = segment_around(Batch::of(900..901).encode());
        let mut decoder = Decoder::new(LARGE_BATCH);
        let guess = Walk::new(&data, Bounds::default(), &mut decoder).guess(1..data.len());
        assert_eq!(
            guess.map(|(at, header)| (at, header.base_offset)),
            Some((second, 1))
        );
    }

    #[test]
    fn a_wrong_guess_ends_with_the_value_that_misled_it() {
        let inner = [900, 901, 950].map(|offset| Batch::of(offset..offset + 1).encode());
        let (data, second) = segment_around(inner.concat());
        let mut decoder = Decoder::new(LARGE_BATCH);
        let mut walk = Walk::new(&data, Bounds::default(), &mut decoder);
        let (position, header) = walk.guess(1..data.len()).unwrap();
        walk.resume(Place::after(position, &header));
        while walk.step_without_search().is_some() {}
        assert_eq!(walk.place().next_offset, 902);
        assert!(walk.place().position < second);
    }
}
