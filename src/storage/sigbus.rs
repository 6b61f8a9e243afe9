//! Survives SIGBUS, which the kernel sends when a mapped page is past the file's end or unreadable.
//!
//! The handler puts a page of zeros over the fault and flags the map. Zeros fail every CRC, so the
//! reader takes them for damage, and the flag tells it the real cause.
//!
//! In a paged map a fault only means that a chunk is not unpacked yet. The handler then sends the
//! address to the pager, and waits.

#![expect(unsafe_code, reason = "handling a signal")]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::{io, mem};

use parking_lot::Mutex;

/// Well above what the caches hold and the threads use at once.
const MAX_MAPS: usize = 16 * 1024;

/// A table of atomics, because a signal handler can take no lock.
static REGIONS: [Region; MAX_MAPS] = [const { Region::unused() }; MAX_MAPS];
static SLOTS: Mutex<Slots> = Mutex::new(Slots {
    free: Vec::new(),
    used: 0,
});
/// The address of each page that was replaced by zeros, as far as there is room: 256 MiB of them.
static FAULTS: [AtomicUsize; 1 << 16] = [const { AtomicUsize::new(0) }; 1 << 16];
static FAULT_COUNT: AtomicUsize = AtomicUsize::new(0);
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The pipe to the pager.
static PAGER: AtomicI32 = AtomicI32::new(-1);
/// Counts the chunks that have been put in place. Readers wait for it to change.
static CHUNKS_PAGED: AtomicU32 = AtomicU32::new(0);

struct Region {
    start: AtomicUsize,
    /// 0 while the slot is unused.
    end: AtomicUsize,
    faulted: AtomicBool,
    is_paged: AtomicBool,
}

impl Region {
    const fn unused() -> Self {
        Self {
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            faulted: AtomicBool::new(false),
            is_paged: AtomicBool::new(false),
        }
    }

    fn holds(&self, address: usize) -> bool {
        // The end is read twice, so that the two bounds cannot come from different maps.
        let end = self.end.load(SeqCst);
        (self.start.load(SeqCst)..end).contains(&address) && self.end.load(SeqCst) == end
    }
}

struct Slots {
    free: Vec<usize>,
    used: usize,
}

/// Protects one map for as long as it lives.
#[derive(Debug)]
pub(super) struct Guard {
    slot: usize,
    /// The faults before this one were in other maps, perhaps at the same addresses.
    first_fault: usize,
}

impl Guard {
    pub fn new(map: &[u8]) -> io::Result<Self> {
        Self::register(map, false)
    }

    /// For a map whose faults go to the pager.
    pub fn paged(map: &[u8]) -> io::Result<Self> {
        Self::register(map, true)
    }

    fn register(map: &[u8], is_paged: bool) -> io::Result<Self> {
        PREVIOUS_ACTION.get_or_init(install);
        let mut slots = SLOTS.lock();
        let slot = match slots.free.pop() {
            Some(slot) => slot,
            None if slots.used == MAX_MAPS => {
                return Err(io::Error::other("too many files are mapped at once"));
            }
            None => {
                slots.used += 1;
                slots.used - 1
            }
        };
        let (region, addresses) = (&REGIONS[slot], map.as_ptr_range());
        region.faulted.store(false, SeqCst);
        region.is_paged.store(is_paged, SeqCst);
        region.start.store(addresses.start as usize, SeqCst);
        region.end.store(addresses.end as usize, SeqCst);
        let first_fault = FAULT_COUNT.load(SeqCst);
        Ok(Self { slot, first_fault })
    }

    pub fn has_faulted(&self) -> bool {
        REGIONS[self.slot].faulted.load(SeqCst)
    }

    /// The positions that now show zeros. `None` if there were too many faults to record.
    pub fn faulted_parts(&self) -> Option<Vec<Range<usize>>> {
        if !self.has_faulted() {
            return Some(Vec::new());
        }
        let region = &REGIONS[self.slot];
        let (start, end) = (region.start.load(SeqCst), region.end.load(SeqCst));
        let faults = FAULTS.get(self.first_fault..FAULT_COUNT.load(SeqCst))?;
        let pages = faults.iter().map(|page| page.load(SeqCst));
        let mut pages = Vec::from_iter(pages.filter(|&page| region.holds(page)));
        pages.sort_unstable();
        let page_size = PAGE_SIZE.load(SeqCst);
        let stretches = pages.chunk_by(|page, next| next - page <= page_size);
        let part =
            |pages: &[usize]| pages[0] - start..end.min(pages[pages.len() - 1] + page_size) - start;
        Some(stretches.map(part).collect())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        REGIONS[self.slot].end.store(0, SeqCst);
        SLOTS.lock().free.push(self.slot);
    }
}

/// `pipe` must stay open for good. It gets the address of each fault in a paged map.
pub(super) fn send_faults_to(pipe: c_int) {
    PAGER.store(pipe, SeqCst);
}

/// Lets every reader that waits for a chunk try again.
pub(super) fn wake_readers() {
    CHUNKS_PAGED.fetch_add(1, SeqCst);
    // SAFETY: the address is that of a static.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            CHUNKS_PAGED.as_ptr(),
            libc::FUTEX_WAKE,
            i32::MAX,
        )
    };
}

/// Returns once some chunk has arrived. If it was another, the instruction faults again. The chunk
/// may have come between the fault and this call, so the wait has an end.
fn await_chunk(address: usize) {
    let (seen, request) = (CHUNKS_PAGED.load(SeqCst), address.to_ne_bytes());
    let patience = libc::timespec {
        tv_sec: 0,
        tv_nsec: 20_000_000,
    };
    // SAFETY: `write` and `futex` are bare system calls on live locals and a static, and `errno` is
    // left as the interrupted code had it.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(PAGER.load(SeqCst), request.as_ptr().cast(), request.len());
        libc::syscall(
            libc::SYS_futex,
            CHUNKS_PAGED.as_ptr(),
            libc::FUTEX_WAIT,
            seen,
            &patience,
        );
        *libc::__errno_location() = errno;
    }
}

fn install() -> libc::sigaction {
    PAGE_SIZE.store(rustix::param::page_size(), SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, both pointers are to live locals, and the handler
    // has the signature that SA_SIGINFO calls for.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which holds an address unless a process sent it.
    let (address, is_sent) = unsafe { ((*info).si_addr() as usize, (*info).si_code <= 0) };
    if !is_sent && let Some(region) = REGIONS.iter().find(|region| region.holds(address)) {
        if region.is_paged.load(SeqCst) {
            return await_chunk(address);
        }
        region.faulted.store(true, SeqCst);
        let page_size = PAGE_SIZE.load(SeqCst);
        let page = (address & !(page_size - 1)) as *mut c_void;
        if let Some(fault) = FAULTS.get(FAULT_COUNT.fetch_add(1, SeqCst)) {
            fault.store(page as usize, SeqCst);
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page belongs to a map that the faulting thread has borrowed, so it replaces
        // nothing else and goes when that map does. `mmap` is a bare system call.
        if unsafe { libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) } == page {
            return;
        }
    }
    pass_on(signal, info, context, is_sent);
}

/// Gives a signal that is not ours what it would have got without us.
fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, is_sent: bool) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let previous = PREVIOUS_ACTION.get();
    let (handler, flags) = previous.map_or((libc::SIG_DFL, 0), |it| (it.sa_sigaction, it.sa_flags));
    // SAFETY: `signal` and `raise` are async-signal-safe. The handler came from the kernel, and its
    // flags say which signature it has.
    unsafe {
        match handler {
            libc::SIG_IGN if is_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
                return;
            }
            _ if flags & libc::SA_SIGINFO == 0 => mem::transmute::<usize, Plain>(handler)(signal),
            _ => mem::transmute::<usize, WithInfo>(handler)(signal, info, context),
        }
    }
    // Rust's own handler restores the default, and counts on the fault to come again.
    if is_sent {
        install();
    }
}
