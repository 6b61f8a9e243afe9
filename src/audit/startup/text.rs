//! Text files as Kafka parses them. The parsers that read the data forgive what these refuse.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::log::checkpoint::{EpochEntry, Malformed, OffsetCheckpoint};

/// Why Kafka cannot read a checkpoint. Its callers catch the two kinds of exception differently.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadCheckpoint {
    /// An `IOException`, which takes the whole log directory offline.
    #[error("{0}")]
    Frame(Malformed),
    /// A runtime exception, such as `NumberFormatException`.
    #[error("{0}")]
    Number(Malformed),
}

impl From<Malformed> for BadCheckpoint {
    fn from(why: Malformed) -> Self {
        Self::Frame(why)
    }
}

pub(super) fn offset_checkpoint(bytes: &[u8]) -> Result<OffsetCheckpoint, BadCheckpoint> {
    let expected = "a topic, a partition and an offset";
    let entries = entries(bytes, expected, |[topic, partition, offset]| {
        Some((topic, partition.parse().ok()?, offset.parse().ok()?))
    })?;
    let mut checkpoint = OffsetCheckpoint::default();
    for (topic, partition, offset) in entries {
        checkpoint.insert(topic.to_owned(), partition, offset);
    }
    Ok(checkpoint)
}

pub(super) fn leader_epochs(bytes: &[u8]) -> Result<Vec<EpochEntry>, BadCheckpoint> {
    entries(bytes, "an epoch and an offset", |[epoch, offset]| {
        Some(EpochEntry {
            epoch: epoch.parse().ok().filter(|&epoch| epoch >= 0)?,
            start_offset: offset.parse().ok().filter(|&offset| offset >= 0)?,
        })
    })
}

/// `CheckpointFile.read`: a version, a count, and that many lines of `N` words.
fn entries<'a, T, const N: usize>(
    bytes: &'a [u8],
    expected: &str,
    parse: impl Fn([&'a str; N]) -> Option<T>,
) -> Result<Vec<T>, BadCheckpoint> {
    let mut lines = lines(bytes)?;
    let Some((number, version)) = lines.next() else {
        return Ok(Vec::new());
    };
    if version.parse() != Ok(0) {
        return Err(Malformed::at(number, "the version, 0", version).into());
    }
    let Some((number, count)) = lines.next() else {
        return Ok(Vec::new());
    };
    let no_count = || Malformed::at(number, "a count", count);
    let count = count.parse::<i32>().map_err(|_| no_count())?;
    let count = usize::try_from(count).map_err(|_| BadCheckpoint::Number(no_count()))?;
    let entries = lines.map(|(number, line)| {
        let no_entry = || Malformed::at(number, expected, line);
        let words = words(line).try_into().map_err(|_| no_entry())?;
        parse(words).ok_or_else(|| BadCheckpoint::Number(no_entry()))
    });
    let entries = entries.collect::<Result<Vec<T>, _>>()?;
    match entries.len() {
        found if found == count => Ok(entries),
        found => Err(Malformed::miscount(number, count, found).into()),
    }
}

/// The topic id in `partition.metadata`. Kafka checks neither line's name.
pub(super) fn partition_metadata(bytes: &[u8]) -> Result<String, Malformed> {
    fn value(line: &str) -> Option<&str> {
        let is_separator = |&(at, _): &(usize, _)| line[at + 1..].starts_with(is_space);
        let (colon, _) = line.match_indices(':').find(is_separator)?;
        Some(line[colon + 1..].trim_start_matches(is_space))
    }
    let mut lines = lines(bytes)?;
    let (_, line) = lines.next().unwrap_or_default();
    if value(line).and_then(|version| version.parse::<i32>().ok()) < Some(0) {
        return Err(Malformed::at(1, "\"version: 0\"", line));
    }
    let (_, line) = lines.next().unwrap_or_default();
    let id = value(line).and_then(uuid).filter(|&id| id != 0);
    let expected = "\"topic_id: \" and an id of 22 characters";
    id.map(uuid_text)
        .ok_or_else(|| Malformed::at(2, expected, line))
}

/// `Uuid.fromString`, for which several spellings mean one id.
pub(super) fn uuid(text: &str) -> Option<u128> {
    const JAVA: GeneralPurpose = GeneralPurpose::new(
        &URL_SAFE,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let bytes = JAVA.decode(text).ok()?;
    Some(u128::from_be_bytes(bytes.try_into().ok()?))
}

pub(super) fn uuid_text(id: u128) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(id.to_be_bytes())
}

/// The lines that `BufferedReader` gives, blank ones included, numbered from 1.
pub(super) fn lines(bytes: &[u8]) -> Result<impl Iterator<Item = (usize, &str)>, Malformed> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Malformed(format!("byte {}: it is not UTF-8", error.valid_up_to())))?;
    let lines = text.split_terminator('\n');
    let lines = lines.flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'));
    Ok((1..).zip(lines))
}

/// Java's `split("\\s+")`, to which a space at the start of a line means an empty first word.
fn words(line: &str) -> Vec<&str> {
    let words = line.split(is_space).filter(|word| !word.is_empty());
    let empty_first = line.starts_with(is_space).then_some("");
    empty_first.into_iter().chain(words).collect()
}

fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}
