//! A server's log. Its clients get only an error code, so each cause is told here, once.

use quick_cache::sync::Cache;
use twox_hash::XxHash3_128;

use crate::source::Warnings;

const REMEMBERED: usize = 4096;

/// Passes on to `warnings` what it has not said lately.
pub fn without_repeats(warnings: Warnings) -> Warnings {
    let said = Cache::new(REMEMBERED);
    Warnings::new(move |message| {
        let _ = said.get_or_insert_with(&XxHash3_128::oneshot(message.as_bytes()), || {
            warnings.warn(message);
            Ok::<(), ()>(())
        });
    })
}
