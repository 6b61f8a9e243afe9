//! A partition's segments in a remote tier, alone or as the older part of a broker's log.

mod chain;
mod logs;
mod remote_segment;

pub use chain::{Chain, Relation, Unused};
pub use remote_segment::{Presence, RemoteSegment, Tier, UploadState};
