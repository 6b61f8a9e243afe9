//! Finds the folders that a deleted topic has left behind.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::ServeError;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::{LeftoverReason, Log};
use crate::source::{Replica, Source, choose};

/// A partition's best folder, and its log mended from the others. `None` if it cannot be listed.
pub type Folder = (Arc<Replica>, Option<Arc<Log>>);

/// The partitions, in order, of the topic with this name or id. There is at least one.
pub fn find(source: &Source, topic: &str) -> Result<Vec<Folder>, ServeError> {
    // A broker that was down when the topic was deleted renames its folders to `-stray`.
    let is_deleted = |replica: &Replica| {
        use LeftoverReason::{DeletedPartition, StrayReplica};
        matches!(replica.leftover(), Some(DeletedPartition | StrayReplica))
    };
    let is_named =
        |it: &Replica| it.name().topic == topic || it.topic_id().as_deref() == Some(topic);
    let replicas = source.replicas().iter();
    let mut replicas = Vec::from_iter(
        replicas
            .filter(|it| is_deleted(it) && is_named(it))
            .cloned(),
    );
    if replicas.is_empty() {
        return Err(ServeError::NotDeleted(topic.to_owned()));
    }
    let ids = BTreeSet::from_iter(replicas.iter().filter_map(|replica| replica.topic_id()));
    if ids.len() > 1 {
        let (topic, ids) = (topic.to_owned(), Vec::from_iter(ids).join(", "));
        return Err(ServeError::DeletedTwice { topic, ids });
    }
    replicas.sort_by_key(|replica| replica.name().partition);
    let partitions = replicas.chunk_by(|a, b| a.name().partition == b.name().partition);
    Ok(partitions.map(|copies| best_of(copies, source)).collect())
}

fn best_of(copies: &[Arc<Replica>], source: &Source) -> Folder {
    let diagnostics = source.diagnostics();
    let index = choose(copies).map_or(0, |choice| {
        diagnostics.report(choice.reason);
        diagnostics.extend(choice.conflicts);
        choice.index
    });
    let best = &copies[index];
    let others = copies.iter().filter(|other| !Arc::ptr_eq(other, best));
    if let Some(tier) = others
        .clone()
        .find(|it| it.is_remote() && !best.is_remote())
    {
        let message = "a deleted topic's tier does not continue its broker's folder; \
                       serve the tier on its own for the older records";
        diagnostics.report(Diagnostic::warning(Code::UnreadFile, tier.path(), message).unread());
    }
    let mended = |_| best.mended_from(others.map(|other| &**other), diagnostics.clone());
    (Arc::clone(best), best.log().and_then(mended))
}
