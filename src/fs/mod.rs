//! The mounted tree. [`Tree`] answers by inode number and can be tested unmounted; `fuse` is the
//! small adapter that puts it before the kernel. The records come from [`crate::query::catalog`].

mod attr;
mod content;
mod error;
mod fuse;
mod inodes;
mod jsonl;
mod keys;
mod latency;
mod list;
mod lookup;
mod names;
mod node;
mod opened;
#[cfg(test)]
mod tests;
mod tree;

pub use fuse::{Priming, mount};
pub use tree::{Options, Tree};
