//! Everything that a command has to say beside its result, and what that leaves uncovered.

mod code;
mod coverage;
mod message;
mod sink;

pub use code::Code;
pub use coverage::Coverage;
pub use message::{Broker, BrokerAction, Diagnostic, Offsets, Severity, Shortfall};
pub use sink::Diagnostics;
