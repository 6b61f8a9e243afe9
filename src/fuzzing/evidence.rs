//! Evidence as it arrives: archives, remote tiers and disk images.

use std::sync::Arc;

use super::{LIMIT, resealed};
use crate::cluster::StaticConfig;
use crate::diagnostic::Diagnostics;
use crate::log::{ALL_OFFSETS, Event, ReadOptions};
use crate::recover::carve::runs_in;
use crate::segment::Header;
use crate::source::Source;
use crate::storage::{EntryKind, Location, Memory, Spooling, archive, decompressing};

/// A few bytes may stand for gigabytes of zeros, which would only slow the fuzzer down.
const LARGEST_READ: usize = 1 << 20;

/// Opens `data` as an archive, as it is and with its tar checksums mended, and as a packed segment.
pub fn archives(data: &[u8]) {
    let spooling = Spooling {
        folder: std::env::temp_dir(),
        is_inside_source: false,
        announce: Arc::new(|| {}),
    };
    for file in [data.to_vec(), with_tar_checksums(data.to_vec())] {
        if let Ok(Some(opened)) = archive::open(&holding("/a", file), &spooling, &|_| {}) {
            read_all(&opened.root);
        }
    }
    let folder = holding("/d/0.log.gz", data.to_vec()).at("/d");
    read_all(&decompressing(&folder, |_| true, &spooling));
}

fn holding(path: &str, bytes: Vec<u8>) -> Location {
    let mut disk = Memory::default();
    disk.write(path, bytes);
    disk.at(path)
}

fn with_tar_checksums(mut tar: Vec<u8>) -> Vec<u8> {
    let blocks = tar.as_chunks_mut::<512>().0.iter_mut();
    for header in blocks.filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    tar
}

/// No name may lead out of its folder, and a file has the size that is stated for it.
fn read_all(root: &Location) {
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in folder.list().unwrap_or_default() {
            let path = folder.join(&entry.name);
            assert!(entry.name != ".." && path.parent() == Some(&*folder));
            if entry.kind == EntryKind::Folder && !entry.is_link {
                folders.push(path);
            } else if let (Ok(stat), Ok(bytes)) = (path.stat(), path.bytes()) {
                assert_eq!(stat.size, bytes.len() as u64);
                crc32c::crc32c(&bytes[..bytes.len().min(LIMIT)]);
            }
        }
    }
}

/// Reads a tier of Aiven's. `data` is a manifest, a zero, and the `.log` and `.indexes` objects in one.
pub fn tiers(data: &[u8]) {
    const SEGMENT: &str =
        "/t/a-AAAAAAAAAAAAAAAAAAAAAA/0/00000000000000000000-BBBBBBBBBBBBBBBBBBBBBB";
    let mut parts = data.splitn(2, |&byte| byte == 0);
    let [manifest, object] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let mut disk = Memory::default();
    disk.write(&format!("{SEGMENT}.rsm-manifest"), manifest);
    disk.write(&format!("{SEGMENT}.log"), object);
    disk.write(&format!("{SEGMENT}.indexes"), object);
    let (options, config) = (ReadOptions::default(), StaticConfig::default());
    let source = Source::open(vec![disk.at("/t")], options, config, Diagnostics::default());
    for replica in source.iter().flat_map(Source::replicas) {
        let Some(log) = replica.log().filter(|it| it.size() <= LARGEST_READ as u64) else {
            continue;
        };
        let mut reached = 0;
        log.scan(ALL_OFFSETS).for_each(|event| {
            if let Event::Batch(batch) = event {
                assert!(reached <= batch.header.base_offset);
                reached = batch.header.next_offset();
            }
        });
    }
}

/// Carves an image that holds `data` in two extents. Its first two bytes say where it is cut.
pub fn carve(data: &[u8]) {
    const BLOCK: usize = 4096;
    let Some((cut, segment)) = data.split_first_chunk() else {
        return;
    };
    let segment = resealed(segment.to_vec());
    let cut = usize::from(u16::from_le_bytes(*cut)) % BLOCK;
    let (front, back) = segment.split_at(cut.min(segment.len()));
    let mut image = back.to_vec();
    image.resize(back.len().next_multiple_of(BLOCK) + BLOCK - front.len(), 0);
    image.extend(front);
    image.extend([0xa5; BLOCK]);
    for run in runs_in(holding("/image", image), LIMIT) {
        let (mut rest, mut reached) = (&run[..], 0);
        while !rest.is_empty() {
            let header = Header::parse(rest).unwrap();
            assert_eq!(header.check_crc(&rest[..header.size]), Ok(()));
            assert!(reached <= header.base_offset);
            (rest, reached) = (&rest[header.size..], header.next_offset());
        }
    }
}
