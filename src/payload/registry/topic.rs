//! Replays a `_schemas` topic as the registry does, to know which schema held an id at each point.
//!
//! A deleted schema is kept, since records outlive the schema that they were written with. Deletion
//! matters only in that it frees the id.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::Registry;
use crate::payload::schema::{Schema, Standing, split_subject};

/// A qualified subject, and one of its versions.
type SubjectVersion = (String, i32);

/// What the registry has in memory. The numbers are positions among the registry's schemas.
#[derive(Debug, Default)]
pub(super) struct TopicState {
    versions: BTreeMap<SubjectVersion, Version>,
    /// The schema that holds each id, by context and id.
    holders: HashMap<(String, u32), usize>,
    /// How many versions have each of those schemas.
    users: HashMap<usize, usize>,
    /// The versions whose newest record was refused as a duplicate.
    refused: HashMap<SubjectVersion, usize>,
}

#[derive(Debug)]
struct Version {
    schema: usize,
    is_soft_deleted: bool,
}

/// The fields of a key, and of a `DELETE_SUBJECT` value.
#[derive(Deserialize)]
struct Entry {
    keytype: Option<String>,
    subject: Option<String>,
    version: Option<i32>,
}

impl Registry {
    /// Adds the next record of a `_schemas` topic.
    pub fn add_record(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        let Ok(key) = serde_json::from_slice::<Entry>(key.unwrap_or_default()) else {
            return;
        };
        match (key.keytype.as_deref(), value) {
            (Some("SCHEMA"), Some(value)) => {
                if let Ok(schema) = serde_json::from_slice(value) {
                    self.register(schema);
                }
            }
            (Some("SCHEMA"), None) => {
                let version = subject_version(key.subject, key.version);
                self.roll_back(&version);
                self.topic.remove(&version);
            }
            (Some("DELETE_SUBJECT"), Some(value)) => {
                if let Ok(last) = serde_json::from_slice::<Entry>(value) {
                    self.topic
                        .soft_delete(subject_version(last.subject, last.version));
                }
            }
            (Some("CLEAR_SUBJECT"), Some(_)) => self.topic.clear(key.subject.as_deref()),
            _ => {}
        }
    }

    fn register(&mut self, mut schema: Schema) {
        let version = subject_version(schema.subject.clone(), schema.version);
        self.roll_back(&version);
        let (topic, position) = (&mut self.topic, self.schemas.len());
        let id = schema.id.map(|id| (schema.context().to_owned(), id));
        let holder = id.as_ref().and_then(|id| topic.holders.get(id));
        let holder = holder.filter(|holder| topic.users.get(holder) > Some(&0));
        let holder = holder.map(|&holder| &self.schemas[holder]);
        if holder.is_some_and(|holder| holder.text != schema.text) {
            schema.standing = Standing::Duplicate;
            topic.refused.insert(version, position);
        } else {
            schema.copy_of = holder.map(|holder| holder.position);
            let stored = Version {
                schema: schema.copy_of.unwrap_or(position),
                is_soft_deleted: schema.deleted == Some(true),
            };
            topic.remove(&version);
            topic.holders.extend(id.map(|id| (id, stored.schema)));
            *topic.users.entry(stored.schema).or_default() += 1;
            topic.versions.insert(version, stored);
        }
        self.add(schema, None);
    }

    /// The leader answers a duplicate by writing its key again, with the old value or none.
    fn roll_back(&mut self, version: &SubjectVersion) {
        if let Some(position) = self.topic.refused.remove(version) {
            self.schemas[position].standing = Standing::RolledBack;
        }
    }
}

impl TopicState {
    fn remove(&mut self, version: &SubjectVersion) {
        if let Some(Version { schema, .. }) = self.versions.remove(version) {
            self.users.entry(schema).and_modify(|users| *users -= 1);
        }
    }

    /// Marks the subject's versions up to `last`.
    fn soft_delete(&mut self, last: SubjectVersion) {
        let first = (last.0.clone(), i32::MIN);
        for (_, version) in self.versions.range_mut(first..=last) {
            version.is_soft_deleted = true;
        }
    }

    /// Forgets the soft-deleted versions of a subject, of a context or of all, as before an import.
    fn clear(&mut self, scope: Option<&str>) {
        const EVERY_CONTEXT: &str = ".__GLOBAL";
        let covers = |subject: &str| match scope.map(split_subject) {
            None | Some((EVERY_CONTEXT, "")) => true,
            Some((context, "")) => split_subject(subject).0 == context,
            Some(scope) => split_subject(subject) == scope,
        };
        let cleared = (self.versions.iter())
            .filter(|((subject, _), version)| version.is_soft_deleted && covers(subject));
        for version in Vec::from_iter(cleared.map(|(version, _)| version.clone())) {
            self.remove(&version);
        }
    }
}

fn subject_version(subject: Option<String>, version: Option<i32>) -> SubjectVersion {
    (subject.unwrap_or_default(), version.unwrap_or_default())
}
