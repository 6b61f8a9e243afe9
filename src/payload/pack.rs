//! kcat's pack strings, such as `>hB s`.

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use serde_json::Value;

const TOKENS: &[u8] = b" <>bBhHiIqQcs$";

#[derive(Clone, Debug)]
pub struct Pack(String);

impl Pack {
    pub fn parse(text: &str) -> Option<Self> {
        let is_valid = !text.is_empty() && text.bytes().all(|token| TOKENS.contains(&token));
        is_valid.then(|| Self(text.to_owned()))
    }

    /// Whether it would leave the end of a payload of this length unread.
    pub fn stops_short_of(&self, length: usize) -> bool {
        !self.0.contains('s') && self.0.chars().filter_map(width).sum::<usize>() < length
    }

    /// The one item or the list of several, and the text that kcat would print.
    pub fn unpack(&self, mut bytes: &[u8]) -> Result<(Value, String), String> {
        let (mut items, mut text, mut is_big_endian) = (Vec::new(), String::new(), true);
        for token in self.0.chars() {
            let length = match token {
                _ if let Some(width) = width(token) => width,
                's' => bytes.len(),
                '$' if !bytes.is_empty() => {
                    return Err(format!("it goes on after `$`, for {} bytes", bytes.len()));
                }
                _ => {
                    text.extend((token == ' ').then_some(' '));
                    is_big_endian = token == '>' || (is_big_endian && token != '<');
                    continue;
                }
            };
            let field = bytes.split_off(..length);
            let field = field.ok_or_else(|| format!("it ends before `{token}`"))?;
            let item = match is_big_endian {
                true => item::<BigEndian>(token, field),
                false => item::<LittleEndian>(token, field),
            }?;
            match &item {
                Value::String(string) => text += string,
                number => text += &number.to_string(),
            }
            items.push(item);
        }
        let json = <[Value; 1]>::try_from(items).map_or_else(Value::Array, |[only]| only);
        Ok((json, text))
    }
}

fn width(token: char) -> Option<usize> {
    match token {
        'b' | 'B' | 'c' => Some(1),
        'h' | 'H' => Some(2),
        'i' | 'I' => Some(4),
        'q' | 'Q' => Some(8),
        _ => None,
    }
}

fn item<Order: ByteOrder>(token: char, field: &[u8]) -> Result<Value, String> {
    Ok(match token {
        'c' | 's' => (str::from_utf8(field).map_err(|_| format!("`{token}` is not UTF-8"))?).into(),
        'a'..='z' => Order::read_int(field, field.len()).into(),
        _ => Order::read_uint(field, field.len()).into(),
    })
}
