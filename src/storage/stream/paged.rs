//! Shows a range of a stream as one slice, and unpacks each chunk of it when it is first touched.
//!
//! The slice starts as a map of an empty file, so every access raises SIGBUS. The handler asks the
//! pager thread for the chunk, which is then moved into place. Old chunks become empty again, so
//! memory is bounded whatever the file's size.

#![expect(unsafe_code, reason = "replacing parts of a memory map")]

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::c_void;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::{Arc, OnceLock, Weak};
use std::{mem, thread};

use memmap2::{Mmap, MmapMut, MmapOptions};
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Stream, cut_short};
use crate::storage::interface::{Bytes, Content};
use crate::storage::sigbus::{self, Guard};

const CHUNK: usize = 1 << 20;
const MOST_RESIDENT: usize = 80 << 20;
/// Each chunk is a map of its own, and the kernel allows only so many.
const LEAST_COST: usize = 64 << 10;

/// By the address at which each starts.
static MAPS: Mutex<BTreeMap<usize, Weak<Paged>>> = Mutex::new(BTreeMap::new());
static RESIDENT: Mutex<Resident> = Mutex::new(Resident {
    oldest_first: VecDeque::new(),
    cost: 0,
});

struct Resident {
    /// A map, the number of one of its chunks, and that chunk's cost.
    oldest_first: VecDeque<(Weak<Paged>, usize, usize)>,
    cost: usize,
}

struct Paged {
    /// Declared before the map, so that it is dropped while the address range is still ours.
    _guard: Guard,
    map: Mmap,
    empty_file: &'static OwnedFd,
    stream: Arc<dyn Stream>,
    start: u64,
    zeros_from: Option<usize>,
    /// The chunks that are in place, or that a thread is unpacking.
    claimed: Mutex<HashSet<usize>>,
    /// Why the first chunk that failed could not be unpacked.
    fault: OnceLock<String>,
}

pub(super) fn map(
    stream: Arc<dyn Stream>,
    bytes: Range<u64>,
    zeros_from: Option<u64>,
) -> io::Result<Bytes> {
    static EMPTY_FILE: OnceLock<io::Result<OwnedFd>> = OnceLock::new();
    let empty_file = EMPTY_FILE.get_or_init(start_pager).as_ref();
    let empty_file = empty_file.map_err(|why| io::Error::other(why.to_string()))?;
    // SAFETY: nobody else has the file, and it stays empty. The guard has the pager put each chunk in
    // place before a read of it completes, and a chunk has the same bytes each time.
    let map = unsafe {
        MmapOptions::new()
            .len((bytes.end - bytes.start) as usize)
            .map(empty_file)
    }?;
    let paged = Arc::new(Paged {
        _guard: Guard::paged(&map)?,
        map,
        empty_file,
        stream,
        start: bytes.start,
        zeros_from: zeros_from.map(|position| position as usize),
        claimed: Mutex::default(),
        fault: OnceLock::new(),
    });
    MAPS.lock().insert(paged.address(), Arc::downgrade(&paged));
    Ok(Bytes::new(paged))
}

/// Returns the empty file that all maps share.
fn start_pager() -> io::Result<OwnedFd> {
    let (mut requests, writer) = io::pipe()?;
    thread::Builder::new().name("pager".into()).spawn(move || {
        let mut address = [0; size_of::<usize>()];
        while requests.read_exact(&mut address).is_ok() {
            // Unpacking may itself touch a paged map, as for a gzipped segment in an archive.
            let serve = move || serve(usize::from_ne_bytes(address));
            if thread::Builder::new().spawn(serve).is_err() {
                serve();
            }
        }
    })?;
    sigbus::send_faults_to(writer.into_raw_fd());
    Ok(memfd_create("unpacked", MemfdFlags::CLOEXEC)?)
}

fn serve(address: usize) {
    let paged = MAPS
        .lock()
        .range(..=address)
        .next_back()
        .and_then(|(_, paged)| paged.upgrade());
    if let Some(paged) = paged.filter(|paged| address - paged.address() < paged.map.len()) {
        paged.load((address - paged.address()) / CHUNK);
    }
}

impl Paged {
    fn address(&self) -> usize {
        self.map.as_ptr() as usize
    }

    /// A chunk's address and size.
    fn place(&self, chunk: usize) -> (*mut c_void, usize) {
        let start = chunk * CHUNK;
        (
            (self.address() + start) as *mut c_void,
            CHUNK.min(self.map.len() - start),
        )
    }

    /// Does nothing if the chunk is there, or if another thread is at it and will wake those who wait.
    fn load(self: &Arc<Self>, chunk: usize) {
        if !self.claimed.lock().insert(chunk) {
            return;
        }
        let (address, size) = self.place(chunk);
        let Ok(mut unpacked) = MmapMut::map_anon(size) else {
            out_of_memory();
        };
        let start = self.start + (chunk * CHUNK) as u64;
        let failure = match self.stream.read_at(start, &mut unpacked) {
            Ok(count) if count == size => None,
            // A stream gives the reason only when it has no byte to give.
            Ok(count) => {
                let next = self.stream.read_at(start + count as u64, &mut [0]);
                Some(next.err().unwrap_or_else(cut_short))
            }
            Err(why) => Some(why),
        };
        if let Some(why) = failure {
            self.fault.get_or_init(|| why.to_string());
        }
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: the target lies within our own map, which `self` keeps alive. The move is atomic, so
        // a reader gets either a fault or the whole chunk.
        if unsafe { libc::mremap(unpacked.as_mut_ptr().cast(), size, size, flags, address) }
            != address
        {
            out_of_memory();
        }
        // Its pages are now part of our map, and its address may be another's.
        mem::forget(unpacked);
        sigbus::wake_readers();
        self.make_room(chunk, size.max(LEAST_COST));
    }

    fn make_room(self: &Arc<Self>, chunk: usize, cost: usize) {
        let mut resident = RESIDENT.lock();
        resident
            .oldest_first
            .push_back((Arc::downgrade(self), chunk, cost));
        resident.cost += cost;
        while resident.cost > MOST_RESIDENT
            && let Some((paged, chunk, cost)) = resident.oldest_first.pop_front()
        {
            resident.cost -= cost;
            paged.upgrade().inspect(|paged| paged.evict(chunk));
        }
    }

    fn evict(&self, chunk: usize) {
        // Held throughout, so that a fault on the emptied chunk does not find it claimed.
        let mut claimed = self.claimed.lock();
        let ((address, size), file) = (self.place(chunk), self.empty_file.as_raw_fd());
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the range lies within our own map. A reader of it faults, and gets the same bytes.
        if unsafe { libc::mmap(address, size, libc::PROT_READ, flags, file, 0) } != address {
            out_of_memory();
        }
        claimed.remove(&chunk);
    }
}

/// A reader waits in a signal handler, and cannot be given an error.
fn out_of_memory() -> ! {
    eprintln!("error: there is no memory left to unpack into");
    std::process::exit(2)
}

impl Drop for Paged {
    fn drop(&mut self) {
        MAPS.lock().remove(&self.address());
    }
}

impl Content for Arc<Paged> {
    fn as_slice(&self) -> &[u8] {
        &self.map
    }

    fn has_faulted(&self) -> bool {
        self.fault_cause().is_some()
    }

    fn fault_cause(&self) -> Option<&str> {
        let in_stream = || (self.stream.has_faulted()).then_some("a chunk cannot be unpacked");
        self.fault.get().map(String::as_str).or_else(in_stream)
    }

    fn zeros_from(&self) -> Option<usize> {
        self.zeros_from
    }

    /// Unpacks on the reader's own thread, which spares it the signal.
    fn prefault(&self, bytes: Range<usize>) {
        const MOST_AHEAD: usize = 4;
        let end = bytes
            .end
            .min(self.zeros_from.unwrap_or(usize::MAX))
            .min(self.map.len());
        let chunks = bytes.start / CHUNK..end.div_ceil(CHUNK);
        chunks.take(MOST_AHEAD).for_each(|chunk| self.load(chunk));
    }
}
