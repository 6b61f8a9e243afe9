//! How each plug-in names a partition's folder and a segment's objects.

use std::ffi::OsStr;
use std::path::Path;

use crate::source::names::FolderName;
use crate::storage::aiven::Manifest;
use crate::storage::{Entry, EntryKind};

/// A topic id or a segment id, in base64.
const ID_LENGTH: usize = 22;
/// In which Pinterest's uploader records the last segment that it has copied.
pub(super) const WATERMARK: &str = "offset.wm";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Kafka's `LocalTieredStorage`: `TOPIC-PARTITION-TOPICID/N-SEGMENTID.log`.
    Local,
    /// `TOPIC-TOPICID/PARTITION/N-SEGMENTID.log`.
    Aiven,
    /// `TOPIC-PARTITION/N.log`.
    Pinterest,
}

/// Such as `00000000000000006366-SLtJ_gm7Tw2lNXJifbMAfQ.timeindex`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectName<'a> {
    pub base_offset: i64,
    /// Empty in Pinterest's layout.
    pub segment_id: &'a str,
    pub extension: &'a str,
}

impl<'a> ObjectName<'a> {
    pub fn parse(name: &'a OsStr) -> Option<Self> {
        const EXTENSIONS: [&str; 8] = [
            "log",
            "index",
            "timeindex",
            "txnindex",
            "snapshot",
            "leader_epoch_checkpoint",
            "indexes",
            Manifest::EXTENSION,
        ];
        let (stem, extension) = name.to_str()?.split_once('.')?;
        let (digits, segment_id) = split_id(stem).unwrap_or((stem, ""));
        let is_named =
            digits.len() == 20 && digits.starts_with('0') && EXTENSIONS.contains(&extension);
        Some(Self {
            base_offset: digits.parse().ok().filter(|_| is_named)?,
            segment_id,
            extension,
        })
    }
}

impl Layout {
    /// The layout of a folder with these entries, if it is a tier's.
    pub fn of(folder: &Path, entries: &[Entry]) -> Option<Self> {
        let files = entries
            .iter()
            .filter(|entry| entry.kind != EntryKind::Folder);
        let objects = files.filter_map(|entry| ObjectName::parse(&entry.name));
        let mut with_ids = objects
            .filter(|name| !name.segment_id.is_empty())
            .peekable();
        if with_ids.peek().is_none() {
            return entries
                .iter()
                .any(|entry| entry.name == WATERMARK)
                .then_some(Self::Pinterest);
        }
        let is_aivens =
            |name: ObjectName<'_>| ["indexes", Manifest::EXTENSION].contains(&name.extension);
        match with_ids.any(is_aivens) || Self::Aiven.name_of(folder).is_some() {
            true => Some(Self::Aiven),
            false => Some(Self::Local),
        }
    }

    /// The partition and the topic id that a folder's path gives.
    pub(super) fn name_of(self, folder: &Path) -> Option<(FolderName, Option<String>)> {
        let last = folder.file_name()?.to_str()?;
        let (name, id) = match self {
            Self::Local => split_id(last).map(|(name, id)| (name.to_owned(), Some(id)))?,
            Self::Aiven => {
                let (topic, id) = split_id(folder.parent()?.file_name()?.to_str()?)?;
                (format!("{topic}-{}", last.parse::<u32>().ok()?), Some(id))
            }
            Self::Pinterest => (last.to_owned(), None),
        };
        Some((FolderName::parse(&name)?, id.map(str::to_owned)))
    }
}

/// Splits `NAME-ID` by length, since an id may have dashes too.
fn split_id(text: &str) -> Option<(&str, &str)> {
    let (name, id) = text.split_at_checked(text.len().checked_sub(ID_LENGTH)?)?;
    let is_id = id
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    Some((name.strip_suffix('-').filter(|_| is_id)?, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_with_dashes_is_not_taken_for_a_partition() {
        let parse = |layout: Layout, path| {
            let (folder, id) = layout.name_of(Path::new(path))?;
            Some((folder.name.topic, folder.name.partition, id?))
        };
        let expected = Some(("a-1".to_owned(), 7, "6AWq8M87Tkm7t6nr5n-0-1".to_owned()));
        assert_eq!(
            parse(Layout::Local, "x/a-1-7-6AWq8M87Tkm7t6nr5n-0-1"),
            expected
        );
        assert_eq!(
            parse(Layout::Aiven, "x/a-1-6AWq8M87Tkm7t6nr5n-0-1/7"),
            expected
        );
        assert_eq!(parse(Layout::Local, "x/a-1-7"), None);
    }
}
