//! zstd, which allows no seeking. The blocks that are read are kept in a file that has no name.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;
use zstd::stream::read::Decoder;

use super::Stream;
use crate::storage::interface::Bytes;
use crate::util::text::size;

const BLOCK: u64 = 64 << 10;
/// After this many passes from the start, a pass keeps all that it meets. So a command that reads
/// everything, in another order than the archive's, does not start over for each file.
const PASSES_THAT_SKIP: u32 = 3;
/// The room that is left for others.
const SPARE_ROOM: u64 = 64 << 20;

/// Where unpacked bytes may be kept.
#[derive(Clone)]
pub struct Spooling {
    pub folder: PathBuf,
    /// Nothing is then spooled.
    pub is_inside_source: bool,
    /// Called whenever a file is about to be spooled.
    pub announce: Arc<dyn Fn() + Send + Sync>,
}

pub(in crate::storage) struct Zstd {
    packed: Bytes,
    spooling: Spooling,
    spool: Mutex<Option<Spool>>,
}

struct Spool {
    /// Each block lies at its own position, with holes for zeros and for the blocks not kept.
    file: File,
    kept: HashSet<u64>,
    decoder: Decoder<'static, Cursor<Bytes>>,
    /// The number of the block that the decoder gives next.
    next: u64,
    passes: u32,
    /// The stream's size once that is known, and why it ends early, if it does.
    end: Option<(u64, Option<String>)>,
}

impl Zstd {
    pub fn new(packed: Bytes, spooling: Spooling) -> Self {
        Self {
            packed,
            spooling,
            spool: Mutex::new(None),
        }
    }

    /// As [`super::find_end`], without spooling anything.
    pub fn find_end(&self, limit: u64) -> (u64, io::Result<()>) {
        let mut rest = match self.decoder() {
            Ok(decoder) => decoder.take(limit),
            Err(why) => return (0, Err(why)),
        };
        let copied = io::copy(&mut rest, &mut io::sink());
        (limit - rest.limit(), copied.map(drop))
    }

    fn decoder(&self) -> io::Result<Decoder<'static, Cursor<Bytes>>> {
        Decoder::with_buffer(Cursor::new(self.packed.clone()))
    }

    fn start(&self) -> io::Result<Spool> {
        if self.spooling.is_inside_source {
            return Err(self.cannot_spool("it lies inside the source"));
        }
        let file =
            tempfile::tempfile_in(&self.spooling.folder).map_err(|why| self.cannot_spool(why))?;
        Ok(Spool {
            file,
            kept: HashSet::new(),
            decoder: self.decoder()?,
            next: 0,
            passes: 1,
            end: None,
        })
    }

    fn cannot_spool(&self, why: impl std::fmt::Display) -> io::Error {
        let folder = self.spooling.folder.display();
        io::Error::other(format!(
            "cannot spool in {folder}: {why}; name another place with --spool-dir"
        ))
    }

    fn check_room(&self, needed: u64) -> io::Result<()> {
        let disk =
            rustix::fs::statvfs(&self.spooling.folder).map_err(|why| self.cannot_spool(why))?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        match free >= needed + SPARE_ROOM || disk.f_blocks == 0 {
            true => Ok(()),
            false => Err(self.cannot_spool(format!(
                "it has {} free, and needs {}",
                size(free),
                size(needed + SPARE_ROOM)
            ))),
        }
    }

    fn keep(&self, spool: &mut Spool, wanted: u64) -> io::Result<()> {
        let is_past_end = |spool: &Spool| {
            spool
                .end
                .as_ref()
                .is_some_and(|&(end, _)| wanted * BLOCK >= end)
        };
        if spool.kept.contains(&wanted) || is_past_end(spool) {
            return Ok(());
        }
        if wanted < spool.next {
            (spool.decoder, spool.next) = (self.decoder()?, 0);
            spool.passes += 1;
        }
        let mut block = Vec::with_capacity(BLOCK as usize);
        while spool.next <= wanted && !is_past_end(spool) {
            let number = spool.next;
            block.clear();
            let failure = spool
                .decoder
                .by_ref()
                .take(BLOCK)
                .read_to_end(&mut block)
                .err();
            spool.next += 1;
            if failure.is_some() || (block.len() as u64) < BLOCK {
                let why =
                    failure.map(|why| format!("the zstd data is cut short, damaged, or packed with `--long` above 27: {why}"));
                spool
                    .end
                    .get_or_insert((number * BLOCK + block.len() as u64, why));
            }
            if number == wanted
                || (spool.passes > PASSES_THAT_SKIP && self.check_room(BLOCK).is_ok())
            {
                if block.iter().any(|&byte| byte != 0) && !spool.kept.contains(&number) {
                    let written = spool.file.write_all_at(&block, number * BLOCK);
                    written.map_err(|why| self.cannot_spool(why))?;
                }
                spool.kept.insert(number);
            }
        }
        Ok(())
    }
}

impl Stream for Zstd {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut spool = self.spool.lock();
        let spool = match &mut *spool {
            Some(spool) => spool,
            none => none.insert(self.start()?),
        };
        let mut end = position.saturating_add(buffer.len() as u64);
        for block in position / BLOCK..end.div_ceil(BLOCK) {
            self.keep(spool, block)?;
        }
        match &spool.end {
            Some((size, Some(why))) if position >= *size => {
                return Err(io::Error::other(why.clone()));
            }
            Some((size, _)) => end = end.min(*size).max(position),
            None => {}
        }
        let buffer = &mut buffer[..(end - position) as usize];
        let in_file = spool.file.metadata()?.len().clamp(position, end) - position;
        let (stored, last_hole) = buffer.split_at_mut(in_file as usize);
        spool.file.read_exact_at(stored, position)?;
        last_hole.fill(0);
        Ok(buffer.len())
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        self.check_room(size)?;
        (self.spooling.announce)();
        Ok(())
    }

    fn packed_position(&self) -> Option<u64> {
        Some(self.spool.lock().as_ref()?.decoder.get_ref().position())
    }

    fn forget(&self) {
        *self.spool.lock() = None;
    }
}
