//! Reading records: all those that a query asks for, or any one at random through the catalog.

pub mod catalog;
pub mod decode;
mod filter;
mod formats;
pub mod inventory;
mod latest;
mod range;
pub mod render;
mod request;
mod run;
mod schemas;
mod tally;
mod window;

pub use filter::Filter;
pub use formats::FormatChoice;
pub use latest::LatestOffsets;
pub use range::OffsetRange;
pub use request::{Query, Target};
pub use run::Delivery;
pub use tally::{PassedOver, Tally};
pub use window::{NO_TIMESTAMP, TimeWindow};
