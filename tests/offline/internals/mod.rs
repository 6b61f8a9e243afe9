//! `metadata`, `groups` and `txns`: against a real broker's stored answers, and on logs written here
//! for what a broker cannot be made to do.

mod groups;
mod metadata;
pub mod records;
mod stored;
mod timeline;
mod txns;

use serde_json::Value;

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}
