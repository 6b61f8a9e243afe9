//! The one pass over every byte, on all cores. It leaves a short list of places that matter.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::segment::{Header, MAGIC_AT, V2_CHECKSUMMED_AT};
use crate::storage::Bytes;
use crate::util::pool::with_pool;

pub(super) const BLOCK: usize = 4096;
/// What a worker takes at a time.
const WINDOW: usize = 512 * BLOCK;

/// A million records a second would take centuries to get here.
const HIGHEST_OFFSET: i64 = 1 << 53;
/// Twice Kafka's default `message.max.bytes`.
const USUAL_BATCH: usize = 2 << 20;

/// How many bytes there are from `position` to the next block.
pub(super) fn to_edge(position: usize) -> usize {
    position.wrapping_neg() % BLOCK
}

/// What stands at some position.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// Its CRC is good.
    Batch(Header),
    /// Its CRC is not.
    Head(Header),
    /// The last byte before zeros that fill their block, as they do after a file.
    LastByte,
    /// A block that starts as Kafka's checkpoint files do.
    Checkpoint,
}

/// How many more bytes may go through a CRC that fails, which keeps the work linear.
pub(super) struct Budget(AtomicUsize);

impl Budget {
    pub fn for_file(size: usize) -> Self {
        Self(size.saturating_mul(2).saturating_add(1 << 30).into())
    }

    pub fn allows(&self, bytes: usize) -> bool {
        bytes <= self.0.load(Relaxed)
    }

    pub fn spend(&self, bytes: usize) {
        self.0
            .update(Relaxed, Relaxed, |left| left.saturating_sub(bytes));
    }
}

pub(super) struct Sieve<'a> {
    bytes: &'a Bytes,
    /// One for batches of a usual size, so that noise which claims to be huge cannot use it up.
    budgets: [Budget; 2],
}

impl<'a> Sieve<'a> {
    pub fn new(bytes: &'a Bytes) -> Self {
        let budgets = [(); 2].map(|()| Budget::for_file(bytes.len()));
        Self { bytes, budgets }
    }

    /// Lends `take` the signs in the order of their positions. Some may lie within a batch.
    pub fn signs<T>(
        &self,
        progress: &dyn Fn(u64),
        take: impl FnOnce(&mut dyn Iterator<Item = (usize, Sign)>) -> T,
    ) -> T {
        let size = self.bytes.len();
        let starts = (0..size).step_by(WINDOW);
        let mut windows = starts.map(|start| start..size.min(start + WINDOW));
        with_pool(
            || |window: Range<usize>, _: &mut dyn FnMut(_) -> bool| self.sift(window),
            |mut pool| {
                let sifted = std::iter::from_fn(|| {
                    while !pool.is_full()
                        && let Some(window) = windows.next()
                    {
                        progress(window.len() as u64);
                        pool.submit(window);
                    }
                    pool.take_oldest()
                });
                take(&mut sifted.flatten().flatten())
            },
        )
    }

    fn sift(&self, window: Range<usize>) -> Vec<(usize, Sign)> {
        self.bytes.prefault(window.clone());
        let (mut signs, mut position) = (Vec::new(), window.start);
        while position < window.end {
            position = self.rest_of_block(position, &mut signs);
        }
        self.bytes.release(window);
        signs
    }

    /// Returns where to go on: after the first batch that starts here, or in the next block.
    fn rest_of_block(&self, from: usize, signs: &mut Vec<(usize, Sign)>) -> usize {
        let bytes: &[u8] = self.bytes;
        let end = bytes.len().min(from + BLOCK - from % BLOCK);
        let block = &bytes[from..end];
        if to_edge(from) == 0 && matches!(block, [b'0', b'\n', b'1'..=b'9', ..]) {
            signs.push((from, Sign::Checkpoint));
        }
        let mut next = from;
        while let Some(position) = first_candidate(bytes, next..end) {
            next = position + 1;
            let Some(header) = self.header_at(position) else {
                continue;
            };
            if self.has_good_crc(position, &header) {
                signs.push((position, Sign::Batch(header)));
                return position + header.size;
            }
            // Mostly zeros can look like a header.
            if header.count > 0 && header.max_timestamp != 0 {
                signs.push((position, Sign::Head(header)));
            }
        }
        if block.ends_with(&[0]) && *block != [0; BLOCK][..block.len()] {
            let last = block.iter().rposition(|&byte| byte != 0);
            signs.extend(last.map(|it| (from + it, Sign::LastByte)));
        }
        end
    }

    pub fn header_at(&self, position: usize) -> Option<Header> {
        let rest = self.bytes.get(position..)?;
        let header = Header::parse_as(2, rest).filter(|_| rest[MAGIC_AT] == 2)?;
        let is_possible = header.has_sane_fields()
            && header.size >= header.least_size()
            && header.length() > 0
            && (0..HIGHEST_OFFSET).contains(&header.base_offset)
            && header.leader_epoch >= -1
            && header.producer_id >= -1
            && header.producer_epoch >= -1
            && header.base_sequence >= -1;
        is_possible.then_some(header)
    }

    pub fn has_good_crc(&self, position: usize, header: &Header) -> bool {
        let budget = &self.budgets[usize::from(header.size > USUAL_BATCH)];
        let batch = self.bytes.get(position..position + header.size);
        let batch = batch.filter(|it| it.len() <= BLOCK || budget.allows(it.len()));
        let is_good = batch.is_some_and(|batch| header.check_crc(batch).is_ok());
        if !is_good {
            budget.spend(batch.map_or(0, <[u8]>::len));
        }
        is_good
    }
}

/// The first of `starts` at which a batch's magic byte would be 2, and the high bytes of its base
/// offset and of its attributes 0. In noise that is one position in sixteen million.
fn first_candidate(bytes: &[u8], starts: Range<usize>) -> Option<usize> {
    let start = dispatch!(Level::new(), simd => skip_misfits(simd, bytes, &starts));
    (start..starts.end).find(|&at| {
        let fields = [0, MAGIC_AT, V2_CHECKSUMMED_AT].map(|field| bytes.get(at + field));
        matches!(fields, [Some(0), Some(2), Some(0)])
    })
}

/// Passes over the steps of 64 starts that hold no candidate.
#[inline(always)]
fn skip_misfits<S: Simd>(simd: S, bytes: &[u8], starts: &Range<usize>) -> usize {
    const STEP: usize = 64;
    let mut start = starts.start;
    while start < starts.end
        && let Some(ahead) = bytes[start..].first_chunk::<{ STEP + V2_CHECKSUMMED_AT }>()
    {
        let offsets = u8x64::from_slice(simd, &ahead[..STEP]);
        let magics = u8x64::from_slice(simd, &ahead[MAGIC_AT..][..STEP]);
        let attributes = u8x64::from_slice(simd, &ahead[V2_CHECKSUMMED_AT..]);
        if (offsets | (magics ^ 2) | attributes).simd_eq(0).any_true() {
            break;
        }
        start += STEP;
    }
    start
}
