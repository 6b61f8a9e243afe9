//! Reading a tarball in place, beside reading the folder and beside unpacking it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::data::{TOPIC, USUAL, value};
use crate::measure::{self, at_most, command, heading, median, ours, row, seconds};
use crate::support::run::Run;

pub fn in_place() {
    let data = USUAL.data();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [plain, packed, out] = ["a.tar", "a.tar.gz", "out"].map(|name| home.path().join(name));
    let tar = |words: &str, archive: &Path, folder: &Path| {
        let mut tar = command("tar", words.split(';').map(OsStr::new));
        tar.arg(archive).arg("-C").arg(folder).arg(".");
        measure::once(&mut tar)
    };
    tar("-cf", &plain, &data.dir);
    tar("-I;gzip -1;-cf", &packed, &data.dir);
    rustix::fs::sync();
    let digest = measure::digest(ours("cat", &data.dir, ""));
    assert_eq!(measure::digest(ours("cat", &packed, "")), digest);

    heading(&["Work", "Ours", "Peer", "Theirs", "Times the peer"]);
    let verify = |path| measure::time(ours("verify", path, ""));
    let print = |work, time, peer, theirs, target| {
        let ratio = at_most(time / theirs, target);
        row(&[work, &seconds(time), peer, &seconds(theirs), &ratio]);
    };
    let folder = verify(&data.dir);
    print(
        "`verify` of a tar",
        verify(&plain),
        "the folder",
        folder,
        1.3,
    );
    fs::create_dir(&out).unwrap();
    let unpack = median(|| tar("-xzf", &packed, &out));
    print(
        "`verify` of a tar.gz",
        verify(&packed),
        "`tar -xzf`",
        unpack,
        0.7,
    );
    let memory = measure::peak_memory(ours("verify", &packed, ""));
    println!("\n`verify` of the tar.gz peaks at {memory:.0} MiB.");

    let mount = Run::of(ours("mount", &packed, "")).mounted();
    let (mount, mut rng) = (mount.expect("FUSE is needed"), fastrand::Rng::with_seed(1));
    let one_record = median(|| {
        let (offset, started) = (rng.i64(0..data.records), Instant::now());
        let read = fs::read(mount.join(format!("{TOPIC}/0/{offset}"))).unwrap();
        let seconds = started.elapsed().as_secs_f64();
        assert_eq!(read, value(offset));
        seconds
    });
    println!("One record from its mount takes {}.", seconds(one_record));
}

/// A tar.gz of ten partitions, each of which is the usual segment.
pub fn growth() {
    let (data, home) = (
        USUAL.data(),
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
    );
    let (segment, archive) = (data.first_segment(), home.path().join("a.tar.gz"));
    let size = segment.metadata().unwrap().len();
    let gzip = |bytes: &mut dyn Read| {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        io::copy(bytes, &mut packed).unwrap();
        packed.finish().unwrap()
    };
    // A gzip file may be several joined, so the segment is packed only once.
    let padding = io::repeat(0).take(size.next_multiple_of(512) - size);
    let content = gzip(&mut File::open(segment).unwrap().chain(padding));
    let mut file = File::create(&archive).unwrap();
    for partition in 0..10 {
        let mut header = tar::Header::new_gnu();
        header
            .set_path(format!("{TOPIC}-{partition}/{:020}.log", 0))
            .unwrap();
        header.set_size(size);
        header.set_cksum();
        file.write_all(&gzip(&mut &header.as_bytes()[..])).unwrap();
        file.write_all(&content).unwrap();
    }
    file.write_all(&gzip(&mut &[0; 1024][..])).unwrap();
    let memory = measure::peak_memory(ours("verify", &archive, ""));
    println!(
        "`verify` of a tar.gz of 10 GB peaks at {} MiB.",
        at_most(memory, 256.0)
    );
}
