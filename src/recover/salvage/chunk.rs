//! What a worker reads of the source in one go.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::audit::verify::Scanned;
use crate::log::{Event, FileKind, Gap, Output, Segment};
use crate::segment::{Fault, Header, Marker};

/// The scan's events, and the bytes of their batches one after another if those were asked for.
#[derive(Default)]
pub struct Chunk {
    pub(super) events: Vec<Scanned>,
    bytes: Vec<u8>,
}

/// A batch that belongs in the copy.
pub struct Intact<'a> {
    pub header: &'a Header,
    pub marker: Option<Marker>,
    /// Its segment's base offset and its position there, unless another replica gave it.
    pub origin: Option<(i64, usize)>,
    /// Empty if the chunk has no bytes.
    pub bytes: &'a mut [u8],
}

pub enum Item<'a> {
    Batch(Intact<'a>),
    Gap(&'a Gap),
}

impl Chunk {
    pub fn push(&mut self, event: Event<'_>, with_bytes: bool) {
        if let (Event::Batch(batch), true) = (&event, with_bytes) {
            self.bytes.extend_from_slice(batch.bytes);
        }
        self.events.push(event.into());
    }

    /// A batch that is too large to decode has a good CRC all the same, and so comes as a batch.
    pub fn try_for_each(
        &mut self,
        segment: Option<&Segment>,
        mut visit: impl FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        let origin = |position| segment.map(|it| (it.base_offset(), position));
        let mut rest = &mut self.bytes[..];
        for event in &self.events {
            match event {
                Scanned::Batch {
                    header,
                    marker,
                    position,
                    ..
                } => {
                    let bytes;
                    (bytes, rest) = rest.split_at_mut(header.size.min(rest.len()));
                    visit(Item::Batch(Intact {
                        header,
                        marker: *marker,
                        origin: origin(*position),
                        bytes,
                    }))?;
                }
                Scanned::Gap(gap) => match oversized(gap).zip(segment) {
                    Some((place, segment)) => {
                        let (header, mut bytes) = read_batch(segment, place, gap.offsets.start)?;
                        visit(Item::Batch(Intact {
                            header: &header,
                            marker: None,
                            origin: origin(place.start),
                            bytes: &mut bytes,
                        }))?;
                    }
                    None => visit(Item::Gap(gap))?,
                },
            }
        }
        Ok(())
    }
}

impl Output for Chunk {
    fn size(&self) -> usize {
        self.events.size() + self.bytes.len()
    }

    fn reset(&mut self) {
        self.events.clear();
        self.bytes.clear();
    }
}

fn oversized(gap: &Gap) -> Option<&Range<usize>> {
    let damage = gap.damage.as_deref()?;
    matches!(damage.fault, Fault::OverLimit(_)).then_some(&damage.bytes)
}

fn read_batch(
    segment: &Segment,
    place: &Range<usize>,
    base_offset: i64,
) -> Result<(Header, Vec<u8>)> {
    let file = segment.bytes(FileKind::Log)?;
    let batch = file.get(place.clone()).unwrap_or_default().to_vec();
    match Header::parse(&batch) {
        Ok(header) if header.size == batch.len() && header.check_crc(&batch).is_ok() => Ok((
            Header {
                base_offset,
                ..header
            },
            batch,
        )),
        _ => bail!("{} changed while it was read", segment.path().display()),
    }
}
