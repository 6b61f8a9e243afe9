//! The bytes of a `.log` file: batches, records, and the way past damage.

mod codec;
mod fault;
mod header;
mod legacy;
mod order;
mod records;
mod resync;
mod walk;

pub use codec::{Codec, Inflater};
pub use fault::Fault;
pub use header::{Header, LEADER_EPOCH_AT, TimestampType};
pub use order::Bounds;
pub use records::{Decoder, Headers, Marker, OwnedRecords, Record, Records};
pub use walk::{Place, Skipped, Step, Walk};
