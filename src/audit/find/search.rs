//! One pass over every log on the disk, and the verdicts that follow from it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::files::{may_hold_batches, search_bytes, snapshots, unread_files};
use super::form::{Form, MAX_LAYERS};
use super::hits::{HitList, Place};
use super::layers::Searcher;
use super::patterns::{MatchRules, Patterns};
use super::record::ChunkMatches;
use super::report::{Field, FindReport, OpaquePayloads, RecordPlace, Searched, Verdict};
use super::terms::Terms;
use super::varints::Varints;
use crate::audit::disk::Disk;
use crate::audit::history::{Scope, StoredLog, finding_for};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{ALL_OFFSETS, Event, FileKind, Gap, Segment, scan_all};
use crate::payload::internal::has_layouts;
use crate::query::TimeWindow;
use crate::query::decode::RecordDecoder;
use crate::segment::Fault;
use crate::source::{NotFound, Replica, Selection};
use crate::storage::{Bytes, Location};

const LIMITS: &str = "Only these directories were searched, for the forms listed: not other brokers, backups or a remote tier that was not given, and not hashed or encrypted ids.";

/// The hits listed for each term, unless the request says otherwise.
const USUAL_MAX_HITS: usize = 20;
/// A long list of terms gets fewer for each, so that the report's size is bounded.
const MOST_HITS_IN_ALL: usize = 200_000;
const MOST_EXAMPLES: usize = 10;

pub struct Request {
    pub terms: Terms,
    pub rules: MatchRules,
    pub selection: Selection,
    pub window: TimeWindow,
    /// The most hits listed for one term.
    pub max_hits: Option<usize>,
    /// The most bytes that are inflated from one payload.
    pub max_inflated: usize,
    /// Whether any payload that could not be seen into leaves every absent term unproven.
    pub strict: bool,
}

/// Searches every replica and every leftover that the request selects.
pub fn search(
    disk: &Disk,
    request: &Request,
    decoder: &RecordDecoder,
    progress: &ProgressBar,
) -> Result<FindReport, NotFound> {
    let replicas = disk.source.select_replicas(&request.selection)?;
    let logs = StoredLog::all(&replicas);
    let scope = Scope::new(
        &disk.source,
        &request.selection,
        replicas.len(),
        &logs,
        LIMITS,
    );
    progress.set_length(scope.size_bytes);

    let terms = request.terms.list();
    let fitting = (MOST_HITS_IN_ALL / terms.len().max(1)).min(USUAL_MAX_HITS);
    let max_hits = request.max_hits.unwrap_or(fitting);
    let searcher = &Searcher {
        patterns: Patterns::new(terms, request.rules),
        varints: Varints::new(terms),
        decoder,
        max_inflated: request.max_inflated,
    };
    let mut pass = Pass {
        disk,
        searcher,
        hits: HitList::new(terms, max_hits),
        records: 0,
        opaque: OpaquePayloads::default(),
        findings: Vec::new(),
    };
    pass.search_logs(&logs, &request.window, progress);
    pass.search_files(&replicas);

    let coverage = Disk::coverage(&[disk], &pass.findings);
    let is_any_unread = !coverage.is_complete()
        || disk.has_errors()
        || pass.findings.iter().any(|it| it.code == Code::Tiered)
        || (request.strict && pass.opaque.total > 0);
    for term in &mut pass.hits.terms {
        let is_unseen = term.hit_count == 0 && term.lookalikes.is_none();
        if is_unseen && !is_any_unread && !pass.opaque.may_hide(&term.term) {
            term.verdict = Verdict::NoTrace;
        }
    }
    Ok(FindReport {
        terms: pass.hits.terms,
        searched: Searched {
            records: pass.records,
            forms: Form::names(),
            max_layers: MAX_LAYERS,
            max_inflated_bytes: request.max_inflated,
            max_hits,
            rules: request.rules,
            window: request.window,
        },
        opaque_payloads: pass.opaque,
        scope,
        findings: pass.findings,
        coverage,
    })
}

/// Offsets in a remote tier that was not given are no loss, but a consumer still gets them.
fn absent_tier(gap: &Gap) -> Option<Diagnostic> {
    let note = (gap.diagnostic.as_deref()).filter(|note| note.code == Code::Tiered)?;
    let warning = Diagnostic {
        severity: Severity::Warning,
        ..note.clone()
    };
    Some(warning.remedy("Give a copy or a mount of the bucket as one more DIR."))
}

/// What has been found so far.
struct Pass<'a> {
    disk: &'a Disk,
    searcher: &'a Searcher<'a>,
    hits: HitList,
    records: u64,
    opaque: OpaquePayloads,
    findings: Vec<Diagnostic>,
}

impl Pass<'_> {
    fn search_logs(&mut self, logs: &[StoredLog<'_>], window: &TimeWindow, progress: &ProgressBar) {
        let searcher = self.searcher;
        let scans = (logs.iter()).filter_map(|it| Some((it.log()?.scan(ALL_OFFSETS), it)));
        let visit = |stored: &&StoredLog, chunk: &mut ChunkMatches, event: Event<'_>| match event {
            Event::Batch(batch) => {
                chunk.add(searcher, window, &stored.replica.name().topic, &batch)
            }
            Event::Gap(gap) if gap.diagnostic.is_none() => {}
            Event::Gap(gap) => chunk.gaps.push(gap),
        };
        let mut gaps = Vec::new();
        let Ok(()) = scan_all(scans, visit, |stored, piece| {
            progress.inc(piece.bytes);
            let chunk = piece.output;
            let finding = |gap| finding_for(gap).or_else(|| absent_tier(gap));
            self.findings.extend(chunk.gaps.iter().filter_map(finding));
            if let Some(segment) = piece.segment {
                self.add_chunk(stored, segment, chunk);
            }
            gaps.extend(chunk.gaps.drain(..).filter(|gap| gap.warning().is_some()));
            if piece.segment.is_none() {
                self.hits.explain(self.disk, stored, &gaps);
                gaps.clear();
            }
            Ok::<_, Infallible>(())
        });
    }

    fn add_chunk(&mut self, stored: &StoredLog<'_>, segment: &Segment, chunk: &mut ChunkMatches) {
        let name = stored.replica.name();
        let place = Place::new(Some(name), segment.path());
        self.records += chunk.records;
        self.opaque.add(&chunk.opaque);
        let examples = &mut self.opaque.examples;
        let is_here = |it: &RecordPlace| it.topic == name.topic && it.partition == name.partition;
        if let Some(offset) = chunk.first_opaque
            && examples.len() < MOST_EXAMPLES
            && !examples.iter().any(is_here)
        {
            examples.push(RecordPlace::new(name, offset));
        }
        for found in chunk.matches.drain(..) {
            self.hits.add_match(&place, stored, found);
        }
        let damaged = chunk
            .gaps
            .iter()
            .filter_map(|gap: &Gap| gap.damage.as_deref());
        for damage in damaged.filter(|damage| damage.fault != Fault::ZeroTail) {
            let (file, bytes) = (segment.bytes_or_empty(FileKind::Log), &damage.bytes);
            let terms = search_bytes(
                self.searcher,
                &file,
                bytes.clone(),
                has_layouts(&name.topic),
            );
            (self.hits).add_bytes(&place, bytes.start, Field::DamagedBytes, terms);
        }
    }

    fn search_files(&mut self, replicas: &[&Arc<Replica>]) {
        let mut searched = HashSet::new();
        for replica in replicas {
            for file in snapshots(replica) {
                let place = Place::new(Some(replica.name()), &file);
                let outcome = self.search_file(&file, &place, Field::Snapshot);
                self.report_unreadable(&file, outcome);
                searched.insert(file.to_path_buf());
            }
        }
        // The coverage has these as unread, and they stay so, since their format is not known.
        for file in unread_files(&self.disk.source) {
            let _ = self.search_file(&file, &Place::new(None, &file), Field::UnreadFile);
            searched.insert(file.to_path_buf());
        }
        for file in self.disk.source.stray_files(replicas) {
            if !searched.insert(file.to_path_buf()) {
                continue;
            }
            let outcome = self.search_file(&file, &Place::new(None, &file), Field::UnreadFile);
            if outcome.as_ref().is_ok_and(|bytes| may_hold_batches(bytes)) {
                let message = "it may hold records, and was searched only as bytes";
                let warning = Diagnostic::warning(Code::UnreadFile, &file, message).unread();
                let remedy = "Move it out of the log directory, and give it as one more DIR.";
                self.findings.push(warning.remedy(remedy));
            }
            self.report_unreadable(&file, outcome);
        }
    }

    fn search_file(&mut self, file: &Location, place: &Place, field: Field) -> io::Result<Bytes> {
        let (bytes, is_kafkas) = (file.bytes()?, field == Field::Snapshot);
        let terms = search_bytes(self.searcher, &bytes, 0..bytes.len(), is_kafkas);
        self.hits.add_bytes(place, 0, field, terms);
        match bytes.has_faulted() {
            true => Err(io::Error::other("the disk gave an I/O error")),
            false => Ok(bytes),
        }
    }

    fn report_unreadable(&mut self, file: &Location, outcome: io::Result<Bytes>) {
        let unread = |error| Diagnostic::unreadable(Severity::Warning, file, &error).unread();
        self.findings.extend(outcome.err().map(unread));
    }
}
