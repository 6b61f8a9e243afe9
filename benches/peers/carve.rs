//! Carving an image of 1 GB, beside reading it.

use std::fs::{self, File};
use std::io::{Read, Write};

use crate::data::USUAL;
use crate::measure::{self, at_most, command, heading, median, ours, row, seconds};

const IMAGE_BYTES: usize = 1_000_000_000;

pub fn images() {
    let data = USUAL.data();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (image, out) = (home.path().join("image"), home.path().join("out"));
    heading(&["Batches in the image", "`carve`", "`cat`", "Times `cat`"]);
    // Either share cuts a batch, which `carve` reports.
    for percent in [5, 95] {
        let (mut file, mut noise) = (File::create(&image).unwrap(), vec![0; IMAGE_BYTES / 100]);
        let segment = File::open(data.first_segment()).unwrap();
        std::io::copy(&mut segment.take((noise.len() * percent) as u64), &mut file).unwrap();
        for seed in percent..100 {
            fastrand::Rng::with_seed(seed as u64).fill(&mut noise);
            file.write_all(&noise).unwrap();
        }
        file.sync_all().unwrap();
        let carve = || {
            let _ = fs::remove_dir_all(&out);
            let mut carve = ours("carve", &image, "");
            carve.arg(&out);
            carve
        };
        let time = median(|| measure::finding_damage(carve()));
        let report = measure::report(ours("verify", &out, ""));
        let share = report["checked"]["records"].as_f64().unwrap() / data.records as f64;
        assert!((share * 100.0 - percent as f64).abs() < 0.1, "{share}");
        let cat = measure::time(command("cat", [&image]));
        let ratio = at_most(time / cat, 3.0);
        row(&[
            &format!("{percent}%"),
            &seconds(time),
            &seconds(cat),
            &ratio,
        ]);
    }
}
