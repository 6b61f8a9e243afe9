//! Finds the segments that differ from their outline, and writes them.

use std::collections::{BTreeSet, HashSet};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use anyhow::{Result, ensure};

use super::changes::Changes;
use super::outline::{Outline, SegmentOutline};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::index::{AbortedTxn, TxnIndex};
use crate::log::{Event, FileKind, FileName, Segment, scan_all};
use crate::recover::salvage::{Chunk, Copied, Item, Job, correct_epochs};
use crate::recover::segment_writer::SegmentWriter;
use crate::segment::Header;

/// How much of a segment is written anew.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rewrite {
    Nothing,
    Indexes,
    All,
}

/// Returns whether the partition needs any new segment or index, or loses one.
pub(super) fn mend(job: &Job<'_>, copied: &Copied<Outline>, changes: &mut Changes) -> Result<bool> {
    let (outlines, comparison) = (&copied.sink.0, Comparison::new(job, copied));
    let rewrites = |is_affected| {
        let all = outlines.iter();
        Vec::from_iter(all.map(|outline| comparison.rewrite(outline, is_affected)))
    };
    let is_affected = outlines.len() != job.log.segments().len()
        || rewrites(false).iter().any(|&it| it != Rewrite::Nothing)
        || !job.log.unread_segments().is_empty()
        || job.log.orphan_indexes().next().is_some()
        || copied.findings.iter().any(|it| it.shortfall.is_some());
    if !is_affected {
        return Ok(false);
    }
    let mut written = Vec::new();
    for (index, rewrite) in rewrites(true).into_iter().enumerate() {
        if rewrite == Rewrite::Nothing {
            continue;
        }
        let (outline, folder) = (&outlines[index], changes.folder_for(job.log.folder())?);
        let limit = outlines.get(index + 1).map(|next| next.base_offset);
        let offsets = outline.base_offset..limit.unwrap_or(i64::MAX);
        write(job, copied, outline, offsets, rewrite, &folder)?;
        let kinds = FileKind::OF_SEGMENT.into_iter();
        let kinds = kinds.filter(|&kind| kind != FileKind::Log || rewrite == Rewrite::All);
        written.extend(kinds.map(|kind| job.log.file(outline.base_offset, kind)));
    }
    if !copied.wrong_epochs.is_empty() {
        let folder = changes.folder_for(job.log.folder())?;
        correct_epochs(job, &folder, &copied.wrong_epochs)?;
    }
    written.iter().try_for_each(|file| changes.adopt(file))?;
    set_aside_the_rest(job, outlines, changes)?;
    Ok(true)
}

/// Strays and orphans go, and so does what the cleaner left half done: a broker would finish that
/// by deleting files of the patch.
fn set_aside_the_rest(
    job: &Job<'_>,
    outlines: &[SegmentOutline],
    changes: &mut Changes,
) -> Result<()> {
    for entry in job.log.folder().list()? {
        let Some(name) = FileName::parse(&entry.name) else {
            continue;
        };
        let is_live = name == FileName::new(name.offset, name.kind)
            && (name.kind == FileKind::Snapshot
                || outlines
                    .binary_search_by_key(&name.offset, |it| it.base_offset)
                    .is_ok());
        if !is_live && !name.to_string().ends_with(".deleted") {
            changes.set_aside(&job.log.folder().join(entry.name))?;
        }
    }
    Ok(())
}

/// Holds a partition's outline against its files.
struct Comparison<'a> {
    job: &'a Job<'a>,
    active: Option<i64>,
    /// The paths of the findings about indexes.
    blamed: HashSet<&'a str>,
    /// The segments that hold a batch with a wrong leader epoch.
    with_wrong_epochs: BTreeSet<i64>,
    /// A preallocated tail that a broker cuts off by itself.
    zero_tail: Option<&'a Diagnostic>,
}

impl<'a> Comparison<'a> {
    fn new(job: &'a Job<'a>, copied: &'a Copied<Outline>) -> Self {
        let (outlines, findings) = (&copied.sink.0, copied.findings.iter());
        let of_indexes = findings.clone().filter(|it| {
            matches!(
                it.code,
                Code::BadIndex
                    | Code::BadTimeIndex
                    | Code::BadTxnIndex
                    | Code::MissingIndex
                    | Code::UnloadableSegment
                    | Code::UntrimmedIndex
            )
        });
        let holders = copied.wrong_epochs.iter().filter_map(|wrong| {
            let after = outlines.partition_point(|it| it.base_offset <= wrong.base_offset);
            Some(outlines[after.checked_sub(1)?].base_offset)
        });
        let mut notes = findings.filter(|it| it.severity == Severity::Note);
        Self {
            job,
            active: outlines.last().map(|last| last.base_offset),
            blamed: of_indexes.map(|it| &*it.path).collect(),
            with_wrong_epochs: holders.collect(),
            zero_tail: notes.rfind(|it| it.code == Code::ZeroTail),
        }
    }

    /// `is_affected` if anything is wrong with the partition's segments.
    fn rewrite(&self, outline: &SegmentOutline, is_affected: bool) -> Rewrite {
        let (log, base_offset) = (self.job.log, outline.base_offset);
        let own = log.segments().get(log.segment_index(base_offset));
        let Some(own) = own.filter(|own| own.base_offset() == base_offset) else {
            return Rewrite::All;
        };
        let is_active = self.active == Some(base_offset);
        let has_zero_tail = self.zero_tail.is_some_and(|it| {
            it.position == Some(outline.size) && it.path == own.path().to_string_lossy()
        });
        let is_whole = outline.size as u64 == own.size() || (is_active && has_zero_tail);
        let files = FileKind::OF_SEGMENT.map(|kind| (kind, log.file(base_offset, kind)));
        let is_swap = files
            .iter()
            .any(|(kind, file)| own.path_of(*kind).is_some_and(|it| *it != **file));
        if !outline.is_in_place
            || !is_whole
            || self.with_wrong_epochs.contains(&base_offset)
            || (is_affected && is_swap)
        {
            return Rewrite::All;
        }
        let is_blamed = files.iter().any(|(kind, file)| {
            let file = own.path_of(*kind).unwrap_or_else(|| file.clone());
            self.blamed.contains(&*file.to_string_lossy())
        });
        // An active segment's indexes may be padded, and may lack its newest time.
        let is_closed_now = own.limit().is_none() && !is_active;
        match is_blamed || is_closed_now || (is_affected && lacks_an_abort(own, outline)) {
            true => Rewrite::Indexes,
            false => Rewrite::Nothing,
        }
    }
}

/// No check can judge an entry whose transaction spans a gap, until that is filled or dropped.
fn lacks_an_abort(own: &Segment, outline: &SegmentOutline) -> bool {
    let identity = |it: &AbortedTxn| (it.producer_id, it.first_offset, it.last_offset);
    let file = own.bytes_or_empty(FileKind::TxnIndex);
    let listed = HashSet::<_>::from_iter(TxnIndex::new(&file, 0).iter().map(|it| identity(&it)));
    outline
        .aborts
        .iter()
        .any(|it| !listed.contains(&identity(it)))
}

fn write(
    job: &Job<'_>,
    copied: &Copied<Outline>,
    outline: &SegmentOutline,
    offsets: Range<i64>,
    rewrite: Rewrite,
    folder: &Path,
) -> Result<()> {
    let with_log = rewrite == Rewrite::All;
    let mut writer = match with_log {
        true => SegmentWriter::create(folder, outline.base_offset)?,
        false => SegmentWriter::indexes_only(folder, outline.base_offset),
    };
    let (scan, mut size) = (job.mended.scan(offsets.clone()), 0);
    let read = |(): &(), chunk: &mut Chunk, event: Event<'_>| chunk.push(event, with_log);
    let mut append = |header: &Header, bytes: &[u8]| {
        let is_kept = offsets.contains(&header.base_offset)
            && job.offsets.contains(&header.base_offset)
            && !copied.unsettled.holds(header);
        if !is_kept {
            return Ok(());
        }
        size += header.size;
        writer.append(header, bytes)
    };
    if job.log.segments().is_empty() {
        // Every batch is another replica's, and there is no file to share out among the cores.
        let failure = scan.run(|event| match event {
            Event::Batch(batch) => append(batch.header, batch.bytes)
                .err()
                .map_or(ControlFlow::Continue(()), ControlFlow::Break),
            Event::Gap(_) => ControlFlow::Continue(()),
        });
        failure.map_or(Ok(()), Err)?;
    } else {
        scan_all([(scan, ())], read, |(), piece| {
            let segment = piece.segment.map(|it| &**it);
            piece.output.try_for_each(segment, |item| match item {
                Item::Batch(batch) => append(batch.header, batch.bytes),
                Item::Gap(_) => Ok(()),
            })
        })?;
    }
    ensure!(
        size == outline.size,
        "{} gave other batches when it was read again; if no broker is running, salvage without --patch",
        job.log.file(outline.base_offset, FileKind::Log).display()
    );
    outline
        .aborts
        .iter()
        .for_each(|&txn| writer.list_abort(txn));
    writer.keep_time(outline.modified);
    writer.finish()
}
