//! gzip and raw deflate. Reading leaves checkpoints behind, from which a later read goes on.

use std::io;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};
use parking_lot::Mutex;

use super::{Stream, cut_short};
use crate::storage::interface::Bytes;

/// The unpacked bytes between two checkpoints at first. It doubles whenever there are too many.
const FIRST_SPACING: u64 = 1 << 20;
const STEP: usize = 256 << 10;
/// How many readers at once can go on where they stopped.
const MOST_PAUSED: usize = 8;

pub(in crate::storage) struct Deflate {
    packed: Bytes,
    is_gzip: bool,
    /// A checkpoint takes 43 KiB.
    most_checkpoints: usize,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// In ascending order.
    checkpoints: Vec<Inflater>,
    thinnings: u32,
    paused: Vec<Inflater>,
}

/// A place in the stream, with all that is needed to go on from there.
#[derive(Clone, Default)]
struct Inflater {
    /// `None` before a deflate stream, of which a gzip file may have several.
    state: Option<Box<InflateState>>,
    input: usize,
    output: u64,
    crc: crc32fast::Hasher,
}

impl Deflate {
    pub fn gzip(packed: Bytes, most_checkpoints: usize) -> Self {
        Self {
            packed,
            is_gzip: true,
            most_checkpoints,
            index: Mutex::default(),
        }
    }

    pub fn raw(packed: Bytes, most_checkpoints: usize) -> Self {
        Self {
            is_gzip: false,
            ..Self::gzip(packed, most_checkpoints)
        }
    }

    fn nearest_before(&self, position: u64) -> Inflater {
        let Index {
            checkpoints,
            paused,
            ..
        } = &mut *self.index.lock();
        let checkpoint =
            checkpoints[..checkpoints.partition_point(|it| it.output <= position)].last();
        let usable = checkpoint.map_or(0, |it| it.output)..=position;
        let candidates = (0..paused.len()).filter(|&slot| usable.contains(&paused[slot].output));
        match candidates.max_by_key(|&slot| paused[slot].output) {
            Some(slot) => paused.remove(slot),
            None => checkpoint.cloned().unwrap_or_default(),
        }
    }

    fn pause(&self, inflater: Inflater) {
        let paused = &mut self.index.lock().paused;
        if paused.len() == MOST_PAUSED {
            paused.remove(0);
        }
        paused.push(inflater);
    }

    fn leave_checkpoint(&self, inflater: &Inflater) {
        let mut index = self.index.lock();
        let last = index.checkpoints.last().map_or(0, |last| last.output);
        if inflater.output < last + (FIRST_SPACING << index.thinnings) {
            return;
        }
        index.checkpoints.push(inflater.clone());
        if index.checkpoints.len() > self.most_checkpoints {
            let mut keeps = [true, false].into_iter().cycle();
            index.checkpoints.retain(|_| keeps.next() == Some(true));
            index.thinnings += 1;
        }
    }

    /// Unpacks at least one byte into `out`, or none at the end.
    fn step(&self, at: &mut Inflater, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut rest = &self.packed[at.input..];
            let Some(state) = &mut at.state else {
                // Tapes and some tools pad a file with zeros.
                if at.input > 0 && (!self.is_gzip || rest.first().is_none_or(|&byte| byte == 0)) {
                    return Ok(0);
                }
                if self.is_gzip
                    && flate2::bufread::GzDecoder::new(&mut rest)
                        .header()
                        .is_none()
                {
                    return Err(damaged(at.input, "a gzip header is wrong"));
                }
                at.input = self.packed.len() - rest.len();
                at.state = Some(InflateState::new_boxed(DataFormat::Raw));
                continue;
            };
            let result = inflate(state, rest, out, MZFlush::None);
            let written = result.bytes_written;
            at.input += result.bytes_consumed;
            at.output += written as u64;
            at.crc.update(&out[..written]);
            match result.status {
                // The stream says the same again at the next step.
                _ if written > 0 => return Ok(written),
                Ok(MZStatus::StreamEnd) => self.end_stream(at)?,
                Ok(_) if result.bytes_consumed > 0 => {}
                Ok(_) | Err(MZError::Buf) => return Err(cut_short()),
                Err(_) => return Err(damaged(at.input, "the deflate data is damaged")),
            }
        }
    }

    fn end_stream(&self, at: &mut Inflater) -> io::Result<()> {
        if self.is_gzip {
            let trailer: &[u8; 8] = self.packed[at.input..]
                .first_chunk()
                .ok_or_else(cut_short)?;
            if trailer[..4] != at.crc.clone().finalize().to_le_bytes() {
                return Err(damaged(
                    at.input,
                    "gzip's CRC does not match, so some bytes before it are wrong",
                ));
            }
            at.input += trailer.len();
        }
        (at.state, at.crc) = Default::default();
        Ok(())
    }
}

fn damaged(position: usize, why: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("byte {position}: {why}"),
    )
}

impl Stream for Deflate {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut at = self.nearest_before(position);
        let mut passed = vec![0; (position - at.output).min(STEP as u64) as usize];
        let (mut filled, mut outcome) = (0, Ok(1));
        while filled < buffer.len() && matches!(outcome, Ok(1..)) {
            outcome = match position.saturating_sub(at.output) {
                0 => {
                    let end = buffer.len().min(filled + STEP);
                    self.step(&mut at, &mut buffer[filled..end])
                        .inspect(|count| filled += count)
                }
                before => self.step(&mut at, &mut passed[..before.min(STEP as u64) as usize]),
            };
            self.leave_checkpoint(&at);
        }
        self.pause(at);
        outcome.or_else(|error| if filled > 0 { Ok(0) } else { Err(error) })?;
        Ok(filled)
    }

    fn packed_position(&self) -> Option<u64> {
        self.index.lock().paused.last().map(|at| at.input as u64)
    }

    fn forget(&self) {
        *self.index.lock() = Index::default();
    }
}
