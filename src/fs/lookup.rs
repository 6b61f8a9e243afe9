//! From a folder and a name to a node.

use super::error::{Error, Result};
use super::names::{VIEWS, parse_number};
use super::node::{Node, Role, Subject};
use super::tree::{Attr, Tree};
use super::view::View;
use crate::source::TopicPartition;
use crate::util::text;

/// The names in a folder whose names never change.
pub fn fixed_names(folder: &Node) -> &'static [(&'static str, Role)] {
    match (&folder.owner.subject, folder.role) {
        (Subject::Root, Role::Views) => &[("README", Role::Readme), ("leftovers", Role::Leftovers)],
        (_, Role::Views) => &[
            ("partition.json", Role::Summary),
            ("first", Role::First),
            ("last", Role::Last),
            ("next", Role::NextFolder),
            ("time", Role::TimeFolder),
            ("keys", Role::KeysFolder),
            ("segments", Role::SegmentsFolder),
        ],
        (_, Role::Segment) => &[
            ("batches.jsonl", Role::BatchLines),
            ("records.jsonl", Role::RecordLines),
        ],
        _ => &[],
    }
}

impl Tree {
    pub(super) fn lookup(&self, folder: &Node, name: &[u8]) -> Result<Attr> {
        // A record's node needs no check here, as its attributes take the record.
        self.attr(&self.child(folder, name)?)
    }

    fn child(&self, folder: &Node, name: &[u8]) -> Result<Node> {
        let text = || str::from_utf8(name).map_err(|_| Error::NotFound);
        let number = || parse_number(name).ok_or(Error::NotFound);
        match (&folder.owner.subject, folder.role) {
            (Subject::Root | Subject::Partition(_), Role::Itself) if name == VIEWS.as_bytes() => {
                Ok(folder.with(Role::Views, 0))
            }
            (Subject::Partition(_) | Subject::LeftoverSegment { .. }, Role::Itself) => {
                let (role, offset) = record_name(name).ok_or(Error::NotFound)?;
                Ok(folder.with(role, offset))
            }
            (Subject::Root, Role::Itself) => self.subfolder(folder, Subject::Topic(text()?.into())),
            (Subject::Topic(topic), _) => {
                let partition = number()?.try_into().map_err(|_| Error::NotFound)?;
                let name = TopicPartition::new(topic, partition);
                self.subfolder(folder, Subject::Partition(name))
            }
            (_, Role::Leftovers) => self.subfolder(folder, Subject::LeftoverFolder(text()?.into())),
            (Subject::LeftoverFolder(name), _) => {
                let subject = Subject::LeftoverSegment {
                    folder: name.clone(),
                    file: text()?.to_owned(),
                };
                self.subfolder(folder, subject)
            }
            (_, Role::Views | Role::Segment) => {
                let fixed = fixed_names(folder).iter().find(|f| f.0.as_bytes() == name);
                self.fixed_child(folder, fixed.ok_or(Error::NotFound)?.1)
            }
            (_, Role::NextFolder) => {
                let start = number()?;
                self.link(folder, Role::NextLink, |view| {
                    match self.records.record(view, start) {
                        // Only the start of a long loss is listed.
                        Err(Error::Lost) => Ok(Some(start)),
                        _ => self.records.next(view, start),
                    }
                })
            }
            (_, Role::TimeFolder) => {
                let time = text::parse_time(text()?).map_err(|_| Error::NotFound)?;
                self.link(folder, Role::TimeLink, |view| offset_at(view, time))
            }
            (_, Role::KeysFolder) => self.link(folder, Role::KeyLink, |view| {
                let table = self.recent_key_table(&folder.owner, view)?;
                table.find(name, view, &self.records).map(Some)
            }),
            (_, Role::SegmentsFolder) => {
                let base = number()?;
                self.catalog
                    .with_view(&folder.owner, |view| view.segment(base).map(drop))?;
                Ok(folder.with(Role::Segment, base))
            }
            _ => Err(Error::WrongType),
        }
    }

    /// One of [`fixed_names`].
    pub(super) fn fixed_child(&self, folder: &Node, role: Role) -> Result<Node> {
        match role {
            Role::First => self.link(folder, role, |view| self.records.next(view, 0)),
            Role::Last => self.link(folder, role, |view| self.records.last(view)),
            _ => Ok(folder.with(role, folder.offset)),
        }
    }

    fn link(
        &self,
        folder: &Node,
        role: Role,
        target: impl Fn(&View) -> Result<Option<i64>>,
    ) -> Result<Node> {
        let target = self.catalog.with_view(&folder.owner, |view| target(view))?;
        Ok(folder.with(role, target.ok_or(Error::NotFound)?))
    }

    /// Only a subject that exists gets a number, so that guessed names cannot fill the table.
    fn subfolder(&self, parent: &Node, subject: Subject) -> Result<Node> {
        let snapshot = self.catalog.snapshot();
        let leftovers = |folder: &str| {
            let replica = snapshot.folders().get(folder);
            replica.map(|r| r.leftovers()).unwrap_or_default()
        };
        let exists = match &subject {
            Subject::Root => true,
            Subject::Topic(topic) => !snapshot.source.topic(topic).is_empty(),
            Subject::Partition(p) => snapshot.source.partition(&p.topic, p.partition).is_some(),
            Subject::LeftoverFolder(folder) => !leftovers(folder).is_empty(),
            Subject::LeftoverSegment { folder, file } => leftovers(folder)
                .iter()
                .any(|l| l.segment.file_name() == *file),
        };
        match exists {
            true => self.inodes.folder(subject, self.inodes.number_of(parent)?),
            false => Err(Error::NotFound),
        }
    }
}

/// Reads `42`, `42.key` or `42.json`.
pub fn record_name(name: &[u8]) -> Option<(Role, i64)> {
    let suffixes = [
        (".key", Role::Key),
        (".json", Role::Json),
        ("", Role::Value),
    ];
    suffixes.into_iter().find_map(|(suffix, role)| {
        let offset = parse_number(name.strip_suffix(suffix.as_bytes())?)?;
        Some((role, offset))
    })
}

/// Where damage may have held the answer, the link leads into the damage.
fn offset_at(view: &View, time: i64) -> Result<Option<i64>> {
    let hit = view.log.offset_for_time(time, view.isolation);
    view.check_current()?;
    hit.lost.iter().try_for_each(|damage| view.report(damage))?;
    let first_lost = hit
        .lost
        .iter()
        .find_map(|damage| view.clamp(&damage.lost).next());
    Ok(first_lost
        .or(hit.offset)
        .filter(|offset| view.offsets.contains(offset)))
}
