//! Changes to a cleaned log that leave every CRC good.

use std::collections::HashMap;
use std::fs;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::row;
use super::workload::Kind;
use crate::oracle::Record;
use crate::support::files::files_ending;
use crate::support::run::run;
use crate::support::writer::{Batch, reseal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tampering {
    LoseNewestValue,
    LoseTombstone,
    LoseMarker,
    LoseAnyBatch,
    AlterValue,
    AlterTimestamp,
    AddRecord,
}

pub const ALL: [Tampering; 7] = {
    use Tampering::*;
    [
        LoseNewestValue,
        LoseTombstone,
        LoseMarker,
        LoseAnyBatch,
        AlterValue,
        AlterTimestamp,
        AddRecord,
    ]
};

/// One topic in an earlier and a later copy.
pub struct Scene<'a> {
    pub dirs: [&'a Path; 2],
    pub records: [&'a [Record]; 2],
    pub topic: &'a str,
    pub kind: Kind,
    /// If not, a loss need only keep the verdict from being `ok`.
    pub is_provable: bool,
    pub has_writes: bool,
}

struct Stored {
    path: PathBuf,
    range: Range<usize>,
    bytes: Vec<u8>,
    offsets: RangeInclusive<i64>,
}

impl Stored {
    fn all(folder: &Path) -> Vec<Self> {
        let mut batches = Vec::new();
        for path in files_ending(folder, ".log") {
            let (file, mut at) = (fs::read(&path).unwrap(), 0);
            while at < file.len() {
                let int =
                    |from: usize| i32::from_be_bytes(file[at + from..][..4].try_into().unwrap());
                let base = i64::from_be_bytes(file[at..][..8].try_into().unwrap());
                let range = at..at + 12 + int(8) as usize;
                let (bytes, offsets) = (
                    file[range.clone()].to_vec(),
                    base..=base + i64::from(int(23)),
                );
                at = range.end;
                batches.push(Self {
                    path: path.clone(),
                    range,
                    bytes,
                    offsets,
                });
            }
        }
        batches
    }

    fn is_marker(&self) -> bool {
        self.bytes[22] & 0x20 != 0
    }

    fn producer(&self) -> &[u8] {
        &self.bytes[43..51]
    }

    fn flipped(&self, at: usize) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes[at] ^= 1;
        reseal(&mut bytes);
        bytes
    }
}

impl Scene<'_> {
    /// Expects each tampering that the log has a place for to be caught, and returns those.
    pub fn try_all(&self, rng: &mut Rng) -> Vec<Tampering> {
        let mut tried = Vec::new();
        let batches = Stored::all(&self.dirs[1].join(format!("{}-0", self.topic)));
        for tampering in ALL {
            let choices: Vec<_> = (0..batches.len())
                .filter_map(|place| Some((place, self.replacement(tampering, &batches, place)?)))
                .collect();
            let Some((place, bytes)) = rng.choice(choices) else {
                continue;
            };
            let batch = &batches[place];
            let intact = fs::read(&batch.path).unwrap();
            fs::write(
                &batch.path,
                [
                    &intact[..batch.range.start],
                    &bytes,
                    &intact[batch.range.end..],
                ]
                .concat(),
            )
            .unwrap();
            self.expect_caught(
                tampering,
                &format!("{tampering:?} in {} at {:?}", self.topic, batch.offsets),
            );
            fs::write(&batch.path, intact).unwrap();
            tried.push(tampering);
        }
        tried
    }

    fn expect_caught(&self, tampering: Tampering, what: &str) {
        let [before, after] = self.dirs;
        let output = run("compaction")
            .arg(after)
            .arg("--before")
            .arg(before)
            .args(["-t", self.topic, "--json"])
            .output();
        let report = output.json();
        let row = row(&report, self.topic);
        if self.is_provable || tampering != Tampering::LoseNewestValue {
            assert_eq!(
                (output.code, &row["verdict"]),
                (1, &"violation".into()),
                "{what}: {row}"
            );
        }
        assert_ne!(row["verdict"], "ok", "{what}");
        // To `diff`, a tombstone that is gone or a record that is not yet cleaned is no difference.
        if !self.has_writes && !matches!(tampering, Tampering::LoseTombstone | Tampering::AddRecord)
        {
            let report = run("diff")
                .arg(before)
                .arg(after)
                .args(["-t", self.topic])
                .report(1);
            assert_eq!(report["partitions"][0]["verdict"], "diverged", "{what}");
        }
    }

    /// The bytes to put in a batch's place, if it suits the tampering.
    fn replacement(
        &self,
        tampering: Tampering,
        batches: &[Stored],
        place: usize,
    ) -> Option<Vec<u8>> {
        let (batch, [before, after]) = (&batches[place], self.records);
        let is_old = |offset: i64| before.last().is_some_and(|last| offset <= last.offset);
        let held = |batch: &Stored| -> Vec<_> {
            after
                .iter()
                .filter(|record| batch.offsets.contains(&record.offset) && is_old(record.offset))
                .collect()
        };
        // A consumer cannot tell what lies behind an open transaction, so no key counts that has a later record.
        let newest: HashMap<_, _> = after
            .iter()
            .map(|record| (&record.key, record.offset))
            .collect();
        let holds_newest = |has_value: bool| {
            held(batch).iter().any(|record| {
                record.committed
                    && record.value.is_some() == has_value
                    && newest[&record.key] == record.offset
            })
        };
        match tampering {
            Tampering::LoseNewestValue => holds_newest(true).then(Vec::new),
            Tampering::LoseTombstone => {
                (self.kind == Kind::Keeping && holds_newest(false)).then(Vec::new)
            }
            Tampering::LoseAnyBatch => {
                (self.kind == Kind::Plain && !held(batch).is_empty()).then(Vec::new)
            }
            Tampering::LoseMarker => {
                let last = batches[..place]
                    .iter()
                    .rfind(|earlier| earlier.producer() == batch.producer())?;
                (batch.is_marker() && is_old(*batch.offsets.end()) && !held(last).is_empty())
                    .then(Vec::new)
            }
            Tampering::AlterTimestamp => (!held(batch).is_empty()).then(|| batch.flipped(34)),
            Tampering::AlterValue => {
                let value = held(batch)
                    .into_iter()
                    .filter_map(|record| record.value.as_ref())
                    .find(|value| value.len() > 16)?;
                let at = batch
                    .bytes
                    .windows(value.len())
                    .position(|window| window == value);
                at.filter(|_| batch.bytes[22] & 7 == 0)
                    .map(|at| batch.flipped(at))
            }
            Tampering::AddRecord => {
                // A record goes into the gap before the batch, where the earlier copy has none either.
                let offset = batch.offsets.start() - 1;
                let is_gap = place > 0
                    && batches[place - 1].path == batch.path
                    && *batches[place - 1].offsets.end() < offset;
                let is_hidden = offset < after.first()?.offset;
                let was_gone =
                    is_old(offset) && before.iter().all(|record| record.offset != offset);
                (is_gap && was_gone && !is_hidden)
                    .then(|| [Batch::of(offset..offset + 1).encode(), batch.bytes.clone()].concat())
            }
        }
    }
}
