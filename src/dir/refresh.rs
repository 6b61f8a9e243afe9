//! Looks again at the directories of a running broker.
