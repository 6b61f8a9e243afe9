//! Small tools that know nothing of Kafka's files.

mod cursor;
pub mod key_table;
pub mod text;

pub use cursor::Cursor;
