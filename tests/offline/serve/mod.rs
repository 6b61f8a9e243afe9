//! `serve`, as a client of the protocol sees it. `tests/kafka/serve` has the real clients.

mod access;
mod choices;
mod damage;
mod records;
mod sources;

use std::ffi::OsStr;

use crate::support::run::run;
use crate::support::serve::Server;
use crate::support::wire::{Client, Consumed};
use crate::support::writer::{Batch, Fate, Log};

#[track_caller]
fn serve(dir: impl AsRef<OsStr>, flags: &str) -> Server {
    run("serve").arg(dir).words(flags).serving()
}

impl Server {
    fn client(&self) -> Client {
        Client::to(&self.address)
    }
}

/// What a consumer keeps of `log`, if the server gives it the batches that `keep` accepts.
fn stored(log: &Log, keep: impl Fn(&Batch, Option<Fate>) -> bool) -> Consumed {
    let is_data = |batch: &Batch| !batch.control && !batch.messages.is_empty();
    let batches = log.fates().into_iter();
    let batches = batches.filter(|&(batch, fate)| {
        is_data(batch) && batch.last_offset >= log.start_offset() && keep(batch, fate)
    });
    Consumed {
        batches: batches.map(|(batch, _)| batch.encode()).collect(),
        error: None,
    }
}

fn all(log: &Log) -> Consumed {
    stored(log, |_, _| true)
}

fn committed(log: &Log) -> Consumed {
    let end = log.last_stable_offset();
    stored(log, |batch, fate| {
        end > log.start_offset() && batch.last_offset < end && fate != Some(Fate::Aborted)
    })
}
