//! Tables described column by column, and reports made of several tables.

use std::fmt::Display;

use super::output::Table;

/// A table in which each heading stands beside the function that fills its column.
pub struct Columns<R> {
    headings: Vec<&'static str>,
    rows: Vec<(R, Vec<String>)>,
}

impl<R: Copy> Columns<R> {
    pub fn of(rows: impl IntoIterator<Item = R>) -> Self {
        Self {
            headings: Vec::new(),
            rows: rows.into_iter().map(|row| (row, Vec::new())).collect(),
        }
    }

    /// A heading that starts with `>` makes its column right-aligned.
    pub fn column<T: ToString>(mut self, heading: &'static str, cell: impl Fn(R) -> T) -> Self {
        self.headings.push(heading);
        for (row, cells) in &mut self.rows {
            cells.push(cell(*row).to_string());
        }
        self
    }

    /// The column that names a row's topic and partition, such as `orders-0`.
    pub fn partition<T: Display>(self, name: impl Fn(R) -> (T, i32)) -> Self {
        self.column("PARTITION", |row| {
            let (topic, partition) = name(row);
            format!("{topic}-{partition}")
        })
    }

    pub fn table(self) -> Table {
        let mut table = Table::new(&self.headings);
        for (_, cells) in self.rows {
            table.row(cells);
        }
        table
    }
}

/// The tables that have rows, each followed by a blank line.
pub fn sections(tables: impl IntoIterator<Item = Table>) -> String {
    let filled = tables.into_iter().filter(|table| !table.is_empty());
    filled.map(|table| table.render() + "\n").collect()
}
