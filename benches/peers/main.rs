//! Runs `kafkafs-offline` beside its peers on generated data, checks that they agree, and prints
//! medians and ratios. `cargo bench -- [SECTION...]` runs some sections, or all.

mod archives;
mod carve;
mod data;
mod find;
mod kafka;
mod limits;
mod measure;
mod mount;
#[path = "../../tests/oracle/mod.rs"]
pub mod oracle;
mod replicas;
mod report;
mod scale;
mod segment;
mod serve;
mod stats;
#[path = "../../tests/support/mod.rs"]
mod support;

const SECTIONS: [(&str, fn()); 19] = [
    ("segment", segment::usual),
    ("cold", segment::cold),
    ("codecs", segment::codecs),
    ("find", find::ids),
    ("kafka", kafka::tools),
    ("mount", mount::beside_tmpfs),
    ("replicas", replicas::mending),
    ("archives", archives::in_place),
    ("carve", carve::images),
    ("archives-growth", archives::growth),
    ("carve-growth", carve::growth),
    ("stats", stats::beside_cat),
    ("report", report::beside_sha256sum),
    ("serve", serve::beside_a_broker),
    ("small-files", scale::small_files),
    ("scale", scale::partitions),
    ("growth", scale::growth),
    ("limits", limits::table),
    ("endurance", mount::endurance),
];

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(
        wanted.iter().all(|name| names.contains(&&**name)),
        "the sections are {names:?}"
    );
    for (name, run) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run();
        }
    }
}
