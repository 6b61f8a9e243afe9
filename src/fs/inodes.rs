//! What an inode number stands for.
//!
//! ```text
//! | window: 27 bits | role: 5 bits | low half of the offset: 32 bits |  plus 1
//! ```
//!
//! A window is an owner and the high half of an offset. So the table has an entry for each topic
//! and partition that was visited and none for a record, and the kernel's `forget` has nothing
//! to free. A link is numbered by the offset that it leads to, whatever name it was found by.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use hashbrown::HashMap;
use parking_lot::RwLock;
use strum::VariantArray;

use super::error::{Errno, Result};
use super::node::{Node, Owner, Role, Subject};
use crate::query::catalog::LogHandle;

const OFFSET_BITS: u32 = 32;
const ROLE_BITS: u32 = 5;
const WINDOWS: usize = 1 << (u64::BITS - ROLE_BITS - OFFSET_BITS);

pub struct Inodes(RwLock<WindowTable>);

#[derive(Default)]
struct WindowTable {
    /// An owner's id is the place of its window on the offsets below 2^32.
    windows: Vec<(Arc<Owner>, i64)>,
    owners: HashMap<Subject, u64>,
    /// The window for each owner's id and high half other than 0.
    high_windows: HashMap<(u64, i64), u64>,
}

impl Inodes {
    /// The number that FUSE gives the root.
    pub const ROOT: u64 = 1;

    pub fn new() -> Self {
        let inodes = Self(RwLock::default());
        let root = inodes.folder(Subject::Root, Self::ROOT);
        root.expect("an empty table has room");
        inodes
    }

    /// The folder that shows `subject`, inside the one numbered `parent`.
    pub fn folder(&self, subject: Subject, parent: u64) -> Result<Node> {
        let table = &mut *self.0.write();
        let id = match table.owners.get(&subject) {
            Some(&id) => id,
            None => {
                let id = table.next_window()?;
                table.owners.insert(subject.clone(), id);
                let log = match &subject {
                    Subject::Log(name) => Some(LogHandle::new(name.clone())),
                    _ => None,
                };
                let owner = Owner {
                    id,
                    subject,
                    parent,
                    log,
                    keys_listed_from: AtomicU64::default(),
                    keys_built_from: AtomicU64::default(),
                };
                table.windows.push((Arc::new(owner), 0));
                id
            }
        };
        Ok(Node {
            owner: Arc::clone(&table.windows[id as usize].0),
            role: Role::Itself,
            offset: 0,
        })
    }

    pub fn number(&self, owner: &Arc<Owner>, role: Role, offset: i64) -> Result<u64> {
        let window = match offset >> OFFSET_BITS {
            0 => owner.id,
            high => self.high_window(owner, high)?,
        };
        let code = role as u64;
        let low = u64::from(offset as u32);
        Ok(((window << ROLE_BITS | code) << OFFSET_BITS | low) + Self::ROOT)
    }

    pub fn number_of(&self, node: &Node) -> Result<u64> {
        self.number(&node.owner, node.role, node.offset)
    }

    pub fn node(&self, inode: u64) -> Result<Node> {
        let bits = inode.wrapping_sub(Self::ROOT);
        let upper = (bits >> OFFSET_BITS) as usize;
        let table = self.0.read();
        let window = table.windows.get(upper >> ROLE_BITS);
        let role = Role::VARIANTS.get(upper % (1 << ROLE_BITS));
        let ((owner, high), &role) = window.zip(role).ok_or(Errno::ENOENT)?;
        Ok(Node {
            owner: Arc::clone(owner),
            role,
            offset: high << OFFSET_BITS | i64::from(bits as u32),
        })
    }

    pub fn owner(&self, id: u64) -> Result<Arc<Owner>> {
        let table = self.0.read();
        let (owner, _) = table.windows.get(id as usize).ok_or(Errno::ENOENT)?;
        Ok(Arc::clone(owner))
    }

    fn high_window(&self, owner: &Arc<Owner>, high: i64) -> Result<u64> {
        let key = (owner.id, high);
        if let Some(&window) = self.0.read().high_windows.get(&key) {
            return Ok(window);
        }
        let table = &mut *self.0.write();
        let next = table.next_window()?;
        let window = *table.high_windows.entry(key).or_insert(next);
        if window == next {
            table.windows.push((Arc::clone(owner), high));
        }
        Ok(window)
    }

    #[cfg(test)]
    pub fn table_size(&self) -> usize {
        self.0.read().windows.len()
    }
}

impl WindowTable {
    fn next_window(&self) -> Result<u64> {
        match self.windows.len() {
            WINDOWS.. => Err(Errno::EOVERFLOW),
            next => Ok(next as u64),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn numbers_are_distinct_and_lead_back_to_their_nodes() {
        let (inodes, mut seen) = (Inodes::new(), HashSet::from([0, Inodes::ROOT]));
        for topic in 0..10_000 {
            let subject = Subject::Topic(topic.to_string());
            let owner = inodes.folder(subject, Inodes::ROOT).unwrap().owner;
            let role = Role::VARIANTS[topic % Role::VARIANTS.len()];
            for offset in [0, (1 << 32) - 1, 1 << 32, 1 << 62, (1 << 62) + 1, i64::MAX] {
                let number = inodes.number(&owner, role, offset).unwrap();
                assert!(seen.insert(number));
                let node = inodes.node(number).unwrap();
                let found = (node.owner.id, node.role, node.offset);
                assert_eq!(found, (owner.id, role, offset));
            }
        }
        assert_eq!(inodes.table_size(), 1 + 4 * 10_000);
    }
}
