//! Looks again at the partition directory of a running broker.
