//! Cuts scans into chunks, sized by how much output the last ones gave.

use std::ops::Range;
use std::sync::Arc;

use crate::log::scan::{Progress, Scan};
use crate::log::segment::Segment;

/// Chunks start small, so that a reader who wants one record waits for little else.
const FIRST_CHUNK: usize = 16 << 10;
const LARGEST_CHUNK: usize = 4 << 20;
/// Chunks are sized to give about this much output, which then stays in the processor's cache.
const USUAL_OUTPUT: usize = 512 << 10;

pub(super) struct Job<'a, C> {
    pub scan: Scan<'a>,
    pub context: C,
}

/// The steps that follow a step begun in `positions`.
pub(super) struct Chunk<'a, C> {
    pub job: Arc<Job<'a, C>>,
    /// `None` marks the end of the job.
    pub segment: Option<&'a Arc<Segment>>,
    pub positions: Range<usize>,
    /// Known for the first chunk of a segment.
    pub start: Option<Progress>,
}

// Not derived, because the context need not be `Clone`.
impl<C> Clone for Chunk<'_, C> {
    fn clone(&self) -> Self {
        Self {
            job: Arc::clone(&self.job),
            positions: self.positions.clone(),
            ..*self
        }
    }
}

type Segments<'a> = &'a [Arc<Segment>];

pub(super) struct Plan<'a, C, I> {
    scans: I,
    /// The job in hand, and its segments that are not yet cut.
    job: Option<(Arc<Job<'a, C>>, Segments<'a>)>,
    /// Where the next chunk starts, if it is inside the job's first remaining segment.
    position: Option<usize>,
    length: usize,
}

impl<'a, C, I: Iterator<Item = (Scan<'a>, C)>> Plan<'a, C, I> {
    pub fn new(scans: I) -> Self {
        Self {
            scans,
            job: None,
            position: None,
            length: FIRST_CHUNK,
        }
    }

    pub fn next(&mut self) -> Option<Chunk<'a, C>> {
        let (job, mut segments) = self.job.take().or_else(|| {
            let (scan, context) = self.scans.next()?;
            let segments = scan.segments();
            Some((Arc::new(Job { scan, context }), segments))
        })?;
        let Some(segment) = segments.first() else {
            return Some(Chunk {
                job,
                segment: None,
                positions: 0..0,
                start: None,
            });
        };
        let start = self.position.is_none().then(|| job.scan.enter(segment));
        let from = self
            .position
            .or(start.map(|start| start.last_step))
            .unwrap_or(0);
        self.position = Some(from + self.length).filter(|&end| (end as u64) < segment.size());
        if self.position.is_none() {
            segments = &segments[1..];
        }
        self.job = Some((Arc::clone(&job), segments));
        let positions = from..self.position.unwrap_or(usize::MAX);
        Some(Chunk {
            job,
            segment: Some(segment),
            positions,
            start,
        })
    }

    /// Sizes later chunks by what `chunk` produced, and drops those of a segment that is done.
    pub fn learn(&mut self, chunk: &Chunk<'a, C>, produced: usize, progress: Option<Progress>) {
        let Some(segment) = chunk.segment else { return };
        let read = chunk
            .positions
            .end
            .min(segment.size() as usize)
            .saturating_sub(chunk.positions.start);
        let fitting = read.max(1).saturating_mul(USUAL_OUTPUT) / produced.max(1);
        self.length = fitting
            .min(2 * self.length)
            .clamp(FIRST_CHUNK, LARGEST_CHUNK);
        if let Some((job, segments)) = &mut self.job
            && progress.is_some_and(|progress| progress.is_done())
            && Arc::ptr_eq(job, &chunk.job)
            && segments
                .first()
                .is_some_and(|first| Arc::ptr_eq(first, segment))
        {
            (*segments, self.position) = (&segments[1..], None);
        }
    }
}
