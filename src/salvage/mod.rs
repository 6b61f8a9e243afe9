//! `salvage`.
