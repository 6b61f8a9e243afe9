//! The mounted tree. [`Tree`] answers by inode number and can be tested unmounted; `fuse` is the
//! small adapter that puts it before the kernel.

mod cache;
mod catalog;
mod content;
mod error;
mod fuse;
mod journal;
mod keys;
mod lineage;
mod lines;
mod list;
mod lookup;
mod names;
mod node;
mod opened;
mod records;
#[cfg(test)]
mod tests;
mod tree;
mod view;

pub use fuse::mount;
pub use tree::Tree;

use crate::log::Isolation;
use crate::query::decode::DecodeOptions;

/// Whether the tree follows a running broker is part of the source's `ReadOptions`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub isolation: Isolation,
    /// A partition lists its first and last record and those opened since, and `rm` works.
    pub list_ends: bool,
    pub decoding: DecodeOptions,
}
