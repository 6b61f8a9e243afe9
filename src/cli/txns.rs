//! `txns`.

use super::Status;

/// Not built yet.
#[derive(clap::Args)]
pub struct Args {}

pub(super) fn run(_args: Args) -> anyhow::Result<Status> {
    anyhow::bail!("`txns` is not built yet")
}
