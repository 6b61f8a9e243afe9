//! The new cluster's feature levels.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::release::{ELR_VERSION, METADATA_VERSION, Release};
use crate::cluster::{Image, StaticConfig};

pub(super) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";

pub(super) struct Features {
    pub levels: BTreeMap<String, i16>,
    /// A default for all brokers to add, which eligible leader replicas need.
    pub min_insync_replicas: Option<String>,
    /// Whether eligible leader replicas are off only for want of that default.
    pub is_elr_withheld: bool,
}

impl Features {
    /// The old cluster's levels if it was on this release, and otherwise the release's defaults.
    pub fn of(release: Release, old: Option<&Image>, config: &StaticConfig) -> Result<Self> {
        let old_version = old.and_then(|it| it.features.get(METADATA_VERSION).copied());
        let (name, version) = (release.name, release.metadata_version());
        ensure!(
            old_version <= Some(version),
            "the old metadata log has {METADATA_VERSION} {}, and release {name} only {version}; give the release that the cluster ran",
            old_version.unwrap_or_default()
        );
        let same = old.filter(|_| old_version == Some(version));
        let mut levels = same.map_or_else(|| release.features(), |it| it.features.clone());

        // Kafka pins this default when it turns the feature on. A guess would override every
        // broker's own setting, and could weaken `acks=all`.
        let defaults = old.and_then(|image| image.broker_config(None));
        let lacks_default = levels.contains_key(ELR_VERSION)
            && !defaults.is_some_and(|it| it.contains_key(MIN_INSYNC_REPLICAS));
        let given = config.0.get(MIN_INSYNC_REPLICAS).filter(|_| lacks_default);
        ensure!(
            given.is_none_or(|text| text.parse::<i32>().is_ok_and(|count| count > 0)),
            "{MIN_INSYNC_REPLICAS} must be a number above 0"
        );
        let is_elr_withheld = lacks_default && given.is_none();
        if is_elr_withheld {
            levels.remove(ELR_VERSION);
        }
        Ok(Self {
            levels,
            min_insync_replicas: given.cloned(),
            is_elr_withheld,
        })
    }
}
