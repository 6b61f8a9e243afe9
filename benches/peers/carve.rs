//! Carving an image, beside reading it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::data::USUAL;
use crate::measure::{self, at_most, command, heading, median, ours, row, seconds};

const GB: usize = 1_000_000_000;

struct Image {
    folder: TempDir,
    out: TempDir,
}

impl Image {
    /// Each GB is the start of the usual segment, which cuts a batch, and then noise.
    fn new(gigabytes: usize, percent_batches: usize) -> Self {
        let [folder, out] =
            [(); 2].map(|()| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let (image, segment) = (Self { folder, out }, USUAL.data().first_segment());
        let (mut file, mut noise) = (File::create(image.path()).unwrap(), vec![0; GB / 100]);
        for _ in 0..gigabytes {
            let size = noise.len() * percent_batches;
            std::io::copy(
                &mut File::open(&segment).unwrap().take(size as u64),
                &mut file,
            )
            .unwrap();
            for seed in percent_batches..100 {
                fastrand::Rng::with_seed(seed as u64).fill(&mut noise);
                file.write_all(&noise).unwrap();
            }
        }
        file.sync_all().unwrap();
        image
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("image")
    }

    fn carve(&self) -> Command {
        fs::remove_dir_all(&self.out).unwrap();
        rustix::fs::sync();
        let mut carve = ours("carve", &self.path(), "");
        carve.arg(self.out.path());
        carve
    }

    /// Only copies the batches and flushes them, as `carve` must too.
    fn copy(&self, percent_batches: usize) -> Command {
        let _ = fs::remove_file(self.out.path().join("copy"));
        rustix::fs::sync();
        let words = format!("of=copy bs=1MB count={} conv=fsync", percent_batches * 10);
        let mut dd = command("dd", words.split(' '));
        dd.arg(format!("if={}", self.path().display()));
        dd.current_dir(&self.out);
        dd
    }

    /// How many times the usual segment's records the output holds.
    fn share_found(&self) -> f64 {
        let report = measure::report(ours("verify", self.out.path(), ""));
        report["checked"]["records"].as_f64().unwrap() / USUAL.data().records as f64
    }
}

pub fn images() {
    heading(&[
        "Batches in the image",
        "Cache",
        "`carve`",
        "`cat`",
        "Times `cat`",
        "`dd` of the batches",
    ]);
    for percent in [5, 95] {
        let image = Image::new(1, percent);
        for cache in ["warm", "cold"] {
            let prepared = |command| {
                if cache == "cold" {
                    measure::evict(image.folder.path());
                }
                command
            };
            let time = median(|| measure::finding_damage(prepared(image.carve())));
            assert!((image.share_found() * 100.0 - percent as f64).abs() < 0.1);
            let cat = median(|| measure::once(&mut prepared(command("cat", [image.path()]))));
            let (share, ratio) = (format!("{percent}%"), at_most(time / cat, 3.0));
            let copy = seconds(median(|| measure::once(&mut prepared(image.copy(percent)))));
            row(&[&share, cache, &seconds(time), &seconds(cat), &ratio, &copy]);
        }
    }
}

pub fn growth() {
    let image = Image::new(10, 5);
    let memory = measure::peak_memory_exiting_with(1, image.carve());
    assert!((image.share_found() - 0.5).abs() < 0.01);
    println!(
        "`carve` of an image of 10 GB peaks at {} MiB.",
        at_most(memory, 256.0)
    );
}
