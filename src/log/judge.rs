//! The one judge of absent offsets: each gap is explained, in doubt or lost.
//!
//! `docs/findings.md` gives these rules for users.

use std::ops::Range;
use std::path::Path;

use super::evidence::{Policy, TierGiven};
use super::gap::{Damage, Gap, Verdict, describe_offsets, overlap};
use super::listing::{AbsenceCause, Remote};
use super::local_log::{Log, Scope};
use super::names::FileKind;
use super::salvaged::SalvagedGap;
use super::segment::Segment;
use super::witness::{Testimony, Witness, end_by_aborts};
use crate::diagnostic::{Code, Diagnostic, Severity, Shortfall};
use crate::segment::{Fault, Skipped, Step};

/// Whole batches can go missing too, but hardly in this many places inside segments.
const GAPS_THAT_MEAN_COMPACTION: usize = 4;

/// Whether the cleaner has a right to remove a partition's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compacted {
    Now,
    /// Neither the settings nor the cleaner's checkpoint are here, but a batch looks cleaned.
    Apparently,
    /// The settings' history or the cleaner's checkpoint shows that it once had.
    Formerly,
    /// The topic's overrides are unknown.
    Unknown,
    /// The topic has never had an override, and the broker's default is assumed.
    PresumablyNot,
    Never,
}

/// The verdict on offsets that are absent though no bytes are damaged, and the reason for it.
#[derive(Clone, Copy)]
enum Ruling {
    Explained,
    InDoubt(Code, &'static str),
    Lost(Code, &'static str),
}

const SALVAGED: Ruling = Ruling::InDoubt(Code::SalvagedGap, "`salvage` lists that as lost");

const ORPHAN_INDEX: &str = "an index names them, but its segment is gone";
const UNREAD_FILE: &str = "a file that was not read may hold them";

impl Log {
    pub fn compacted(&self) -> Compacted {
        self.compacted_given(|| self.whole().has_cleaned_batch())
    }

    /// For a caller that has scanned the whole log, which is then not read again.
    pub fn compacted_given(&self, has_cleaned_batch: impl FnOnce() -> bool) -> Compacted {
        let (log, policy) = (self.whole(), self.policy());
        let was_cleaned = log.checkpoints().first_dirty.is_some();
        match (policy.is_topic_known, policy.is_assumed) {
            _ if policy.compacts => Compacted::Now,
            (false, _) if was_cleaned => Compacted::Now,
            (false, _) if !log.checkpoints().has_cleaner_checkpoint && has_cleaned_batch() => {
                Compacted::Apparently
            }
            (false, _) => Compacted::Unknown,
            // The broker's static default, which is not on its disk, must be `compact`.
            (true, true) if was_cleaned && !policy.has_compacted => Compacted::Now,
            (true, _) if was_cleaned || policy.has_compacted => Compacted::Formerly,
            (true, _) if policy.has_history_gaps => Compacted::Unknown,
            (true, true) => Compacted::PresumablyNot,
            (true, false) => Compacted::Never,
        }
    }

    /// Judges bytes of `segment` that gave no records.
    #[cold]
    pub(super) fn judge_damage(&self, segment: &Segment, skipped: Skipped) -> Gap {
        let Skipped {
            bytes,
            fault,
            lost,
            may_hold_marker,
        } = skipped;
        let damage = Damage { bytes, fault };
        let mut diagnostic = damage.diagnose(segment.path(), &lost);
        let goes_on = (damage.bytes.end as u64) < segment.size() || segment.limit().is_some();
        diagnostic.next_good_offset = goes_on.then_some(lost.end);
        let mut verdict = Verdict::Explained;
        if !lost.is_empty() && lost.end <= self.local_start_offset() {
            diagnostic.soften();
            diagnostic.message += ", all below the log start";
        } else if !damage.is_harmless(&lost) {
            verdict = Verdict::Lost;
            diagnostic.shortfall = match damage.fault {
                Fault::OverLimit(_) => Some(Shortfall::Unread),
                _ => Some(self.shortfall(Shortfall::Lost)),
            };
        }
        Gap {
            offsets: lost,
            verdict,
            may_hold_marker,
            damage: Some(Box::new(damage)),
            diagnostic: Some(Box::new(diagnostic)),
        }
    }

    /// Judges the offsets that `segment` skips before one of its batches.
    pub(super) fn judge_inner_gap(
        &self,
        segment: &Segment,
        offsets: Range<i64>,
        witness: &mut Witness<'_>,
    ) -> Gap {
        let testimony = witness.about(&offsets);
        let ruling = self.rule(&offsets, testimony, false);
        self.gap(segment.path(), offsets, ruling)
    }

    /// Judges what is absent after `segment`, whose batches end at `end`.
    pub(super) fn judge_segment_end(&self, segment: &Segment, end: i64) -> Option<Gap> {
        let next = match self.scope {
            Scope::WithDiscarded => {
                let next = self
                    .segments()
                    .get(self.segment_index(segment.base_offset()) + 1);
                next.map(|next| next.base_offset())
            }
            _ => segment.limit(),
        };
        let Some(next) = next else {
            return self.judge_tail(end);
        };
        let offsets = Some(end..next).filter(|offsets| !offsets.is_empty())?;
        let mut testimony = Witness::new(segment).about_end(&offsets);
        match self.scope {
            // The user asked for this file, and not for those that should follow it.
            Scope::NamedFiles(_) if testimony != Testimony::Proof => return None,
            _ if self.is_named_by_orphan_index(&offsets) => testimony = Testimony::Proof,
            _ => {}
        }
        let ruling = self.rule(&offsets, testimony, true);
        Some(self.gap(&self.folder, offsets, ruling))
    }

    /// The offsets before the first segment that the log should still have.
    pub fn missing_head(&self) -> Option<&Gap> {
        self.cache
            .missing_head
            .get_or_init(|| self.judge_head())
            .as_ref()
    }

    /// Where a reader of the whole log starts, so that it meets a missing head.
    pub fn expected_start_offset(&self) -> i64 {
        self.missing_head()
            .map_or_else(|| self.local_start_offset(), |head| head.offsets.start)
    }

    /// The offsets past the last batch that the log is known to have reached.
    pub fn missing_tail(&self) -> Option<Gap> {
        self.judge_tail(self.log_end_offset())
    }

    /// Judges anew a gap that compaction seemed to explain, but in which a marker went missing.
    pub(super) fn judge_gap_with_marker(&self, offsets: Range<i64>) -> Gap {
        let why = "a producer snapshot shows that a transaction ended there, and the cleaner keeps such markers";
        self.gap(
            &self.folder,
            offsets,
            Ruling::InDoubt(Code::MissingOffsets, why),
        )
    }

    /// A warning if the checkpointed log start lies past the last batch.
    pub fn start_beyond_end(&self) -> Option<Diagnostic> {
        let (start, active) = (self.local_start_offset(), self.segments().last()?);
        if self.is_part() || start <= active.base_offset() || self.log_end_offset() > start {
            return None;
        }
        let end = Some(active.end_offset()).filter(|&end| end < start)?;
        let message = format!(
            "the checkpointed log start, {start}, is past the log's end, {end}, so no record is visible"
        );
        let remedy = "If no segment is missing, delete this partition's line from log-start-offset-checkpoint, \
            and lower the count on line 2. `cat --leftovers` reads the records.";
        Some(Diagnostic::warning(Code::StartBeyondEnd, &self.folder, message).remedy(remedy))
    }

    fn judge_head(&self) -> Option<Gap> {
        let first_base = self.segments().first()?.base_offset();
        if let Some(remote) = &self.listing.remote {
            return self.judge_head_of_tier(remote, first_base);
        }
        let checkpoint = self.checkpoints().log_start.unwrap_or(0);
        if !self.has_fixed_ends() || self.evidence.is_leftover || checkpoint >= first_base {
            return None;
        }
        // The first leader epoch moves up with the log start, and so tells where that was.
        let by_epochs = self
            .leader_epochs()
            .0
            .first()
            .map(|entry| entry.start_offset);
        let by_epochs = by_epochs.filter(|&start| start <= first_base);
        let by_checkpoint = Some(self.log_start_offset()).filter(|&start| start < first_base);
        let recorded = by_checkpoint.or(by_epochs);
        let possible = recorded.unwrap_or(0).max(checkpoint)..first_base;
        let by_index = self
            .listing
            .orphan_indexes
            .iter()
            .find(|named| overlap(named, &possible));
        let by_salvage = self
            .salvaged_in(&(first_base - 1..first_base))
            .next()
            .map(|gap| gap.offsets.start);
        let starts = [
            recorded,
            by_index.map(|named| named.start.max(possible.start)),
            by_salvage,
            self.unread_base_in(&possible),
        ];
        let offsets = starts.into_iter().flatten().min()?.max(checkpoint)..first_base;
        if offsets.is_empty() || self.policy().is_snapshotted {
            return None;
        }
        let ruling = match self.policy().is_tiered {
            Some(true) | None if self.evidence.tier_given == TierGiven::Yes => Ruling::Explained,
            Some(true) if self.evidence.tier_given == TierGiven::WithoutPartition => {
                Ruling::InDoubt(
                    Code::Tiered,
                    "they are in tiered storage, but the tier that was given lacks this partition",
                )
            }
            Some(true) => {
                let message = format!(
                    "{}: in tiered storage, and not checked",
                    describe_offsets(&offsets)
                );
                let note =
                    Diagnostic::note(Code::Tiered, &self.folder, message).offsets(offsets.clone());
                return Some(Gap {
                    diagnostic: Some(Box::new(note)),
                    ..Gap::explained(offsets)
                });
            }
            _ if by_index.is_some() => Ruling::Lost(Code::MissingStart, ORPHAN_INDEX),
            _ if by_salvage.is_some() => SALVAGED,
            None if by_checkpoint.is_some() => Ruling::InDoubt(
                Code::Tiered,
                "they may be in tiered storage, but the topic's settings are not here",
            ),
            _ if recorded.is_none() => Ruling::InDoubt(Code::MissingStart, UNREAD_FILE),
            _ => Ruling::InDoubt(
                Code::MissingStart,
                "the checkpoints put the log start there, but the first segment begins later",
            ),
        };
        Some(self.diagnosed(&self.folder, offsets, ruling))
    }

    /// Judges the offsets from the log start to `end`, where the first readable segment begins.
    fn judge_head_of_tier(&self, remote: &Remote, end: i64) -> Option<Gap> {
        let first_absent = || remote.absences.iter().map(|it| it.offsets.start).min();
        let offsets = self.checkpoints().log_start.or_else(first_absent)?..end;
        let ruling = self.rule_by_tier(&offsets).unwrap_or(Ruling::InDoubt(
            Code::MissingStart,
            "the broker's log starts there, but the tier's first segment begins later",
        ));
        (!offsets.is_empty() && !self.evidence.is_leftover)
            .then(|| self.diagnosed(&self.folder, offsets, ruling))
    }

    pub(super) fn judge_tail(&self, end: i64) -> Option<Gap> {
        if !self.has_fixed_ends() {
            return None;
        }
        if let Some(remote) = self
            .listing
            .remote
            .as_ref()
            .filter(|_| self.segments().is_empty())
        {
            return self.judge_head_of_tier(remote, remote.end?);
        }
        let (known, end) = (self.checkpoints(), end.max(self.local_start_offset()));
        let was_closed_here = known.is_clean_shutdown && known.recovery_point == Some(end);
        let active = self.segments().last().filter(|_| !was_closed_here);
        let by_index = active.and_then(|active| Witness::new(active).proven_end(end));
        let by_abort = active.and_then(|active| end_by_aborts(active, end));
        let by_orphan = self.listing.orphan_indexes.last().map(|named| named.end);
        let by_snapshot = self.producer_snapshots().last().copied();
        let by_unread = self
            .listing
            .unread_bases
            .iter()
            .max()
            .map(|base| base.saturating_add(1));
        let ends = [
            by_unread,
            by_abort,
            known.high_watermark,
            known.recovery_point,
            by_snapshot,
            by_index,
            by_orphan,
        ];
        let offsets = Some(end..ends.into_iter().max()??).filter(|tail| !tail.is_empty())?;
        let ruling = if known.is_clean_shutdown && known.recovery_point.max(by_index) > Some(end) {
            Ruling::Lost(
                Code::MissingEnd,
                "the broker had flushed that far when it stopped",
            )
        } else if self.is_named_by_orphan_index(&offsets) {
            Ruling::Lost(Code::MissingEnd, ORPHAN_INDEX)
        } else if by_unread > Some(end) {
            Ruling::InDoubt(Code::MissingEnd, UNREAD_FILE)
        } else {
            Ruling::InDoubt(
                Code::MissingEnd,
                "a checkpoint, snapshot or index is ahead of the log, as after a power cut or in a copy of a running broker",
            )
        };
        Some(self.diagnosed(&self.folder, offsets, ruling))
    }

    /// Whether this is a whole log whose ends no broker is moving.
    fn has_fixed_ends(&self) -> bool {
        matches!(self.scope, Scope::Whole) && !self.follows()
    }

    fn unread_base_in(&self, offsets: &Range<i64>) -> Option<i64> {
        let bases = self.listing.unread_bases.iter().copied();
        bases.filter(|base| offsets.contains(base)).min()
    }

    fn is_named_by_orphan_index(&self, offsets: &Range<i64>) -> bool {
        let mut orphans = self.whole().listing.orphan_indexes.iter();
        !self.follows() && orphans.any(|named| offsets.contains(&named.start) && !named.is_empty())
    }

    /// Weighs the evidence on a gap between two batches or segments.
    fn rule(&self, offsets: &Range<i64>, testimony: Testimony, ends_segment: bool) -> Ruling {
        let log = self.whole();
        let salvaged = log.salvaged_in(offsets);
        if salvaged.clone().any(|listed| {
            listed.offsets.start <= offsets.start && offsets.end <= listed.offsets.end
        }) {
            return SALVAGED;
        }
        if let Some(ruling) = log.rule_by_tier(offsets).filter(|_| ends_segment) {
            return ruling;
        }
        if testimony == Testimony::Proof {
            return Ruling::Lost(Code::MissingOffsets, "an index names them");
        }
        match log.rule_by_compaction(offsets, ends_segment) {
            Ruling::Explained if salvaged.count() > 0 => SALVAGED,
            Ruling::Explained if log.unread_base_in(offsets).is_some() => {
                Ruling::InDoubt(Code::MissingOffsets, UNREAD_FILE)
            }
            Ruling::Explained if testimony == Testimony::Hint => Ruling::InDoubt(
                Code::OffsetInDoubt,
                "an index entry names one of them, so a batch is gone or has a wrong base offset",
            ),
            ruling => ruling,
        }
    }

    /// Kafka offloads no compacted topic, so the segments in a tier follow on from each other.
    fn rule_by_tier(&self, offsets: &Range<i64>) -> Option<Ruling> {
        let mut absences = self.listing.remote.as_ref()?.absences.iter();
        let lost = |why| Some(Ruling::Lost(Code::MissingOffsets, why));
        match absences.find(|it| overlap(&it.offsets, offsets))?.cause {
            AbsenceCause::Listed => {
                lost("__remote_log_metadata lists an object for them, which is not in the tier")
            }
            AbsenceCause::OnlyIndexes => lost(
                "other objects of the tier tell of their segment, but its records are not there",
            ),
            AbsenceCause::Unread => Some(Ruling::InDoubt(Code::MissingOffsets, UNREAD_FILE)),
            AbsenceCause::Hole if self.policy().has_compacted => None,
            AbsenceCause::Hole => lost("no object of the tier holds them"),
        }
    }

    /// The tests are in the order of their cost, and most compacted logs pass the first.
    fn rule_by_compaction(&self, offsets: &Range<i64>, ends_segment: bool) -> Ruling {
        let doubt = |why| Ruling::InDoubt(Code::MissingOffsets, why);
        let first_dirty = self.checkpoints().first_dirty;
        if self.is_being_cleaned {
            return Ruling::Explained;
        }
        if first_dirty.is_none()
            && !self.policy().compacts
            && (self.policy().is_topic_known || !self.looks_compacted())
        {
            match self.compacted() {
                Compacted::Now | Compacted::Apparently | Compacted::Formerly => {}
                Compacted::Unknown if self.looks_compacted() => {}
                Compacted::Unknown => return doubt("nothing shows that the topic is compacted"),
                Compacted::PresumablyNot | Compacted::Never if !self.looks_compacted() => {
                    let why = "compaction cannot explain that, as the topic was never compacted";
                    return Ruling::Lost(Code::MissingOffsets, why);
                }
                Compacted::PresumablyNot | Compacted::Never if self.has_cleaned_batch() => {}
                Compacted::PresumablyNot | Compacted::Never => {
                    return doubt("that looks like compaction, which no setting asks for");
                }
            }
        }
        // A compacted log can lose data too. But a follower copies its leader's gaps, and the cleaner
        // writes its checkpoint last, so gaps past the checkpoint are suspect only without company.
        let find = |dirty| move || self.find_trace(dirty, GAPS_THAT_MEAN_COMPACTION);
        match first_dirty {
            Some(dirty) if offsets.end <= dirty => Ruling::Explained,
            _ if ends_segment => match self.has_trace_from(offsets.start) {
                true => Ruling::Explained,
                false => doubt("the cleaner has left no trace this far on"),
            },
            Some(dirty)
                if !self.follows()
                    && !self
                        .cache
                        .dirty_part_looks_compacted
                        .get_or_init(find(dirty)) =>
            {
                Ruling::InDoubt(
                    Code::OffsetInDoubt,
                    "this replica's cleaner has not come this far, though its leader's may have",
                )
            }
            _ => Ruling::Explained,
        }
    }

    fn gap(&self, path: &Path, offsets: Range<i64>, ruling: Ruling) -> Gap {
        if matches!(ruling, Ruling::Explained) {
            return Gap::explained(offsets);
        }
        let visible = offsets.start.max(self.local_start_offset())..offsets.end;
        if visible.is_empty() {
            // No consumer misses these, but the records before them can be read as leftovers.
            return Gap {
                may_hold_marker: true,
                ..Gap::explained(offsets)
            };
        }
        let mut gap = self.diagnosed(path, visible, ruling);
        if let Some(diagnostic) = &mut gap.diagnostic {
            diagnostic.next_good_offset = Some(offsets.end);
            let mut listed = self.whole().salvaged_in(&offsets);
            gap.may_hold_marker = match diagnostic.code {
                Code::SalvagedGap => listed.any(|listed| listed.may_hold_marker),
                // A flipped bit in an index, or a follower's usual gap, must not hide committed records.
                Code::OffsetInDoubt => false,
                _ => true,
            };
        }
        gap
    }

    #[cold]
    fn diagnosed(&self, path: &Path, offsets: Range<i64>, ruling: Ruling) -> Gap {
        let (verdict, severity, shortfall, code, why) = match ruling {
            Ruling::Explained => return Gap::explained(offsets),
            Ruling::InDoubt(code, why) => (
                Verdict::InDoubt,
                Severity::Warning,
                self.shortfall(Shortfall::InDoubt),
                code,
                why,
            ),
            Ruling::Lost(code, why) => (
                Verdict::Lost,
                Severity::Error,
                self.shortfall(Shortfall::Lost),
                code,
                why,
            ),
        };
        let message = format!("missing {}: {why}", describe_offsets(&offsets));
        let mut diagnostic = Diagnostic::new(severity, code, path, message)
            .offsets(offsets.clone())
            .remedy(
                "Look for these records in the original directory, another replica or a backup.",
            );
        diagnostic.shortfall = Some(shortfall);
        let (diagnostic, damage) = (Some(Box::new(diagnostic)), None);
        Gap {
            offsets,
            verdict,
            may_hold_marker: true,
            damage,
            diagnostic,
        }
    }

    /// A leftover's offsets are not the live partition's, so coverage names its file instead.
    pub fn shortfall(&self, kind: fn(String, i32) -> Shortfall) -> Shortfall {
        let name = &self.evidence.name;
        match self.evidence.is_leftover {
            true => Shortfall::Unread,
            false => kind(name.topic.clone(), name.partition),
        }
    }

    fn policy(&self) -> &Policy {
        let log = self.whole();
        log.cache.policy.get_or_init(|| (log.evidence.policy)())
    }

    pub(super) fn salvaged_in(
        &self,
        offsets: &Range<i64>,
    ) -> impl Iterator<Item = &SalvagedGap> + Clone + use<'_> {
        let (salvaged, offsets) = (self.checkpoints().salvaged.near(offsets), offsets.clone());
        salvaged.filter(move |listed| overlap(&listed.offsets, &offsets))
    }

    /// Whether some batch is one that only the cleaner could have written.
    fn has_cleaned_batch(&self) -> bool {
        let find = || self.find_trace(i64::MIN, usize::MAX);
        *self.cache.has_cleaned_batch.get_or_init(find)
    }

    /// The same, or there are too many gaps for accidents.
    pub fn looks_compacted(&self) -> bool {
        *self.cache.looks_compacted.get_or_init(|| {
            let found = self.find_trace(i64::MIN, GAPS_THAT_MEAN_COMPACTION);
            if !found {
                self.cache.has_cleaned_batch.get_or_init(|| false);
            }
            found
        })
    }

    /// Whether no cleaner, here or on a leader that this replica followed, has come past `offset`.
    pub(super) fn is_uncleaned_from(&self, offset: i64) -> bool {
        let known = self.checkpoints();
        match known.first_dirty {
            Some(dirty) => dirty <= offset && !self.has_trace_from(dirty),
            // Where nothing says that the topic is compacted, a few gaps do not either.
            None if self.compacted() == Compacted::Unknown => {
                known.has_cleaner_checkpoint && !self.looks_compacted()
            }
            None => known.has_cleaner_checkpoint && !self.has_trace_from(i64::MIN),
        }
    }

    fn has_trace_from(&self, offset: i64) -> bool {
        let mut traceless_from = self.cache.traceless_from.lock();
        let found = traceless_from.is_none_or(|from| offset < from) && self.find_trace(offset, 1);
        if !found {
            *traceless_from = Some(traceless_from.map_or(offset, |from| from.min(offset)));
        }
        found
    }

    /// Reads from `offset` until it meets a cleaned batch, or `enough_gaps` inside segments. It walks
    /// the segments itself, as a scan would ask the judge again.
    fn find_trace(&self, offset: i64, enough_gaps: usize) -> bool {
        let (mut decoder, mut gaps) = (self.decoder(), 0);
        for segment in self.segments().iter().skip(self.segment_index(offset)) {
            let bytes = segment.bytes_or_empty(FileKind::Log);
            let mut walk = segment.walk(&bytes, &mut decoder);
            walk.resume(segment.locate(offset));
            let mut end = walk.place().next_offset;
            while let Some(step) = walk.step() {
                if let Step::Batch(header) = step
                    && header.last_offset >= offset
                {
                    let gap = end..header.base_offset;
                    gaps += usize::from(!gap.is_empty() && self.salvaged_in(&gap).count() == 0);
                    if gaps >= enough_gaps || header.shows_compaction() {
                        return true;
                    }
                }
                end = walk.place().next_offset;
            }
        }
        false
    }
}
