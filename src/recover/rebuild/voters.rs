//! The controllers of a dynamic quorum, which its metadata log must name.

use std::str::FromStr;

use anyhow::{Result, ensure};

use super::disks::{Disk, is_usable_id};
use crate::cluster::StaticConfig;

#[derive(Clone, Debug)]
pub struct Voter {
    pub id: i32,
    pub host: String,
    pub port: u16,
    /// The `directory.id` of its metadata directory.
    pub directory_id: String,
}

/// Takes `ID@HOST:PORT:DIRECTORY_ID`, as `kafka-storage format --initial-controllers` does.
impl FromStr for Voter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (id, rest) = text.trim().split_once('@')?;
            let (address, directory_id) = rest.rsplit_once(':')?;
            let (host, port) = address.rsplit_once(':')?;
            let voter = Self {
                id: id.parse().ok().filter(|&id| id >= 0)?,
                host: host.trim_matches(['[', ']']).to_owned(),
                port: port.parse().ok()?,
                directory_id: directory_id.to_owned(),
            };
            (!voter.host.is_empty() && is_usable_id(directory_id)).then_some(voter)
        };
        parse().ok_or("expected ID@HOST:PORT:DIRECTORY_ID, with the directory.id from that controller's meta.properties")
    }
}

/// A quorum with a wrong voter starts without a word, and then elects no leader.
pub(super) fn check(voters: &[Voter], disks: &[Disk<'_>], config: &StaticConfig) -> Result<()> {
    let has = |name: &str| config.0.get(name).is_some_and(|value| !value.is_empty());
    let is_dynamic = has("controller.quorum.bootstrap.servers") && !has("controller.quorum.voters");
    ensure!(
        !(is_dynamic && voters.is_empty()),
        "these settings are those of a dynamic quorum, so its voters must be named with --initial-controllers"
    );
    for (index, voter) in voters.iter().enumerate() {
        let (id, directory_id) = (voter.id, &voter.directory_id);
        let mut earlier = voters[..index].iter();
        ensure!(
            earlier.all(|it| it.id != id && it.directory_id != *directory_id),
            "--initial-controllers names node {id}, or its directory, twice"
        );
        if let Some(disk) = disks.iter().find(|disk| disk.id == directory_id) {
            ensure!(
                disk.node == id,
                "--initial-controllers gives node {id} the directory {directory_id}, which is node {}'s",
                disk.node
            );
        }
    }
    Ok(())
}
