//! A partition's segments as a bar, each as wide as its share of the bytes.

use anstyle::{AnsiColor, Style};

use crate::audit::cleaner_plan::{CleanerPlan, Stage};

const WIDTH: usize = 72;
/// Beyond this many, the segments of a range are drawn as one.
const MOST_SEGMENTS: usize = 24;

/// Draws `cells` of a stage's pattern. The patterns differ, so the bar reads without colour too.
pub fn swatch(stage: Stage, cells: usize) -> String {
    let (pattern, colour) = match stage {
        Stage::Cleaned => ("█", AnsiColor::Green),
        Stage::Dirty => ("▓", AnsiColor::Yellow),
        Stage::HeldBack => ("▒", AnsiColor::Magenta),
        Stage::Active => ("░", AnsiColor::Cyan),
    };
    let style: Style = colour.on_default();
    format!("{style}{}{style:#}", pattern.repeat(cells))
}

pub fn draw(plan: &CleanerPlan) -> String {
    let segments = plan.segments.iter();
    let ranges = plan.ranges.iter().filter(|range| range.segments > 0);
    let parts: Vec<_> = match plan.segments.len() {
        ..=MOST_SEGMENTS => segments.map(|row| (row.stage, row.size_bytes)).collect(),
        _ => ranges.map(|row| (row.stage, row.size_bytes)).collect(),
    };
    // Each part gets one cell, and a space after it, before the rest is shared out.
    let spare = (WIDTH + 1 - 2 * parts.len()) as u128;
    let total: u128 = parts.iter().map(|&(_, size)| u128::from(size)).sum();
    let (mut bytes, mut used) = (0, 0);
    let drawn = parts.iter().map(|&(stage, size)| {
        bytes += u128::from(size);
        let cells = (bytes * spare / total.max(1)) as usize - used;
        used += cells;
        swatch(stage, 1 + cells)
    });
    drawn.collect::<Vec<_>>().join(" ")
}
