//! The other schemas that a schema uses.

use std::collections::HashSet;

use super::Registry;
use crate::payload::schema::{
    DEFAULT_CONTEXT, MAX_REFERENCES, Reference, Schema, Standing, split_context,
};

/// A reference's name, with its schema or the reason why there is none.
pub type Resolved<'a> = (&'a str, Result<&'a Schema, String>);

impl Registry {
    /// All that `schema` refers to, directly or not, each after those that it uses. As in
    /// Confluent's client, the first reference with a name decides what that name means for all.
    pub(in crate::payload) fn references<'a>(
        &'a self,
        schema: &'a Schema,
    ) -> Result<Vec<Resolved<'a>>, String> {
        let mut found = Vec::new();
        self.follow(schema, &mut HashSet::new(), &mut found)?;
        Ok(found)
    }

    fn follow<'a>(
        &'a self,
        from: &'a Schema,
        names: &mut HashSet<&'a str>,
        found: &mut Vec<Resolved<'a>>,
    ) -> Result<(), String> {
        for reference in from.references.iter().flatten() {
            if !names.insert(&reference.name) {
                continue;
            }
            if names.len() > MAX_REFERENCES {
                return Err(format!("it refers to more than {MAX_REFERENCES} schemas"));
            }
            let schema = self.resolve(from, reference);
            if let Ok(schema) = schema {
                self.follow(schema, names, found)?;
            }
            found.push((&reference.name, schema));
        }
        Ok(())
    }

    fn resolve(&self, from: &Schema, reference: &Reference) -> Result<&Schema, String> {
        const LATEST: i32 = -1;
        let (context, subject) =
            split_context(&reference.subject).unwrap_or((from.context(), &reference.subject));
        let mut matches = Vec::from_iter(self.versions(subject).filter(|schema| {
            schema.standing != Standing::RolledBack
                && [schema.version, Some(LATEST)].contains(&Some(reference.version))
        }));
        // The registry looks in the other contexts for a subject that the default one lacks.
        let is_in_context = |schema: &&Schema| schema.context() == context;
        if context != DEFAULT_CONTEXT || matches.iter().any(is_in_context) {
            matches.retain(is_in_context);
        }
        // A hard delete frees a version number, so the match from before `from` is the right one.
        // Compaction can leave only a later copy of it.
        let earlier = matches.iter().filter(|one| one.position < from.position);
        let found = earlier.max_by_key(|one| (one.version, one.standing == Standing::Served));
        match found.or(matches.first()) {
            Some(schema) => Ok(schema),
            None => self.file_named(&reference.name)?.ok_or_else(|| {
                let (subject, version) = (&reference.subject, reference.version);
                format!("it refers to version {version} of subject {subject:?}, which is missing")
            }),
        }
    }

    /// The schema file with this import path, or that defines this Avro type.
    pub(in crate::payload) fn file_named(&self, name: &str) -> Result<Option<&Schema>, String> {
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
