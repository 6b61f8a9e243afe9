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
    FallingLeaderEpoch,
    Hole,
    OverLimit,
    OverlappingSegments,
    TornWrite,
    TruncatedSegment,
    UnloadableSegment,
    Unreadable,
    WrongOffsetDeltas,
    ZeroTail,

    // What `carve` cannot vouch for.
    Carved,
    EmbeddedBatch,
    UnprovedBatch,

    // How the data was packed.
    BadArchive,
    CompressedSegment,

    // Offsets that are absent, and what follows from that.
    LogStartInDoubt,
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

    // Remote tiers.
    MissingObject,
    OrphanObject,
    OverlappingObjects,
    TierConflict,

    // Indexes.
    BadIndex,
    BadTimeIndex,
    BadTxnIndex,
    MissingIndex,
    UntrimmedIndex,

    // The other files of a log directory.
    BadCheckpoint,
    BadMetaProperties,
    BadMetadataLog,
    BadMetadataSnapshot,
    BadPartitionMetadata,
    BadProducerSnapshot,
    BadQuorumState,
    DuplicatePartition,
    EpochMismatch,
    ForeignFile,
    ForeignFolder,
    LeaderEpochAhead,
    MissingMetaProperties,
    MissingMetadataLog,
    MissingMetadataSnapshot,
    NodeIdMismatch,
    OlderRelease,
    ProducerIdAhead,
    StrayReplica,
    TopicIdMismatch,
    UnassignedReplica,
    UnknownTopicId,

    // `salvage`.
    DeletedRecordsRestored,
    LeftoverSkipped,
    OpenTransactionAborted,
    MetadataLogSkipped,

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
    LagUnknown,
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
    RemovedBeforeLag,
    RemovedEarly,
    TailTruncated,
    TopicRecreated,
    UncleanableRecordLost,
    UncleanedRecord,
    UnseenWrites,
    ValueLost,

    // Between replicas.
    ForkedReplica,

    // How the source was read. No report lists these as findings.
    FutureReplica,
    HeldBack,
    IncompleteKeys,
    LogReplaced,
    MendedFromReplica,
    MissingCoordinator,
    MissingSchemas,
    MoreReplicaChoices,
    RenamedFolder,
    ReplicaChoice,
    SkippedRecords,
    Spooling,
    UnfinishedMetadataTransaction,
    UnfinishedSalvage,
}

impl Code {
    /// Whether it names bytes of a `.log` file that are not an intact batch.
    pub fn is_damage(self) -> bool {
        matches!(
            self,
            Self::BadCompression
                | Self::BadCrc
                | Self::BadLength
                | Self::BadMagic
                | Self::BadOffset
                | Self::BadRecords
                | Self::Hole
                | Self::TornWrite
                | Self::TruncatedSegment
                | Self::ZeroTail
        )
    }
}
