//! The server's log of what clients did or met.

use std::collections::HashSet;

use parking_lot::Mutex;

/// Bounds memory. Past it, old lines may be told again.
const MOST_REMEMBERED: usize = 4096;

/// Tells each line once, since a client that is refused tries again many times a second.
pub struct Notices {
    listener: fn(&str),
    told: Mutex<HashSet<String>>,
}

impl Notices {
    pub fn new(listener: fn(&str)) -> Self {
        let told = Mutex::default();
        Self { listener, told }
    }

    pub(super) fn warn(&self, line: String) {
        let mut told = self.told.lock();
        if told.len() >= MOST_REMEMBERED {
            told.clear();
        }
        if told.insert(line.clone()) {
            drop(told);
            (self.listener)(&line);
        }
    }
}
