//! The templates' filters, which write numbers, sizes, times and messages for people.

use askama::{Result, Values, filter_fn};

use crate::util::text;

/// A number of any type. A template passes it by value or by reference, as it sees fit.
pub trait Number {
    fn widened(&self) -> i128;
}

impl<T: Number> Number for &T {
    fn widened(&self) -> i128 {
        T::widened(self)
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn widened(&self) -> i128 {
                *self as i128
            }
        }
    )*};
}
numbers!(u32, u64, usize, i64);

#[filter_fn]
pub fn number<T: Number>(value: T, _: &dyn Values) -> Result<String> {
    Ok(text::number(value.widened()))
}

#[filter_fn]
pub fn count<T: Number>(value: T, _: &dyn Values, noun: &str) -> Result<String> {
    Ok(text::count(value.widened(), noun))
}

#[filter_fn]
pub fn size<T: Number>(bytes: T, _: &dyn Values) -> Result<String> {
    Ok(text::size(bytes.widened() as u64))
}

#[filter_fn]
pub fn duration<T: Number>(milliseconds: T, _: &dyn Values) -> Result<String> {
    Ok(text::duration(milliseconds.widened() as i64))
}

#[filter_fn]
pub fn time<T: Number>(milliseconds: T, _: &dyn Values) -> Result<String> {
    Ok(text::plain_time(milliseconds.widened() as i64))
}

/// A message with a capital, unless it starts with a name such as `read_committed`.
#[filter_fn]
pub fn sentence(message: &str, _: &dyn Values) -> Result<String> {
    let mut sentence = message.to_owned();
    let first_word = message.split(' ').next().unwrap_or_default();
    if first_word.bytes().all(|byte| byte.is_ascii_lowercase())
        && let Some(first) = sentence.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    Ok(sentence)
}
