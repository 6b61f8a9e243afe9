//! Small tools that know nothing of Kafka's files.

pub mod cursor;
pub mod key_table;
pub mod pool;
pub mod text;
pub mod varint;

pub use cursor::Cursor;
