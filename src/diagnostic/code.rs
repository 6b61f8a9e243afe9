//! The kinds of diagnostic. Scripts match on their names, so a name never changes.

use serde::Serialize;

/// `docs/findings.md` and `docs/compaction.md` explain each code that a report can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    // Damaged bytes in a segment.
    BadCompression,
    BadCrc,
    BadLeaderEpoch,
    BadLength,
    BadMagic,
    BadOffset,
    BadRecords,
    Hole,
    OverLimit,
    OverlappingSegments,
    TornWrite,
    TruncatedSegment,
    Unreadable,
    ZeroTail,

    // Offsets that are absent, and what follows from that.
    LostMarker,
    MissingEnd,
    MissingLogFile,
    MissingOffsets,
    MissingStart,
    OffsetInDoubt,
    SalvagedGap,
    StartBeyondEnd,
    Tiered,
    UnreadFile,

    // Indexes.
    BadIndex,
    BadTimeIndex,
    BadTxnIndex,
    MissingIndex,
    UntrimmedIndex,

    // The other files of a log directory.
    BadCheckpoint,
    BadMetaProperties,
    BadMetadataSnapshot,
    BadPartitionMetadata,
    BadProducerSnapshot,
    BadQuorumState,
    DuplicatePartition,
    EpochMismatch,
    ForeignFile,
    ForeignFolder,
    MissingMetaProperties,
    MissingMetadataSnapshot,
    TopicIdMismatch,
    UnassignedReplica,
    UnknownTopicId,

    // `salvage`.
    DeletedRecordsRestored,
    LeftoverSkipped,

    // `rebuild-metadata`, whose own page explains them.
    AmbiguousTopic,
    DamagedLeader,
    MissingPartition,
    MissingReplica,
    ReplicaSetAside,
    StrayRestored,
    TopicLeftOut,
    TopicMayBeDeleted,

    // `compaction`.
    CheckpointBeyondEnd,
    DuplicateKey,
    ExpiryUnknown,
    GapInActiveSegment,
    KeyResurrected,
    LogStartUnexplained,
    LogTruncated,
    MarkerLost,
    NoEarlierCopy,
    NoLaterCopy,
    OtherReplica,
    PolicyUnknown,
    RecordAdded,
    RecordAltered,
    RecordLost,
    RecordsUnreadable,
    RemovedBeforeHorizon,
    RemovedEarly,
    TailTruncated,
    TopicRecreated,
    UncleanableRecordLost,
    UncleanedRecord,
    UnseenWrites,
    ValueLost,

    // How the source was read. No report lists these as findings.
    ForkedReplica,
    FutureReplica,
    HeldBack,
    IncompleteKeys,
    LogReplaced,
    MissingCoordinator,
    MissingSchemas,
    MoreReplicaChoices,
    RenamedFolder,
    ReplicaChoice,
    SkippedRecords,
    UnfinishedMetadataTransaction,
    UnfinishedSalvage,
}
