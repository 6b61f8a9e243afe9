//! Tables described column by column, and reports made of several tables.

use std::fmt::Display;

use super::output::Table;

/// A table in which each heading stands beside the function that fills its column.
pub struct Columns<R> {
    rows: Vec<R>,
    table: Table,
}

impl<R: Copy> Columns<R> {
    pub fn of(rows: impl IntoIterator<Item = R>) -> Self {
        Self {
            rows: rows.into_iter().collect(),
            table: Table::default(),
        }
    }

    /// A heading that starts with `>` makes its column right-aligned.
    pub fn column<T: ToString>(mut self, heading: &'static str, cell: impl Fn(R) -> T) -> Self {
        let cells = self.rows.iter().map(|&row| cell(row).to_string());
        self.table.column(heading, cells);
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
        self.table
    }
}

/// The tables that have rows, each followed by a blank line.
pub fn sections(tables: impl IntoIterator<Item = Table>) -> String {
    let filled = tables.into_iter().filter(|table| !table.is_empty());
    // Joined onto the first, which may be large.
    let texts = filled.map(|table| table.render() + "\n");
    texts.reduce(|all, next| all + &next).unwrap_or_default()
}
