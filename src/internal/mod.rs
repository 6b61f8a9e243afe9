//! The records that Kafka writes for itself.
