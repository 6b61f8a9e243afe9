//! `stats` on one segment of 1 GB, beside `cat`.

use crate::data::{KEYS, USUAL};
use crate::measure::{at_most, heading, ours, peak_memory, report, row, seconds};
use crate::segment;

pub fn beside_cat() {
    let data = USUAL.data();
    let topic = &report(ours("stats", &data.dir, ""))["topics"][0];
    assert_eq!(topic["records"], data.records);
    assert_eq!(topic["value_bytes"], 200 * data.records);
    assert_eq!(topic["distinct_keys"], KEYS);

    heading(&["Work", "Ours", "`cat`", "Times `cat`", "MiB"]);
    // With one partition there is no placement to check, and so no key to hash for it.
    for flags in ["", "--partition-count 12"] {
        let stats = || ours("stats", &data.dir, flags);
        let (time, cat) = segment::beside_cat(&data, stats(), || {});
        row(&[
            &format!("`{}`", format!("stats {flags}").trim()),
            &seconds(time),
            &seconds(cat),
            &at_most(time / cat, 8.0),
            &at_most(peak_memory(stats()).ceil(), 256.0),
        ]);
    }
}
