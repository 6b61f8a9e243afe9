//! One pass over every log on the disk, and the verdicts that follow from it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::files::{search_bytes, snapshots, strays, unread_files, unread_stray, unreadable};
use super::form::{Form, MAX_LAYERS};
use super::hits::{HitList, Place};
use super::layers::{Opaque, Searcher};
use super::numbers::Numbers;
use super::patterns::{MatchRules, Patterns};
use super::record::ChunkMatches;
use super::report::{Field, FindReport, OpaquePayloads, PayloadPlace, Searched, Verdict};
use super::terms::Terms;
use crate::audit::disk::Disk;
use crate::audit::history::{Scope, StoredLog, finding_for};
use crate::audit::scan::keep_gaps;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::{ALL_OFFSETS, Event, FileKind, Gap, Segment, scan_all};
use crate::payload::internal::has_layouts;
use crate::query::TimeWindow;
use crate::query::decode::RecordDecoder;
use crate::segment::Fault;
use crate::source::{NotFound, Replica, Selection, Source, absent_tier};
use crate::storage::{Bytes, Location};
use crate::util::text::name_partitions;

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
        numbers: Numbers::new(terms),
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
    (pass.findings).extend(absent_partitions(&disk.source, &request.selection));

    let searched = Searched {
        records: pass.records,
        forms: Form::names(),
        max_layers: MAX_LAYERS,
        max_inflated_bytes: request.max_inflated,
        max_hits,
        rules: request.rules,
        window: request.window,
    };
    let is_not_given = |it: &Diagnostic| matches!(it.code, Code::Tiered | Code::MissingPartition);
    let coverage = Disk::coverage(&[disk], &pass.findings);
    let is_any_unread = !coverage.is_complete()
        || disk.has_errors()
        || pass.findings.iter().any(is_not_given)
        || searched.has_empty_window()
        || (request.strict && pass.opaque.total > 0);
    for term in &mut pass.hits.terms {
        let is_unseen = term.hit_count == 0 && term.lookalikes.is_none();
        if is_unseen && !is_any_unread && !pass.opaque.may_hide(&term.term) {
            term.verdict = Verdict::NoTrace;
        }
    }
    Ok(FindReport {
        terms: pass.hits.terms,
        searched,
        opaque_payloads: pass.opaque,
        scope,
        findings: pass.findings,
        coverage,
    })
}

fn absent_partitions(source: &Source, selection: &Selection) -> Option<Diagnostic> {
    let absent = Some(source.absent_partitions(selection)).filter(|it| !it.is_empty())?;
    let partitions = name_partitions(absent.into_iter());
    let message = format!("the files of a broker lack {partitions}, which it should have");
    let warning = Diagnostic::warning(Code::MissingPartition, source.paths().first()?, message);
    Some(warning.remedy("Give the broker's other disks too, or narrow the search with -t."))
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
            self.findings
                .extend(chunk.gaps.iter().filter_map(absent_tier));
            if let Some(segment) = piece.segment {
                self.add_chunk(stored, segment, chunk);
            }
            let has_warning = |gap: &Gap| gap.warning().is_some();
            keep_gaps(&mut gaps, chunk.gaps.drain(..).filter(has_warning));
            if piece.segment.is_none() {
                self.findings.extend(gaps.iter().filter_map(finding_for));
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
        if let Some(offset) = chunk.first_opaque
            && examples.len() < MOST_EXAMPLES
            && !examples.iter().any(|it| it.is_in(name))
        {
            examples.push(PayloadPlace::record(name, offset));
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
            let seen = search_bytes(
                self.searcher,
                &file,
                bytes.clone(),
                has_layouts(&name.topic),
            );
            (self.hits).add_bytes(&place, bytes.start, Field::DamagedBytes, seen.terms);
        }
    }

    fn search_files(&mut self, replicas: &[&Arc<Replica>]) {
        for replica in replicas {
            for file in snapshots(replica) {
                let place = Place::new(Some(replica.name()), &file);
                if let Err(error) = self.search_file(&file, &place, Field::Snapshot) {
                    self.findings.push(unreadable(&file, &error));
                }
            }
        }
        // The coverage has these as unread, and they stay so, since their format is not known.
        for file in unread_files(&self.disk.source) {
            let _ = self.search_file(&file, &Place::new(None, &file), Field::UnreadFile);
        }
        for file in strays(&self.disk.source, replicas) {
            let content = self.search_file(&file, &Place::new(None, &file), Field::UnreadFile);
            self.findings.extend(unread_stray(&file, content));
        }
    }

    fn search_file(&mut self, file: &Location, place: &Place, field: Field) -> io::Result<Bytes> {
        let (bytes, is_kafkas) = (file.bytes()?, field == Field::Snapshot);
        let seen = search_bytes(self.searcher, &bytes, 0..bytes.len(), is_kafkas);
        self.hits.add_bytes(place, 0, field, seen.terms);
        if let Some(reason) = seen.opaque {
            self.opaque.count(reason);
            if reason > Opaque::Binary && self.opaque.examples.len() < MOST_EXAMPLES {
                self.opaque.examples.push(PayloadPlace::file(file));
            }
        }
        bytes.check_read().map(|()| bytes)
    }
}
