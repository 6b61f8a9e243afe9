//! Keys and folder names, which can be any bytes, as names that are safe in a path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use twox_hash::XxHash3_128;

const EMPTY: &str = "@empty";
const LONGEST_NAME: usize = 255;
/// How much of an over-long name is kept before its hash.
const KEPT: usize = 200;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A distinct name for any bytes, which a shell's `*` neither hides nor turns into an option.
pub fn encode(bytes: &[u8]) -> String {
    let (mut name, rest) = match bytes {
        [] => return EMPTY.to_owned(),
        [first @ (b'.' | b'-'), rest @ ..] => (format!("%{first:02X}"), rest),
        _ => (String::new(), bytes),
    };
    name.extend(percent_encode(
        &rest[..rest.len().min(LONGEST_NAME + 1)],
        RESERVED,
    ));
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let cut_escape = name[KEPT - 2..KEPT].find('%');
    name.truncate(cut_escape.map_or(KEPT, |at| KEPT - 2 + at));
    format!("{name}@{:032x}", XxHash3_128::oneshot(bytes))
}

/// Whether `name` stands for empty or over-long bytes, and so cannot be decoded.
pub fn is_stand_in(name: &str) -> bool {
    let is_hash = |hash: &str| hash.len() == 32 && hash.bytes().all(|b| b.is_ascii_hexdigit());
    let is_cut =
        |(kept, hash): (&str, &str)| (KEPT - 2..=KEPT).contains(&kept.len()) && is_hash(hash);
    name == EMPTY || name.split_once('@').is_some_and(is_cut)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_keys_get_safe_names() {
        let names = [
            ("user-7.a_b~", "user-7.a_b~"),
            ("", "@empty"),
            ("@empty", "%40empty"),
            (".", "%2E"),
            ("..", "%2E."),
            ("-rf", "%2Drf"),
            ("a/b\n%é", "a%2Fb%0A%25%C3%A9"),
        ];
        for (key, name) in names {
            assert_eq!(encode(key.as_bytes()), name);
        }
    }

    #[test]
    fn long_keys_that_differ_at_the_end_stay_distinct() {
        assert_eq!(encode(&[b'k'; 255]), "k".repeat(255));
        for filler in [b'k', 0xff] {
            let name = |last| encode(&[vec![filler; 1000], vec![last]].concat());
            assert_ne!(name(1), name(2));
            assert!(name(1).len() <= LONGEST_NAME && is_stand_in(&name(1)));
        }
        assert!(encode(&[0xff; 100]).starts_with(&format!("{}@", "%FF".repeat(66))));
    }
}
