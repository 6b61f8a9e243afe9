//! The schemas that a Schema Registry once served, and the ways to find one.

use std::collections::HashMap;

use serde::Deserialize;

use super::SchemaHints;
use super::schema::{DEFAULT_CONTEXT, Schema};

/// How a payload names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaKey {
    Id(u32),
    Guid(u128),
}

impl SchemaKey {
    pub fn id(self) -> Option<u32> {
        match self {
            Self::Id(id) => Some(id),
            Self::Guid(_) => None,
        }
    }
}

/// Schemas gathered from `_schemas` topics and from folders. Where two claim one id, the one that
/// was added later wins.
#[derive(Debug, Default)]
pub struct Registry {
    schemas: Vec<Schema>,
    /// For each id or GUID, its newest schema in each context: every context counts ids from 1.
    by_key: HashMap<SchemaKey, Vec<usize>>,
    by_subject: HashMap<String, Vec<usize>>,
    /// Schema files, by the name under which another schema would refer to them.
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Deserialize)]
struct RecordKey {
    keytype: String,
}

impl Registry {
    /// Adds the next record of a `_schemas` topic.
    ///
    /// Deletions are ignored, soft or hard: records outlive the schema that they were written with.
    pub fn add_record(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        if let (Some(key), Some(value)) = (key, value)
            && serde_json::from_slice(key).is_ok_and(|key: RecordKey| key.keytype == "SCHEMA")
            && let Ok(schema) = serde_json::from_slice(value)
        {
            self.add(schema, None);
        }
    }

    /// How many schemas have been added.
    pub fn len(&self) -> usize {
        self.schemas.len()
    }

    pub(super) fn add(&mut self, mut schema: Schema, name: Option<String>) {
        let position = self.schemas.len();
        schema.position = position;
        let (context, subject) = schema.context_and_subject();
        let guid = schema.guid.as_deref().and_then(parse_guid);
        for key in [schema.id.map(SchemaKey::Id), guid].into_iter().flatten() {
            let claims = self.by_key.entry(key).or_default();
            claims.retain(|&other| self.schemas[other].context() != context);
            claims.push(position);
        }
        let versions = self.by_subject.entry(subject.into()).or_default();
        versions.push(position);
        if let Some(name) = name {
            self.by_name.entry(name).or_default().push(position);
        }
        self.schemas.push(schema);
    }

    pub(super) fn find(&self, key: SchemaKey, hints: SchemaHints) -> Result<&Schema, String> {
        let claims = self.by_key.get(&key).ok_or_else(|| self.missing(key))?;
        match (key, claims.as_slice()) {
            (SchemaKey::Guid(_), [.., only]) | (_, [only]) => Ok(&self.schemas[*only]),
            _ => self.choose_context(claims, hints),
        }
    }

    /// Chooses among the schemas that share an id in several contexts: the one under the topic's
    /// own subject, or else the one in the default context.
    fn choose_context(&self, claims: &[usize], hints: SchemaHints) -> Result<&Schema, String> {
        let subject = [hints.topic, hints.part.subject_suffix()].concat();
        let all = || claims.iter().map(|&position| &self.schemas[position]);
        let is_topics_own = |claim: &&Schema| {
            let mut versions = self.versions(claim.context(), &subject);
            versions.any(|version| version.id == claim.id)
        };
        let mut likely = Vec::from_iter(all().filter(is_topics_own));
        if likely.is_empty() {
            likely.extend(all());
        }
        let default = likely.iter().find(|one| one.context() == DEFAULT_CONTEXT);
        match (default, likely.as_slice()) {
            (Some(schema), _) | (None, [schema]) => Ok(schema),
            _ => Err(format!(
                "several contexts have a {}: pass the right one in a folder with --schemas",
                likely[0]
            )),
        }
    }

    /// Everything registered under a subject, oldest first.
    fn versions(&self, context: &str, subject: &str) -> impl Iterator<Item = &Schema> {
        let positions = self.by_subject.get(subject).into_iter().flatten();
        positions
            .map(|&position| &self.schemas[position])
            .filter(move |schema| schema.context() == context)
    }

    fn missing(&self, key: SchemaKey) -> String {
        let schema = match key {
            SchemaKey::Id(id) => format!("schema {id}"),
            SchemaKey::Guid(guid) => format!("the schema with GUID {guid:032x}"),
        };
        let cause = match self.len() {
            0 => "is unknown, as no schemas were found",
            _ => "is not among the schemas found",
        };
        format!("{schema} {cause}: pass a broker that holds _schemas, or a folder, with --schemas")
    }
}

#[cfg(feature = "schemas")]
impl Registry {
    /// The schema that `from` refers to.
    pub(super) fn resolve(
        &self,
        from: &Schema,
        reference: &super::schema::Reference,
    ) -> Result<&Schema, String> {
        const LATEST: i32 = -1;
        let (context, subject) = super::schema::split_context(&reference.subject)
            .unwrap_or((from.context(), &reference.subject));
        let (earlier, later): (Vec<_>, Vec<_>) = self
            .versions(context, subject)
            .filter(|schema| [schema.version, Some(LATEST)].contains(&Some(reference.version)))
            .partition(|schema| schema.position < from.position);
        // A hard delete frees a version number, so the match from before `from` is the right one.
        // Compaction can leave only a later copy of it.
        let found = earlier.into_iter().max_by_key(|schema| schema.version);
        match found.or(later.first().copied()) {
            Some(schema) => Ok(schema),
            None => self.file_named(&reference.name)?.ok_or_else(|| {
                let (subject, version) = (&reference.subject, reference.version);
                format!("it refers to version {version} of subject {subject:?}, which is missing")
            }),
        }
    }

    /// The schema file with this import path, or that defines this Avro type.
    pub(super) fn file_named(&self, name: &str) -> Result<Option<&Schema>, String> {
        let positions = self.by_name.get(name).into_iter().flatten();
        let mut files = positions.map(|&position| &self.schemas[position]);
        match files.next() {
            Some(first) if files.any(|other| other.text != first.text) => Err(format!(
                "it refers to {name:?}, which several files define differently"
            )),
            first => Ok(first),
        }
    }
}

fn parse_guid(text: &str) -> Option<SchemaKey> {
    let guid = u128::from_str_radix(&text.replace('-', ""), 16);
    guid.ok().map(SchemaKey::Guid)
}
