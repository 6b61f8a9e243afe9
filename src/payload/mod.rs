//! Keys and values in Schema Registry framing.
