//! `mount -t fuse.kafkafs-offline DIR MOUNTPOINT`, which runs us as `DIR MOUNTPOINT -o OPTIONS`.

use std::ffi::OsString;

/// What `mount` adds by itself or keeps for itself. The tree is read-only whatever they say.
const IGNORED: &str = "rw ro dev nodev suid nosuid exec noexec atime noatime relatime \
                       defaults auto noauto user nouser users nofail _netdev";

/// The same request in this program's own words. `None` if `args` are not in that form.
pub fn as_command(args: &[OsString]) -> Option<Vec<OsString>> {
    let [program, dir, point, flag, options] = args else {
        return None;
    };
    let options = options.to_str().filter(|_| flag == "-o")?.split(',');
    // `mount` always passes one of these, and a mistyped `cat DIR -o 42` has neither.
    options.clone().find(|it| ["rw", "ro"].contains(it))?;
    let flags = options.filter_map(|option| {
        let name = option.split('=').next()?;
        let is_ignored = name.starts_with("x-") || IGNORED.split(' ').any(|it| it == name);
        let value = &option[name.len()..];
        (!is_ignored).then(|| format!("--{}{value}", name.replace('_', "-")).into())
    });
    let mut command = vec![program.clone(), "mount".into(), "--daemon".into()];
    command.extend(flags.chain(["--".into(), dir.clone(), point.clone()]));
    Some(command)
}
