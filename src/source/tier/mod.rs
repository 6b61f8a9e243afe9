//! Remote tiers: their folders, what `__remote_log_metadata` says of them, and their brokers.

mod folder;
mod names;
mod uploads;

pub(super) use folder::TierFolder;
pub(super) use names::{Layout, ObjectName};
pub(super) use uploads::RemoteLogMetadata;
