//! Writes `apply` and `undo`: a patch's own data, and then `script.sh`.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::changes::{Changes, Content};
use super::inventory::{Inventory, is_plain};
use crate::recover::staging::{cannot_write, create_file};
use crate::source::UNFINISHED_PATCH;

const FORMAT_VERSION: u32 = 1;

const SCRIPTS: [(&str, &str); 2] = [
    (
        "apply",
        "Copies the originals to originals/ beside this script, and puts the files from new/ in their place.",
    ),
    (
        "undo",
        "Brings back every byte that apply has changed, from originals/ beside this script.",
    ),
];

pub(super) fn write(changes: &Changes, inventory: &Inventory, out: &Path) -> Result<()> {
    let other_files = inventory.digest_without(changes.contents.keys());
    let lines = changes.contents.iter().map(|(path, contents)| {
        let [old, new] = contents.map(|content| match content {
            Content::None => "none".to_owned(),
            Content::Folder => "folder".to_owned(),
            Content::File(sum) => sum.to_string(),
        });
        format!("{} {old} {new}", escaped(path))
    });
    let files = Vec::from_iter(lines).join("\n");
    for (name, purpose) in SCRIPTS {
        let text = format!(
            "#!/bin/sh
# Usage: sh {name} LOG_DIRECTORY
#
# {purpose}
# Stop the broker first. If this is interrupted, run apply or undo again.
# Written by `kafkafs-offline salvage --patch`, in format {FORMAT_VERSION}.

action={name}
unfinished={UNFINISHED_PATCH}

# Each line has a path, what is there before the patch, and what is there after it. A file is given
# by its cksum, as CRC:SIZE. Where both are the same, the path is only checked. \\0NNN is a byte in octal.
files='{files}'

# The cksum of the names and sizes of all other files.
other_files={other_files}

{}",
            include_str!("script.sh")
        );
        let path = out.join(name);
        let mut file = create_file(&path)?;
        // The script compares the times of the directory's files with its own.
        file.write_all(text.as_bytes())
            .and_then(|()| file.set_modified(inventory.time()))
            .with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// One word that `printf %b` turns back into the path.
fn escaped(path: &Path) -> String {
    let escape = |&byte: &u8| match is_plain(byte) {
        true => char::from(byte).to_string(),
        false => format!("\\0{byte:03o}"),
    };
    path.as_os_str().as_bytes().iter().map(escape).collect()
}
