//! What the commands that compare two copies, `compaction` and `diff`, have in common.

use anstyle::Style;

use super::output::{self, FAINT};
use crate::audit::disk::Disk;
use crate::diagnostic::Coverage;
use crate::util::key_table::Work;
use crate::util::text;

#[derive(clap::Args)]
pub(super) struct Memory {
    /// The most to spend on keys, at 48 bytes each; more keys take more passes
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = text::parse_size, display_order = 899)]
    memory: usize,
}

impl Memory {
    pub fn work(&self, what: &'static str) -> Work {
        Work {
            memory: self.memory,
            progress: output::progress(what, 0),
        }
    }
}

pub(super) fn warn_of_two_clusters(disks: [&Disk; 2]) {
    if let [Some(a), Some(b)] = disks.map(Disk::cluster_id)
        && a != b
    {
        output::warn(format!("these are from different clusters, {a} and {b}"));
    }
}

/// A report's last line, such as `3 partitions: 1 diverged, 2 same`. `order` lists every verdict.
pub(super) fn totals<V: Copy + PartialEq>(
    verdicts: impl ExactSizeIterator<Item = V> + Clone,
    order: &[V],
    look: fn(V) -> (Style, &'static str),
    coverage: &Coverage,
) -> String {
    let totals = order.iter().filter_map(|&verdict| {
        let number = verdicts.clone().filter(|&other| other == verdict).count();
        let (style, name) = look(verdict);
        (number > 0).then(|| format!("{style}{number} {name}{style:#}"))
    });
    let totals = totals.collect::<Vec<_>>().join(", ");
    let proviso = match coverage.is_complete() {
        true => "",
        false => " (some offsets are missing or some files were not read)",
    };
    let partitions = text::count(verdicts.len(), "partition");
    format!("{partitions}: {totals}{proviso}")
}

/// Indented lines of a paragraph, with `label` beside the first in a column of `width`.
pub(super) fn labelled(label: &str, width: usize, lines: &[String]) -> String {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    let line = |(label, text)| format!("  {FAINT}{label:<width$}{FAINT:#}  {text}\n");
    labels.zip(lines).map(line).collect()
}
