//! Counts every hit, and lists the first few of each term.

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use super::explain::outlooks;
use super::form::Form;
use super::record::Match;
use super::report::{Field, Hit, Lookalikes, PayloadPlace, TermReport, TopicHits, Verdict};
use crate::audit::disk::Disk;
use crate::audit::history::{Outlook, StoredLog};
use crate::log::{Gap, LeftoverReason, TopicPartition};
use crate::query::NO_TIMESTAMP;

pub struct HitList {
    /// Each is `Unproven` until it has a hit.
    pub terms: Vec<TermReport>,
    max_hits: usize,
    /// The listed matches of the log in hand, each with its index among its term's hits.
    unexplained: Vec<(Match, usize)>,
}

/// A file that is being searched. Its hits share these names.
pub struct Place {
    topic: Option<Arc<str>>,
    partition: Option<i32>,
    path: Arc<str>,
}

impl Place {
    pub fn new(name: Option<&TopicPartition>, path: &Path) -> Self {
        Self {
            topic: name.map(|name| name.topic.as_str().into()),
            partition: name.map(|name| name.partition),
            path: path.to_string_lossy().into(),
        }
    }

    fn hit(&self, position: usize, field: Field, form: Form) -> Hit {
        Hit {
            topic: self.topic.clone(),
            partition: self.partition,
            offset: None,
            timestamp: None,
            path: Arc::clone(&self.path),
            position,
            field,
            header: None,
            form,
            leftover: None,
            outlook: None,
        }
    }
}

impl HitList {
    pub fn new(terms: &[String], max_hits: usize) -> Self {
        let new = |term: &String| TermReport {
            term: term.clone(),
            verdict: Verdict::Unproven,
            hit_count: 0,
            topics: Vec::new(),
            hits: Vec::new(),
            lookalikes: None,
        };
        Self {
            terms: terms.iter().map(new).collect(),
            max_hits,
            unexplained: Vec::new(),
        }
    }

    pub fn add_match(&mut self, place: &Place, stored: &StoredLog<'_>, mut found: Match) {
        let offset = found.facts.offset;
        if found.form.is_lookalike() {
            let place = || PayloadPlace::record(stored.replica.name(), offset);
            return self.add_lookalike(found.term, place);
        }
        let Some(hits) = self.count(place, found.term) else {
            return;
        };
        hits.push(Hit {
            offset: Some(offset),
            timestamp: Some(found.timestamp).filter(|&time| time != NO_TIMESTAMP),
            header: found.header.take(),
            leftover: stored.leftover_at(offset).map(LeftoverReason::name),
            ..place.hit(found.position, found.field, found.form)
        });
        let index = hits.len() - 1;
        self.unexplained.push((found, index));
    }

    /// Adds the terms in bytes that are no record.
    pub fn add_bytes(&mut self, place: &Place, at: usize, field: Field, terms: HashMap<u32, Form>) {
        for (term, form) in terms {
            if form.is_lookalike() {
                self.add_lookalike(term, || PayloadPlace::file(Path::new(&*place.path)));
            } else if let Some(hits) = self.count(place, term) {
                hits.push(Hit {
                    outlook: Some(outlook_of_bytes(field)),
                    ..place.hit(at, field, form)
                });
            }
        }
    }

    fn add_lookalike(&mut self, term: u32, place: impl FnOnce() -> PayloadPlace) {
        let new = || {
            let first = place();
            Box::new(Lookalikes { count: 0, first })
        };
        let known = &mut self.terms[term as usize].lookalikes;
        known.get_or_insert_with(new).count += 1;
    }

    /// Gives their outlooks to the hits in `stored`, whose scan has ended with these `gaps`.
    pub fn explain(&mut self, disk: &Disk, stored: &StoredLog<'_>, gaps: &[Gap]) {
        let listed = std::mem::take(&mut self.unexplained);
        let matches = Vec::from_iter(listed.iter().map(|(found, _)| found));
        for ((found, index), outlook) in listed.iter().zip(outlooks(disk, stored, gaps, &matches)) {
            self.terms[found.term as usize].hits[*index].outlook = outlook;
        }
    }

    /// Counts a hit, and returns the term's list if that has room for it.
    fn count(&mut self, place: &Place, term: u32) -> Option<&mut Vec<Hit>> {
        let term = &mut self.terms[term as usize];
        term.verdict = Verdict::Found;
        term.hit_count += 1;
        if let Some(topic) = &place.topic {
            match term.topics.iter_mut().rfind(|it| it.topic == *topic) {
                Some(known) => known.hit_count += 1,
                None => term.topics.push(TopicHits {
                    topic: Arc::clone(topic),
                    hit_count: 1,
                }),
            }
        }
        (term.hits.len() < self.max_hits).then(|| {
            // Most of a long list's terms have one hit or two.
            term.hits.reserve_exact(usize::from(term.hits.len() < 4));
            &mut term.hits
        })
    }
}

fn outlook_of_bytes(field: Field) -> Outlook {
    let (status, message) = match field {
        Field::Snapshot => (
            "snapshot",
            "it stays until the controller deletes this snapshot",
        ),
        Field::UnreadFile => ("unread", "it stays until someone removes this file"),
        _ => (
            "damaged",
            "it is in bytes that give no records, and stays until they are cut off or their segment goes",
        ),
    };
    Outlook {
        status,
        superseded_by: None,
        message: message.to_owned(),
        removable_from: None,
    }
}
