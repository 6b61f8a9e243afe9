//! The heaviest keys and producers of several topics together.

use std::cmp::Reverse;
use std::iter::repeat;

use super::rows::{Figures, KeyRow, ProducerRow, TopicStats};

impl TopicStats {
    pub fn top_keys(topics: &[Self], count: usize) -> Vec<(&Self, &KeyRow)> {
        heaviest(topics, count, |it| &it.top_keys, |row| row.bytes)
    }

    pub fn top_producers(topics: &[Self], count: usize) -> Vec<(&Self, &ProducerRow)> {
        heaviest(topics, count, |it| &it.top_producers, |row| row.bytes)
    }
}

fn heaviest<R>(
    topics: &[TopicStats],
    count: usize,
    rows_of: fn(&Figures) -> &Vec<R>,
    bytes_of: fn(&R) -> u64,
) -> Vec<(&TopicStats, &R)> {
    let rows = topics
        .iter()
        .flat_map(|topic| repeat(topic).zip(rows_of(&topic.figures)));
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, row)| Reverse(bytes_of(row)));
    rows.truncate(count);
    rows
}
