//! The names in the tree, and the role that each stands for.

use super::node::{Node, Role, Subject};

/// The folder of views. No topic has it in its name, and no encoded name has it by chance.
pub const VIEWS: &str = "@";

/// The entries of `@` and of a segment's folder, which never change.
pub fn fixed_names(folder: &Node) -> &'static [(&'static str, Role)] {
    match (&folder.owner.subject, folder.role) {
        (Subject::Root, Role::Views) => &[("README", Role::Readme), ("leftovers", Role::Leftovers)],
        (_, Role::Views) => &[
            ("partition.json", Role::Summary),
            ("first", Role::First),
            ("last", Role::Last),
            ("next", Role::NextFolder),
            ("time", Role::TimeFolder),
            ("keys", Role::KeysFolder),
            ("segments", Role::SegmentsFolder),
        ],
        (_, Role::Segment) => &[
            ("batches.jsonl", Role::BatchLines),
            ("records.jsonl", Role::RecordLines),
        ],
        _ => &[],
    }
}

/// Reads `42`, `42.key` or `42.json`.
pub fn record_name(name: &[u8]) -> Option<(Role, i64)> {
    let suffixes = [
        (".key", Role::Key),
        (".json", Role::Json),
        ("", Role::Value),
    ];
    suffixes.into_iter().find_map(|(suffix, role)| {
        let offset = parse_number(name.strip_suffix(suffix.as_bytes())?)?;
        Some((role, offset))
    })
}

/// A number in its only spelling: no sign and no leading zero.
pub fn parse_number(name: &[u8]) -> Option<i64> {
    if matches!(name, [] | [b'0', _, ..]) {
        return None;
    }
    name.iter().try_fold(0i64, |number, &byte| {
        let digit = char::from(byte).to_digit(10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_spelling() {
        assert_eq!(parse_number(b"0"), Some(0));
        assert_eq!(parse_number(b"9223372036854775807"), Some(i64::MAX));
        for other in ["", "007", "+7", "-1", "7 ", "1e3", "9223372036854775808"] {
            assert_eq!(parse_number(other.as_bytes()), None, "{other}");
        }
    }
}
