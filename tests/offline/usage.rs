//! What a new user types first: mistyped names, other tools' flags, and `mount -t`.

use std::fs;

use crate::support::files::testdata;
use crate::support::mount::{MountPoint, have_fuse, mount_options};
use crate::support::run::{Run, run};

fn cat(words: &str) -> Run {
    run("cat").arg(testdata("broker")).words(words)
}

#[test]
fn a_mistyped_topic_gets_a_suggestion() {
    for typed in ["order", "odrers", "ORDERS", "orders-0"] {
        cat("-t")
            .arg(typed)
            .exits(2)
            .says(r#"did you mean "orders"?"#);
    }
    cat("-t invoices").exits(2).says("here; `ls` lists");
}

#[test]
fn other_tools_flags_get_a_tip() {
    let tips = [
        ("--bootstrap-server localhost:9092", "name a log directory"),
        ("--property print.key=true", "-K"),
        ("--group billing", "`groups`"),
    ];
    for (words, tip) in tips {
        cat(words).exits(2).says(tip);
    }
    let verify = run("verify").arg(testdata("broker"));
    verify.words("--format json").exits(2).says("`--json`");
}

#[test]
fn a_usage_error_shows_control_characters_as_text() {
    let title = "\x1b]0;title\x07";
    for mut run in [cat(&format!("--{title}")), cat("-p").arg(title), run(title)] {
        run.command.env("CLICOLOR_FORCE", "1");
        run.exits(2).says(r"\x1b]0;title\x07");
    }
}

#[test]
fn it_takes_the_arguments_that_mount_gives_a_fuse_program() {
    if !have_fuse() {
        return;
    }
    let (point, broker) = (MountPoint::new(), testdata("broker"));
    let options = "rw,dev,suid,x-systemd.automount,isolation=read_committed";
    let mount = run(broker.to_str().unwrap()).arg(&*point);
    mount.args(["-o", options]).exits(0);
    assert!(mount_options(&point).unwrap().starts_with("ro,"));
    // A transaction is open from offset 147.
    assert!(fs::read(point.join("payments/0/147")).is_err());
    assert!(fs::read(point.join("orders/0/42")).is_ok());
}
