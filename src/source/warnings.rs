//! How the directory layer tells its caller what it went on without.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Passes on each warning as it arises, and remembers whether any meant missing records.
#[derive(Clone)]
pub struct Warnings {
    sink: Arc<dyn Fn(&str) + Send + Sync>,
    left_out: Arc<AtomicBool>,
}

impl Warnings {
    pub fn new(sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            sink: Arc::new(sink),
            left_out: Arc::default(),
        }
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        (self.sink)(message.as_ref());
    }

    /// Warns that records on disk are not in the view.
    pub fn left_out(&self, message: impl AsRef<str>) {
        self.left_out.store(true, Ordering::Relaxed);
        self.warn(message);
    }

    pub fn is_anything_left_out(&self) -> bool {
        self.left_out.load(Ordering::Relaxed)
    }
}
