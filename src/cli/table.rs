//! Columns of plain text, which `awk` and `sort` can take too. On a terminal they fit its width.

use std::fmt::Write;
use std::io;
use std::iter::repeat_n;

use unicode_width::UnicodeWidthStr;

use super::style::STRONG;
use crate::util::text;

const GAP: usize = 2;
/// Where a row goes on if it needs another line.
const INDENT: usize = 4;

#[derive(Default)]
pub struct Table {
    columns: Vec<Column>,
}

/// Its cells share one string, since a table may have millions of rows.
struct Column {
    is_right_aligned: bool,
    text: String,
    /// Where each cell ends in `text`. The first is the heading.
    ends: Vec<usize>,
}

/// Where a column stands on its line.
struct Place {
    start: usize,
    width: usize,
    starts_line: bool,
}

impl Column {
    fn push(&mut self, cell: &[u8]) {
        self.text += &text::escape(cell);
        self.ends.push(self.text.len());
    }

    fn cell(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |above| self.ends[above]);
        &self.text[start..self.ends[row]]
    }

    /// Cells that are wider than `most` do not count, so that one long name moves no other row.
    fn width(&self, most: usize) -> usize {
        let widths = (0..self.ends.len()).map(|row| self.cell(row).width());
        widths.filter(|&width| width <= most).max().unwrap_or(0)
    }
}

impl Table {
    /// A heading that starts with `>` makes its column right-aligned.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        for heading in headings {
            table.column(heading, [""; 0]);
        }
        table
    }

    /// Adds a column, which must have a cell for each row.
    pub fn column(&mut self, heading: &str, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut column = Column {
            is_right_aligned: heading.starts_with('>'),
            text: String::new(),
            ends: Vec::new(),
        };
        column.push(heading.trim_start_matches('>').as_bytes());
        cells.into_iter().for_each(|it| column.push(it.as_ref()));
        self.columns.push(column);
    }

    /// Cells that are left out at the end are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut cells = cells.into_iter().fuse();
        for column in &mut self.columns {
            column.push(cells.next().as_ref().map_or(&[], AsRef::as_ref));
        }
    }

    fn lines(&self) -> usize {
        self.columns.first().map_or(0, |column| column.ends.len())
    }

    pub fn is_empty(&self) -> bool {
        self.lines() <= 1
    }

    /// Ends with a newline.
    pub fn render(self) -> String {
        let terminal = terminal_size::terminal_size_of(io::stdout());
        self.render_within(terminal.map_or(usize::MAX, |(width, _)| width.0.into()))
    }

    /// Nothing is cut: a cell that does not fit goes on the next line.
    fn render_within(&self, room: usize) -> String {
        let (places, mut out) = (self.places(room), String::new());
        for row in 0..self.lines() {
            let (mut line, mut at) = (String::new(), 0);
            for (column, place) in self.columns.iter().zip(&places) {
                let (cell, width) = (column.cell(row), column.cell(row).width());
                if cell.is_empty() {
                    continue;
                }
                let mut start = place.start;
                if column.is_right_aligned {
                    start += place.width.saturating_sub(width);
                }
                if start + width > room {
                    start = start.min(INDENT);
                }
                if at > 0 && (place.starts_line || at + GAP > start) {
                    line.push('\n');
                    at = 0;
                }
                line.extend(repeat_n(' ', start - at));
                line += cell;
                at = start + width;
            }
            let _ = match row {
                0 => writeln!(out, "{STRONG}{line}{STRONG:#}"),
                _ => writeln!(out, "{}", line.trim_end()),
            };
        }
        out
    }

    fn places(&self, room: usize) -> Vec<Place> {
        let widths = |most| Vec::from_iter(self.columns.iter().map(|it| it.width(most)));
        let mut widths_used = widths(usize::MAX);
        if widths_used.iter().sum::<usize>() + GAP * self.columns.len() > room.saturating_add(GAP) {
            widths_used = widths(room / 3);
        }
        let mut next = 0;
        let place = |width| {
            let starts_line = next > 0 && next + width > room;
            let start = if starts_line { INDENT } else { next };
            next = start + width + GAP;
            Place {
                start,
                width,
                starts_line,
            }
        };
        widths_used.into_iter().map(place).collect()
    }
}

/// A cell for something that may not be known.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(room: usize) -> Vec<String> {
        let mut table = Table::new(&["TOPIC", ">SIZE", "POLICY", ""]);
        table.row(["a", "1", "delete", "kept by a slow group"]);
        table.row(["a-long-topic-name", "12345", "compact"]);
        let text = anstream::adapter::strip_str(&table.render_within(room)).to_string();
        text.lines().map(str::to_owned).collect()
    }

    #[test]
    fn with_room_each_row_is_a_line() {
        let expected = [
            "TOPIC               SIZE  POLICY",
            "a                      1  delete   kept by a slow group",
            "a-long-topic-name  12345  compact",
        ];
        assert_eq!(rendered(55), expected);
    }

    #[test]
    fn a_long_cell_takes_a_line_of_its_own() {
        let expected = [
            "TOPIC   SIZE  POLICY",
            "a          1  delete",
            "    kept by a slow group",
            "a-long-topic-name",
            "       12345  compact",
        ];
        assert_eq!(rendered(30), expected);
    }

    #[test]
    fn no_line_is_wider_than_the_terminal_and_no_word_is_lost() {
        let words = |room| {
            rendered(room)
                .join(" ")
                .split_whitespace()
                .collect::<String>()
        };
        for room in 24..60 {
            assert!(rendered(room).iter().all(|it| it.len() <= room), "{room}");
            assert_eq!(words(room), words(usize::MAX));
        }
    }
}
