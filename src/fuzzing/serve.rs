//! The request path of `serve`, over `testdata/broker`.

use std::sync::LazyLock;

use crate::cluster::StaticConfig;
use crate::diagnostic::Diagnostics;
use crate::log::ReadOptions;
use crate::serve::{Broker, Notices, Options, converse_in_memory};
use crate::source::Source;
use crate::storage::Location;

/// Answers `data` as the bytes that one connection sends.
pub fn requests(data: &[u8]) {
    converse_in_memory(data, broker());
}

/// Its idle timeout is zero, so it keeps no request waiting.
pub(crate) fn broker() -> &'static Broker {
    static BROKER: LazyLock<Broker> = LazyLock::new(|| {
        let paths = vec![Location::local(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/testdata/broker"
        ))];
        let source = Source::open(
            paths,
            ReadOptions::default(),
            StaticConfig::default(),
            Diagnostics::default(),
        );
        Broker::new(source.unwrap(), Options::default(), Notices::new(|_| {})).unwrap()
    });
    &BROKER
}
