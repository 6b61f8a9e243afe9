//! The schemas that a Schema Registry once served, and the ways to find one.

mod guid;
#[cfg(feature = "schemas")]
mod references;
mod topic;

use std::collections::HashMap;

use uuid::Uuid;

use super::SchemaHints;
use super::schema::{DEFAULT_CONTEXT, Schema, Standing};
use topic::TopicState;

/// How a payload names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaKey {
    Id(u32),
    Guid(u128),
    /// A global id or a content id. Only a schema file can have it, and no `_schemas` topic.
    Apicurio(u32),
    /// The id of a schema version.
    Glue(Uuid),
}

impl SchemaKey {
    pub fn id(self) -> Option<u32> {
        match self {
            Self::Id(id) | Self::Apicurio(id) => Some(id),
            Self::Guid(_) | Self::Glue(_) => None,
        }
    }
}

/// Schemas gathered from sources: `_schemas` topics and folders. Where two sources have one id, the
/// later source wins. The maps hold positions in `schemas`.
#[derive(Debug, Default)]
pub struct Registry {
    schemas: Vec<Schema>,
    /// Where the current source's schemas start.
    source_start: usize,
    topic: TopicState,
    /// The different schemas that have had each id, oldest first. Every context counts ids from 1,
    /// an id is free again after a hard delete, and registries have given one out twice.
    by_id: HashMap<u32, Vec<usize>>,
    by_guid: HashMap<u128, usize>,
    by_subject: HashMap<String, Vec<usize>>,
    /// Schema files, by the name under which another schema would refer to them.
    by_name: HashMap<String, Vec<usize>>,
}

impl Registry {
    /// Lets the schemas that are added from now on win over those before.
    pub fn begin_source(&mut self) {
        (self.source_start, self.topic) = (self.len(), TopicState::default());
    }

    /// How many schemas have been added.
    pub fn len(&self) -> usize {
        self.schemas.len()
    }

    pub(super) fn add(&mut self, mut schema: Schema, name: Option<String>) {
        let position = self.len();
        schema.position = position;
        if let Some(id) = schema.id.filter(|_| schema.copy_of.is_none()) {
            let claims = self.by_id.entry(id).or_default();
            if claims.first() < Some(&self.source_start) {
                claims.clear();
            }
            claims.push(position);
        }
        // One GUID stands for one text and one list of references, so any holder will do.
        for guid in guid::of(&schema) {
            let holder = self.by_guid.entry(guid).or_insert(position);
            if *holder < self.source_start {
                *holder = position;
            }
        }
        let (_, subject) = schema.context_and_subject();
        let versions = self.by_subject.entry(subject.into()).or_default();
        versions.push(position);
        if let Some(name) = name {
            self.by_name.entry(name).or_default().push(position);
        }
        self.schemas.push(schema);
    }

    pub(super) fn find(&self, key: SchemaKey, hints: SchemaHints) -> Result<&Schema, String> {
        let by_id = |id| self.by_id.get(&id).map(Vec::as_slice);
        let by_guid = |guid| self.by_guid.get(&guid).map(std::slice::from_ref);
        let claims = match key {
            SchemaKey::Id(id) => by_id(id),
            SchemaKey::Guid(guid) => by_guid(guid),
            SchemaKey::Apicurio(id) => by_id(id).filter(|claims| self.schemas[claims[0]].is_file),
            SchemaKey::Glue(version) => by_guid(version.as_u128()),
        };
        match claims.ok_or_else(|| self.missing(key))? {
            [only] => Ok(&self.schemas[*only]),
            claims => self.choose(claims, hints),
        }
    }

    /// Chooses among the schemas that share an id: those under the topic's own subject, of them
    /// those in the default context, and of them the one that the registry served last.
    fn choose(&self, claims: &[usize], hints: SchemaHints) -> Result<&Schema, String> {
        let subject = hints.subject();
        let mut likely = Vec::from_iter(claims.iter().map(|&position| &self.schemas[position]));
        let mut prefer = |test: &dyn Fn(&Schema) -> bool| {
            if likely.iter().any(|claim| test(claim)) {
                likely.retain(|claim| test(claim));
            }
        };
        prefer(&|claim| claim.standing != Standing::RolledBack);
        prefer(&|claim| {
            let mut versions = self.versions(&subject);
            versions.any(|version| version.copy_of.unwrap_or(version.position) == claim.position)
        });
        prefer(&|claim| claim.context() == DEFAULT_CONTEXT);
        prefer(&|claim| claim.standing == Standing::Served);
        let last = likely[likely.len() - 1];
        match likely.iter().all(|claim| claim.context() == last.context()) {
            true => Ok(last),
            false => Err(format!(
                "several contexts have a {last}: pass the right one in a folder with --schemas"
            )),
        }
    }

    /// Everything registered under a subject in any context, oldest first.
    fn versions(&self, subject: &str) -> impl Iterator<Item = &Schema> + use<'_> {
        let positions = self.by_subject.get(subject).into_iter().flatten();
        positions.map(|&position| &self.schemas[position])
    }

    fn missing(&self, key: SchemaKey) -> String {
        let schema = match key {
            SchemaKey::Id(id) => format!("schema {id}"),
            SchemaKey::Guid(guid) => format!("the schema with GUID {guid:032x}"),
            SchemaKey::Apicurio(id) => return missing_file("Apicurio's schema", id),
            SchemaKey::Glue(version) => return missing_file("Glue's schema version", version),
        };
        let cause = match self.len() {
            0 => "is unknown, as no schemas were found",
            _ => "is not among the schemas found",
        };
        format!("{schema} {cause}: pass a broker that holds _schemas, or a folder, with --schemas")
    }
}

fn missing_file(what: &str, id: impl std::fmt::Display) -> String {
    format!("{what} {id} is unknown: pass a folder with {id}.avsc, .proto or .json with --schemas")
}
