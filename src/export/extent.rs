//! How much an exported file holds, so that a run can say when it replaces one by a narrower one.

use std::fs::File;

use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::statistics::Statistics;

use crate::log::describe_offsets;
use crate::util::text::count;

pub struct Extent {
    records: i64,
    /// The lowest and the highest. `None` without records.
    offsets: Option<(i64, i64)>,
    columns: Vec<String>,
}

impl Extent {
    pub fn read(file: &File) -> Option<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(file).ok()?;
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let chunks = chunks.filter(|chunk| chunk.column_path().parts() == ["offset"]);
        let ranges = chunks.filter_map(|chunk| match chunk.statistics()? {
            Statistics::Int64(offsets) => Some((*offsets.min_opt()?, *offsets.max_opt()?)),
            _ => None,
        });
        let fields = footer.file_metadata().schema().get_fields().iter();
        Some(Self {
            records: footer.file_metadata().num_rows(),
            offsets: ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            columns: fields.map(|field| field.name().to_owned()).collect(),
        })
    }

    /// What is lost if this file replaces `old`, in words.
    pub fn lacks(&self, old: &Self) -> Option<String> {
        let is_within = |(old, new): ((i64, i64), (i64, i64))| new.0 <= old.0 && old.1 <= new.1;
        if self.records < old.records || !old.offsets.zip(self.offsets).is_none_or(is_within) {
            return Some(format!(
                "{} in place of {}",
                self.describe(),
                old.describe()
            ));
        }
        let gone = old
            .columns
            .iter()
            .filter(|name| !self.columns.contains(name));
        let gone = Vec::from_iter(gone.map(String::as_str));
        (!gone.is_empty()).then(|| format!("it lacks the columns {}", gone.join(", ")))
    }

    fn describe(&self) -> String {
        let records = count(self.records, "record");
        match self.offsets {
            Some((first, last)) => {
                let offsets = describe_offsets(&(first..last.saturating_add(1)));
                format!("{records} ({offsets})")
            }
            None => records,
        }
    }
}
