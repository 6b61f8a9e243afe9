//! What `stat` and `readlink` give.

use std::time::SystemTime;

use fuser::FileType;

use super::content::Content;
use super::error::{Errno, Result};
use super::node::{Node, Role};
use super::tree::Tree;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attr {
    pub inode: u64,
    pub file_type: FileType,
    pub size: u64,
    pub modified: SystemTime,
    /// Whether `rm` works in this folder.
    pub is_writable: bool,
}

impl Tree {
    pub(super) fn attr(&self, node: &Node) -> Result<Attr> {
        match node.role.file_type() {
            FileType::Directory => self.describe(node, 0, None),
            FileType::Symlink => self.describe(node, self.read_link(node)?.len() as u64, None),
            _ => self.attr_of_open(node, &self.content(node)?),
        }
    }

    pub(super) fn attr_of_open(&self, node: &Node, file: &Content) -> Result<Attr> {
        self.describe(node, file.size(), file.modified())
    }

    fn describe(&self, node: &Node, size: u64, modified: Option<SystemTime>) -> Result<Attr> {
        Ok(Attr {
            inode: self.inodes.number_of(node)?,
            file_type: node.role.file_type(),
            size,
            modified: modified.unwrap_or(self.mounted_at),
            is_writable: self.lists_ends(node),
        })
    }

    pub(super) fn read_link(&self, node: &Node) -> Result<String> {
        match node.role {
            Role::First | Role::Last => Ok(format!("../{}", node.offset)),
            Role::NextLink | Role::TimeLink | Role::KeyLink => Ok(format!("../../{}", node.offset)),
            _ => Err(Errno::EINVAL),
        }
    }
}
