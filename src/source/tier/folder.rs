//! One partition's folder in a tier: groups its objects into segments.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};

use super::names::{Layout, ObjectName, WATERMARK};
use super::uploads::{RemoteLogMetadata, Upload, leader_epochs};
use crate::log::{FileKind, Presence, RemoteSegment, Store, Tier, UploadState};
use crate::source::names::{FolderName, is_topic_name};
use crate::storage::aiven::{self, Manifest};
use crate::storage::{Entry, EntryKind, Location};

pub struct TierFolder {
    pub path: Location,
    pub name: FolderName,
    pub topic_id: Option<String>,
    layout: Layout,
    /// Set once the brokers' directories are known.
    pub metadata: Option<Arc<RemoteLogMetadata>>,
    tier: OnceLock<io::Result<Arc<Tier>>>,
}

impl TierFolder {
    /// `entries` are the folder's.
    pub fn new(path: &Location, layout: Layout, entries: &[Entry]) -> Self {
        let named = layout
            .name_of(path)
            .or_else(|| layout.name_of(&path.real()));
        let (mut name, topic_id) = named.unwrap_or_else(|| {
            let folder = path.file_name().unwrap_or_default();
            (FolderName::made_up(&folder.to_string_lossy()), None)
        });
        // Aiven's `key.prefix` runs into the topic's name unless it ends in a slash.
        let mut files = entries.iter().map(|entry| path.join(&entry.name));
        let manifest =
            files.find(|file| file.extension().is_some_and(|it| it == Manifest::EXTENSION));
        let segment = manifest.and_then(|file| Manifest::beside(&file).ok()?.segment);
        if let Some(topic) = segment
            .as_ref()
            .and_then(|it| it.topic())
            .filter(|it| is_topic_name(it))
        {
            name.name.topic = topic.to_owned();
        }
        Self {
            path: match layout {
                Layout::Aiven => aiven::unpacking(path),
                Layout::Local | Layout::Pinterest => path.clone(),
            },
            name,
            topic_id,
            layout,
            metadata: None,
            tier: OnceLock::new(),
        }
    }

    pub fn is_managed_by_kafka(&self) -> bool {
        self.layout != Layout::Pinterest
    }

    /// Listed on first use.
    pub fn tier(&self, store: &Arc<Store>) -> io::Result<&Arc<Tier>> {
        let tier = self.tier.get_or_init(|| self.list(store).map(Arc::new));
        tier.as_ref()
            .map_err(|why| io::Error::new(why.kind(), why.to_string()))
    }

    fn list(&self, store: &Arc<Store>) -> io::Result<Tier> {
        let (entries, mut others) = (self.path.list()?, Vec::new());
        let mut extensions: BTreeMap<(i64, &str), Vec<&str>> = BTreeMap::new();
        for entry in entries.iter().filter(|entry| entry.name != WATERMARK) {
            match ObjectName::parse(&entry.name).filter(|_| entry.kind != EntryKind::Folder) {
                Some(name) => extensions
                    .entry((name.base_offset, name.segment_id))
                    .or_default()
                    .push(name.extension),
                None => others.push(entry.clone()),
            }
        }
        if let Some(last_uploaded) = self.watermark() {
            extensions.entry((last_uploaded, "")).or_default();
        }
        let known = self.metadata.as_ref().zip(self.topic_id.as_ref());
        let uploads = known.and_then(|(metadata, id)| metadata.of(id, self.name.name.partition));
        for (id, upload) in uploads.iter().flat_map(|it| &it.by_segment_id) {
            extensions.entry((upload.offsets.start, id)).or_default();
        }
        let segments = extensions.iter().map(|(&(base_offset, id), extensions)| {
            let mut segment = self.by_names(base_offset, id, extensions);
            if self.layout == Layout::Aiven {
                take_manifest(&mut segment, extensions.contains(&"indexes"));
            }
            match uploads.and_then(|it| it.by_segment_id.get(id)) {
                Some(upload) => take_upload(&mut segment, upload),
                None if uploads.is_some_and(|it| it.is_whole) => {
                    segment.state = UploadState::Unlisted
                }
                None => {}
            }
            if !segment.is_end_declared && segment.presence == Presence::Readable {
                segment.measure(store);
                segment.epochs = segment.epoch_history().unwrap_or_default();
            }
            segment
        });
        Ok(Tier {
            folder: self.path.clone(),
            segments: segments.collect(),
            is_managed_by_kafka: self.is_managed_by_kafka(),
            others,
        })
    }

    /// The base offset of the last segment that Pinterest's uploader has copied.
    fn watermark(&self) -> Option<i64> {
        let text = self.path.join(WATERMARK).read_small().ok()??;
        let offset = str::from_utf8(&text).ok()?.trim().parse().ok();
        offset.filter(|&offset| offset >= 0 && self.layout == Layout::Pinterest)
    }

    /// A segment as far as the names of its objects describe it.
    fn by_names(&self, base_offset: i64, id: &str, extensions: &[&str]) -> RemoteSegment {
        let has = |kind: &FileKind| extensions.contains(&&kind.extension()[1..]);
        let dash = if id.is_empty() { "" } else { "-" };
        RemoteSegment {
            file: self.path.join(format!("{base_offset:020}{dash}{id}.log")),
            indexes: FileKind::INDEXES.into_iter().filter(has).collect(),
            offsets: base_offset..base_offset.saturating_add(1),
            is_end_declared: false,
            epochs: Default::default(),
            presence: match has(&FileKind::Log) {
                true => Presence::Readable,
                false => Presence::Absent,
            },
            state: UploadState::Unknown,
        }
    }
}

fn take_manifest(segment: &mut RemoteSegment, has_indexes: bool) {
    let obstacle = match Manifest::beside(&segment.file) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => {
            Some("its manifest is absent, as after an upload that did not finish".to_owned())
        }
        Err(why) => Some(format!("its manifest cannot be read: {why}")),
        Ok(manifest) => {
            let has =
                |kind: &FileKind| has_indexes && manifest.index(&kind.extension()[1..]).is_some();
            segment.indexes = FileKind::INDEXES.into_iter().filter(has).collect();
            if let Some(described) = &manifest.segment {
                segment.offsets.end = described
                    .end_offset
                    .saturating_add(1)
                    .max(segment.offsets.end);
                segment.is_end_declared = true;
                segment.epochs = leader_epochs(&described.segment_leader_epochs);
            }
            manifest
                .is_encrypted()
                .then(|| "it is encrypted".to_owned())
        }
    };
    if let (Some(why), Presence::Readable) = (obstacle, &segment.presence) {
        segment.presence = Presence::Unread(why);
    }
}

fn take_upload(segment: &mut RemoteSegment, upload: &Upload) {
    segment.offsets.end = upload
        .offsets
        .end
        .max(segment.offsets.start.saturating_add(1));
    segment.is_end_declared = true;
    segment.epochs = upload.epochs.clone();
    // The metadata may be older than the copy of the bucket, so a started upload can be whole.
    let is_whole = || {
        segment
            .file
            .stat()
            .is_ok_and(|stat| stat.size == upload.size)
    };
    segment.state = match upload.state {
        UploadState::Started if !is_whole() => UploadState::Partial,
        state => state,
    };
}
