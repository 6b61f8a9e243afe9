//! What disks, copies and editors do to a file.

use std::fs;
use std::path::Path;

/// Applies one fault, and says which.
pub fn apply(file: &Path, rng: &mut fastrand::Rng) -> String {
    let Ok(mut bytes) = fs::read(file) else {
        return "already removed".to_owned();
    };
    // An open index is mostly padding, in which a fault would tell nothing.
    let written = bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1);
    let at = rng.usize(..written.max(1)).min(bytes.len());
    let stretch = match rng.u8(..3) {
        0 => 0..written,
        _ => at..bytes.len().min(at + rng.usize(1..200)),
    };
    let fault = match rng.u8(..8) {
        0 => {
            fs::remove_file(file).unwrap();
            return "removed".to_owned();
        }
        1 => {
            bytes.clear();
            "emptied".to_owned()
        }
        2 => {
            bytes[stretch.clone()].fill(0);
            format!("zeroed at {stretch:?}")
        }
        3 => {
            bytes.truncate(at);
            format!("cut to {at}")
        }
        4 => {
            let zeros = if rng.bool() { rng.usize(1..40) } else { 4096 };
            bytes.resize(bytes.len() + zeros, 0);
            format!("padded by {zeros}")
        }
        5 => {
            rng.fill(&mut bytes[stretch.clone()]);
            format!("noise at {stretch:?}")
        }
        6 if at < bytes.len() => {
            let bit = rng.u8(..8);
            bytes[at] ^= 1 << bit;
            format!("bit {bit} of byte {at} flipped")
        }
        _ => {
            bytes.push(b'\n');
            "given a trailing newline".to_owned()
        }
    };
    fs::write(file, bytes).unwrap();
    fault
}
