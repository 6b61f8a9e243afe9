//! Paces the tries at something that a running broker may spoil.

use std::thread;
use std::time::{Duration, Instant};

/// Most tries are spoilt by one rename, so the first few follow at once, however long each takes.
const AT_ONCE: u32 = 4;
/// Long enough to outlast a cleaner that swaps small segments back to back.
const DEADLINE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_MS: u64 = 64;

/// One item for each try. It sleeps between them, so the caller must hold no lock.
pub(super) fn tries() -> impl Iterator<Item = ()> {
    let mut deadline = None;
    (0..).map_while(move |number: u32| {
        let Some(doublings) = number.checked_sub(AT_ONCE) else {
            return Some(());
        };
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + DEADLINE);
        let pause = 2u64.saturating_pow(doublings).min(LONGEST_PAUSE_MS);
        (Instant::now() < deadline).then(|| thread::sleep(Duration::from_millis(pause)))
    })
}
