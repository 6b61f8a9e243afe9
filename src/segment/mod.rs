//! The bytes of a `.log` file: batches, records, and the way past damage.
//!
//! A [`Walk`] finds each batch and checks its [`Header`]. A [`BatchDecoder`] gives its [`Records`].

mod bounds;
mod codec;
mod decoder;
mod encode;
mod fault;
mod header;
mod inflate;
mod legacy;
mod records;
mod resync;
mod step;
mod walk;

pub use bounds::Bounds;
pub use codec::Codec;
pub use decoder::BatchDecoder;
pub use encode::write_batch;
pub use fault::Fault;
pub use header::{
    FIRST_RESTORED_PRODUCER_ID, Header, LEADER_EPOCH_AT, LENGTH_AT, LOG_OVERHEAD, MAGIC_AT,
    MIN_LENGTH, PRODUCER_ID_AT, TimestampType, V2_CHECKSUMMED_AT, V2_CRC_AT, V2_RECORDS_AT,
};
pub use inflate::Inflater;
pub use records::{Headers, Marker, OwnedRecords, Record, Records};
pub use step::{Place, Skipped, Step};
pub use walk::Walk;
