//! `compaction`.
