//! Tells the requests that can be answered from memory from those that may wait for the source.

use fuser::FileType;

use super::list::resume_at;
use super::names::record_name;
use super::node::{Node, Role, Subject};
use super::tree::Tree;

/// What a request wants of a node.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    StatOrRead,
    Lookup(&'a [u8]),
    /// The entries after a cookie.
    List(u64),
}

impl Tree {
    /// Whether the answer may take a read of the source, or a wait for one.
    pub(super) fn may_be_slow(&self, node: &Node, operation: Operation<'_>) -> bool {
        let view = || self.catalog.view_if_ready(node.owner.log.as_ref()?);
        let is_uncached =
            |offset| view().is_none_or(|view| !self.catalog.records.is_cached(&view, offset));
        match (&node.owner.subject, node.role, operation) {
            (_, Role::Value | Role::Key, _) => is_uncached(node.offset),
            (_, role, Operation::StatOrRead) => role.file_type() == FileType::RegularFile,
            (Subject::Root | Subject::Topic(_), Role::Itself, _) => self.catalog.follows,
            (Subject::LeftoverFolder(_), ..) => true,
            (_, Role::Itself, Operation::Lookup(name)) => record_name(name)
                .is_some_and(|(role, offset)| role == Role::Json || is_uncached(offset)),
            (_, Role::Itself, Operation::List(cookie)) if !self.lists_ends(node) => {
                let start = resume_at(cookie);
                is_uncached(start)
                    || view().is_none_or(|view| !self.catalog.offsets.is_cached(&view, start))
            }
            _ => true,
        }
    }
}
