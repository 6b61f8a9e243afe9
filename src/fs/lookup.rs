//! From a folder and a name to a node.

use super::attr::Attr;
use super::error::{Errno, Result};
use super::names::{VIEWS, fixed_names, parse_number, record_name};
use super::node::{Node, Role, Subject};
use super::tree::Tree;
use crate::log::TopicPartition;
use crate::query::catalog::{self, LogName, View};

use crate::util::text;

impl Tree {
    pub(super) fn lookup(&self, folder: &Node, name: &[u8]) -> Result<Attr> {
        // `child` does not check that a record exists, because `attr` reads the record anyway.
        self.attr(&self.child(folder, name)?)
    }

    fn child(&self, folder: &Node, name: &[u8]) -> Result<Node> {
        let text = || str::from_utf8(name).map_err(|_| Errno::ENOENT);
        let number = || parse_number(name).ok_or(Errno::ENOENT);
        match (&folder.owner.subject, folder.role) {
            (Subject::Root | Subject::Log(LogName::Partition(_)), Role::Itself)
                if name == VIEWS.as_bytes() =>
            {
                Ok(folder.with(Role::Views, 0))
            }
            (Subject::Log(_), Role::Itself) => {
                let (role, offset) = record_name(name).ok_or(Errno::ENOENT)?;
                Ok(folder.with(role, offset))
            }
            (Subject::Root, Role::Itself) => self.subfolder(folder, Subject::Topic(text()?.into())),
            (Subject::Topic(topic), _) => {
                let partition = number()?.try_into().map_err(|_| Errno::ENOENT)?;
                let name = TopicPartition::new(topic, partition);
                self.subfolder(folder, Subject::Log(LogName::Partition(name)))
            }
            (_, Role::Leftovers) => self.subfolder(folder, Subject::LeftoverFolder(text()?.into())),
            (Subject::LeftoverFolder(name), _) => {
                let (folder_name, file) = (name.clone(), text()?.to_owned());
                let name = LogName::Leftover {
                    folder: folder_name,
                    file,
                };
                self.subfolder(folder, Subject::Log(name))
            }
            (_, Role::Views | Role::Segment) => {
                let fixed = fixed_names(folder).iter().find(|f| f.0.as_bytes() == name);
                self.fixed_child(folder, fixed.ok_or(Errno::ENOENT)?.1)
            }
            (_, Role::NextFolder) => {
                let start = number()?;
                self.link(folder, Role::NextLink, |view| {
                    match self.catalog.records.get(view, start) {
                        // `next` would skip most of a long loss, as only its start is listed.
                        Err(catalog::Error::Lost) => Ok(Some(start)),
                        _ => self.catalog.offsets.next(view, start),
                    }
                })
            }
            (_, Role::TimeFolder) => {
                let time = text::parse_time(text()?).map_err(|_| Errno::ENOENT)?;
                self.link(folder, Role::TimeLink, |view| view.offset_for_time(time))
            }
            (_, Role::KeysFolder) => self.link(folder, Role::KeyLink, |view| {
                let index = self.recent_key_index(&folder.owner, view)?;
                index.find(name, view, &self.catalog.records).map(Some)
            }),
            (_, Role::SegmentsFolder) => {
                let base = number()?;
                self.with_view(&folder.owner, |view| Ok(view.segment(base).map(drop)?))?;
                Ok(folder.with(Role::Segment, base))
            }
            _ => Err(Errno::EINVAL),
        }
    }

    /// The node for one of [`fixed_names`].
    pub(super) fn fixed_child(&self, folder: &Node, role: Role) -> Result<Node> {
        match role {
            Role::First => self.link(folder, role, |view| self.catalog.offsets.next(view, 0)),
            Role::Last => self.link(folder, role, |view| self.catalog.offsets.last(view)),
            _ => Ok(folder.with(role, folder.offset)),
        }
    }

    fn link<E: Into<Errno>>(
        &self,
        folder: &Node,
        role: Role,
        target: impl Fn(&View) -> catalog::Result<Option<i64>, E>,
    ) -> Result<Node> {
        let target = self.with_view(&folder.owner, |view| target(view).map_err(E::into))?;
        Ok(folder.with(role, target.ok_or(Errno::ENOENT)?))
    }

    /// Only a subject that exists gets a number, so that guessed names cannot fill the table.
    fn subfolder(&self, parent: &Node, subject: Subject) -> Result<Node> {
        let listing = self.catalog.listing();
        let exists = match &subject {
            Subject::Root => true,
            Subject::Topic(topic) => !listing.source.topic(topic).is_empty(),
            Subject::Log(LogName::Partition(p)) => {
                listing.source.partition(&p.topic, p.partition).is_some()
            }
            Subject::LeftoverFolder(folder) => !listing.leftovers(folder).is_empty(),
            Subject::Log(LogName::Leftover { folder, file }) => listing
                .leftovers(folder)
                .iter()
                .any(|l| l.segment.file_name() == *file),
        };
        match exists {
            true => self.inodes.folder(subject, self.inodes.number_of(parent)?),
            false => Err(Errno::ENOENT),
        }
    }
}
