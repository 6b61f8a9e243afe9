//! Bytes, times and sizes as people read and type them.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

/// Whether a terminal would act on `c`, or reorder the text around it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `bytes` on one line, with control characters and invalid UTF-8 written as escapes.
pub fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\r' | '\t' => text.extend(c.escape_default()),
                '\0'..='\x7f' if is_unsafe(c) => _ = write!(text, "\\x{:02x}", c as u8),
                _ if is_unsafe(c) => text.extend(c.escape_unicode()),
                _ => text.push(c),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// `word` as one argument of a suggested command.
pub fn shell_word(word: &str) -> String {
    if !word.contains(is_unsafe)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted.into_owned();
    }
    let escapes = word.bytes().map(|byte| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("\\x{byte:02x}"),
    });
    format!("$'{}'", escapes.collect::<String>())
}

/// RFC 3339 in UTC, to the second, or the plain number where that is out of range.
pub fn time(milliseconds: i64) -> String {
    match Timestamp::from_millisecond(milliseconds) {
        Ok(time) => format!("{time:.0}"),
        Err(_) => milliseconds.to_string(),
    }
}

/// Such as `2026-03-01 09:30:00`, in UTC, for readers who are not engineers.
pub fn plain_time(milliseconds: i64) -> String {
    match milliseconds {
        ..0 => "unknown".to_owned(),
        _ => time(milliseconds).replace('T', " ").replace('Z', ""),
    }
}

/// Such as `partition orders-0`, or `9 partitions (a-0, a-1, a-2 and others)`.
pub fn name_partitions(names: impl ExactSizeIterator<Item = String>) -> String {
    const MOST_NAMED: usize = 3;
    let total = names.len();
    let named = Vec::from_iter(names.take(MOST_NAMED)).join(", ");
    match total {
        1 => format!("partition {named}"),
        ..=MOST_NAMED => format!("{total} partitions ({named})"),
        _ => format!("{} ({named} and others)", count(total, "partition")),
    }
}

/// Milliseconds, RFC 3339, or a date with or without a time, read as UTC.
pub fn parse_time(text: &str) -> Result<i64, String> {
    let utc = |civil: DateTime| Offset::UTC.to_timestamp(civil);
    let time = || {
        let time = text.parse::<Timestamp>();
        let time = time.or_else(|_| text.parse().and_then(utc));
        time.or_else(|_| text.parse::<Date>().and_then(|date| utc(date.into())))
    };
    text.parse()
        .or_else(|_| time().map(Timestamp::as_millisecond))
        .map_err(|_| {
            format!("{text:?} is not a time; give milliseconds, 2026-03-01T09:30:00Z or 2026-03-01")
        })
}

const TIME_UNITS: [(i64, &str); 4] = [
    (86_400_000, "d"),
    (3_600_000, "h"),
    (60_000, "min"),
    (1000, "s"),
];

/// Such as `90 s`, `5 min` or `7 d`, rounded down.
pub fn duration(milliseconds: i64) -> String {
    let fits = |(unit, _): &(i64, _)| milliseconds.saturating_abs() >= 2 * unit;
    match TIME_UNITS.into_iter().find(fits) {
        Some((unit, name)) => format!("{} {name}", milliseconds / unit),
        None => format!("{milliseconds} ms"),
    }
}

/// A length of time that is a whole number of one unit, such as `1 h` or `15 min`.
pub fn interval(milliseconds: i64) -> String {
    match TIME_UNITS.iter().find(|(unit, _)| milliseconds % unit == 0) {
        Some((unit, name)) => format!("{} {name}", milliseconds / unit),
        None => format!("{milliseconds} ms"),
    }
}

/// Such as `512 B` or `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        power => {
            let scaled = bytes as f64 / (1u64 << (10 * power)) as f64;
            format!("{scaled:.1} {}", units[power as usize])
        }
    }
}

/// Bytes, or a whole number with K, M, G or T, which are powers of 1024 however they are spelt.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - suffix.len()];
    let unit = suffix.trim().to_ascii_lowercase();
    let unit = unit.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"].iter().position(|&u| u == unit);
    let size = digits.parse::<usize>().ok().zip(power);
    size.and_then(|(number, power)| number.checked_mul(1024usize.checked_pow(power as u32)?))
        .ok_or_else(|| format!("{text:?} is not a size; give bytes, or the like of 64MiB or 2G"))
}

/// Such as `12,000`.
pub fn number(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

/// Such as `1 record` or `12,000 records`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    let plural = match number {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('x') => "es",
        _ => "s",
    };
    format!("{} {noun}{plural}", indicatif::HumanCount(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_acts_on_survives() {
        let escaped = escape(b"a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9");
        assert_eq!(escaped, r"a\x1b[2J\n\xff\u{9b}\u{202e}é");
        assert_eq!(shell_word("a b"), "'a b'");
        assert_eq!(shell_word("a'\n"), r"$'a\x27\x0a'");
    }

    #[test]
    fn times_without_a_zone_are_utc() {
        let spellings = [
            "86400000",
            "1970-01-02",
            "1970-01-02T00:00:00",
            "1970-01-02T01:00:00+01:00",
        ];
        for text in spellings {
            assert_eq!(parse_time(text), Ok(86_400_000), "{text}");
        }
        assert!(parse_time("yesterday").is_err());
        assert_eq!(time(1_700_000_000_123), "2023-11-14T22:13:20Z");
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        let sizes = ["7", "2k", "3 MiB"].map(parse_size);
        assert_eq!(sizes, [Ok(7), Ok(2048), Ok(3 << 20)]);
        assert!(parse_size("1.5G").is_err() && parse_size("99999999999T").is_err());
        assert_eq!([size(1023), size(1536)], ["1023 B", "1.5 KiB"]);
    }
}
