//! The commands that write a log directory for a broker to start on.

pub mod salvage;
