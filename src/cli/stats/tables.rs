//! Statistics as tables with bars.

use std::cmp::Reverse;
use std::fmt::Write;

use crate::audit::stats::{
    Estimate, Figures, PartitionStats, Period, RecordSize, Stats, TopicStats, Volume,
};
use crate::cli::columns::{Columns, sections};
use crate::cli::output::{STRONG, Table, or_dash};
use crate::diagnostic::Coverage;
use crate::util::text::{self, count, number, size};

const BAR_CELLS: u64 = 24;

/// An overview of all topics, or else each topic with its partitions.
pub fn render(stats: &Stats, is_overview: bool, top: usize, coverage: &Coverage) -> String {
    let mut out = String::new();
    if is_overview {
        let rows = stats.topics.iter();
        let mut rows = Vec::from_iter(rows.map(|it| (it.topic.clone(), it.skew, &it.figures)));
        rows.sort_by_key(|(.., figures)| Reverse(figures.counts.stored_bytes));
        out += &sections([sizes("TOPIC", &rows), volume(&stats.volume)]);
        out += &sections([keys(&stats.topics, top), producers(&stats.topics, top)]);
        let is_uneven = |it: &&TopicStats| it.figures.placement.iter().any(|it| it.is_uneven());
        let uneven = stats.topics.iter().filter(is_uneven);
        out += &paragraph(uneven.filter_map(|it| placement(it, false)).collect());
    } else {
        let partitions = stats.partitions.chunk_by(|a, b| a.topic == b.topic);
        for (topic, partitions) in stats.topics.iter().zip(partitions) {
            out += &one_topic(topic, partitions, top);
        }
    }
    out + &totals(stats, coverage)
}

fn one_topic(topic: &TopicStats, partitions: &[PartitionStats], top: usize) -> String {
    let name = |it: &PartitionStats| format!("{}-{}", it.topic, it.partition);
    let rows = Vec::from_iter(partitions.iter().map(|it| (name(it), it.skew, &it.figures)));
    let alone = std::slice::from_ref(topic);
    let tables = [sizes("PARTITION", &rows)].into_iter();
    let tables = tables.chain(topic.figures.volume.as_ref().map(volume));
    let tables = sections(tables.chain([keys(alone, top), producers(alone, top)]));
    format!(
        "{}\n{tables}{}",
        heading(topic),
        paragraph(placement(topic, true).unwrap_or_default())
    )
}

fn heading(TopicStats { topic, figures, .. }: &TopicStats) -> String {
    let counts = &figures.counts;
    let mut facts = vec![count(counts.records, "record")];
    facts.extend(figures.distinct_keys.map(|keys| count(keys, "key")));
    let odd = [
        (counts.null_keys, "null key"),
        (counts.tombstones, "tombstone"),
        (counts.aborted, "aborted record"),
    ];
    facts.extend(
        odd.iter()
            .filter(|it| it.0 > 0)
            .map(|&(n, noun)| count(n, noun)),
    );
    let [keys, values, headers] =
        [counts.key_bytes, counts.value_bytes, counts.header_bytes].map(size);
    let codecs = figures.codecs.keys().copied();
    let codecs = or_dash((counts.records > 0).then(|| Vec::from_iter(codecs).join(", ")));
    format!(
        "{STRONG}{}{STRONG:#}: {}\nKeys {keys}, values {values}, headers {headers}; compression: {codecs}\n",
        text::escape(topic),
        facts.join(", "),
    )
}

/// Each row has a name, a skew and its figures.
fn sizes(heading: &'static str, rows: &[(String, Option<f64>, &Figures)]) -> Table {
    let largest = rows.iter().map(|(.., it)| it.counts.stored_bytes).max();
    let times = |ratio: Option<f64>, it: &Figures| {
        or_dash(ratio.map(|ratio| format!("{}{ratio:.2}", it.mark(Estimate::StoredBytes))))
    };
    Columns::of(rows)
        .column(heading, |(name, ..)| name)
        .column(">RECORDS", |(.., it)| number(it.counts.records))
        .column(">P50", |(.., it)| {
            or_dash(it.record_size.map(|size| RecordSize::show(size.p50)))
        })
        .column(">P99", |(.., it)| {
            or_dash(it.record_size.map(|size| RecordSize::show(size.p99)))
        })
        .column(">MAX", |(.., it)| {
            or_dash(it.record_size.map(|it| size(it.max)))
        })
        .column(">RATIO", |(.., it)| times(it.compression_ratio, it))
        .column(">SKEW", |(_, skew, it)| times(*skew, it))
        .column(">STORED", |(.., it)| {
            format!(
                "{}{}",
                it.mark(Estimate::StoredBytes),
                size(it.counts.stored_bytes)
            )
        })
        .column("", |(.., it)| {
            bar(it.counts.stored_bytes, largest.unwrap_or(0))
        })
        .table()
}

fn volume(volume: &Volume) -> Table {
    let heading = format!("EACH {} FROM", text::interval(volume.interval_ms));
    let mut table = Table::new(&[&heading, ">RECORDS", ">BYTES", ""]);
    for period in volume.periods() {
        match period {
            Period::Silence(ms) => table.row([format!("(none for {})", text::duration(ms))]),
            Period::Interval(it) => table.row([
                text::time(it.start),
                number(it.records),
                size(it.bytes),
                bar(it.bytes, volume.peak_bytes()),
            ]),
        }
    }
    if volume.undated_records > 0 {
        table.row(["(no timestamp)".to_owned(), number(volume.undated_records)]);
    }
    table
}

fn keys(topics: &[TopicStats], top: usize) -> Table {
    let rows = TopicStats::top_keys(topics, top);
    let largest = rows.first().map_or(0, |(_, row)| row.bytes);
    let mark = |topic: &TopicStats| topic.figures.mark(Estimate::TopKeys);
    Columns::of(rows)
        .column("TOP KEYS", |(_, row)| &row.key)
        .column("TOPIC", |(topic, _)| &topic.topic)
        .column(">RECORDS", |(topic, row)| {
            format!("{}{}", mark(topic), number(row.records))
        })
        .column(">BYTES", |(topic, row)| {
            format!("{}{}", mark(topic), size(row.bytes))
        })
        .column("", |(_, row)| bar(row.bytes, largest))
        .table()
}

fn producers(topics: &[TopicStats], top: usize) -> Table {
    let rows = TopicStats::top_producers(topics, top);
    let largest = rows.first().map_or(0, |(_, row)| row.bytes);
    let mark = |topic: &TopicStats| topic.figures.mark(Estimate::TopProducers);
    Columns::of(rows)
        .column("TOP PRODUCERS", |(_, row)| row.name())
        .column("TOPIC", |(topic, _)| &topic.topic)
        .column(">RECORDS", |(topic, row)| {
            format!("{}{}", mark(topic), number(row.records))
        })
        .column(">BYTES", |(topic, row)| {
            format!("{}{}", mark(topic), size(row.bytes))
        })
        .column("", |(_, row)| bar(row.bytes, largest))
        .table()
}

/// Lines that say where the topic's keys are.
fn placement(topic: &TopicStats, with_examples: bool) -> Option<String> {
    let placement = topic.figures.placement.as_ref()?;
    let (name, mark) = (
        text::escape(&topic.topic),
        topic.figures.mark(Estimate::Placement),
    );
    let partitions = count(placement.partition_count, "partition");
    let mut lines = format!("{name} ({mark}{partitions}): {placement}\n");
    for it in placement.examples.iter().filter(|_| with_examples) {
        let _ = writeln!(
            lines,
            "  {} is in partition {} at offset {}; murmur2 chooses {}, and CRC32 {}",
            it.key, it.partition, it.offset, it.murmur2_partition, it.crc32_partition
        );
    }
    Some(lines)
}

fn paragraph(lines: String) -> String {
    if lines.is_empty() {
        lines
    } else {
        lines + "\n"
    }
}

fn totals(stats: &Stats, coverage: &Coverage) -> String {
    let has = |estimate| {
        stats
            .topics
            .iter()
            .any(|it| it.figures.estimated.contains(&estimate))
    };
    let mut out = format!(
        "{} in {} of {}; {}{} stored{}\n",
        count(stats.records, "record"),
        count(stats.partitions.len(), "partition"),
        count(stats.topics.len(), "topic"),
        if has(Estimate::StoredBytes) { "~" } else { "" },
        size(stats.stored_bytes),
        match coverage.is_complete() {
            true => "",
            false => " (some offsets are missing or some files were not read)",
        },
    );
    for estimate in Estimate::ALL.into_iter().filter(|&it| has(it)) {
        let _ = writeln!(out, "~ {}", estimate.reason());
    }
    out
}

/// In eighths of a cell. Anything but nothing shows.
fn bar(value: u64, largest: u64) -> String {
    let eighths = u128::from(value) * u128::from(8 * BAR_CELLS);
    let eighths = eighths.div_ceil(largest.max(1).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
