//! Writes the varints that a [`Cursor`](super::Cursor) reads.

/// Seven bits a byte, the lowest first.
pub fn put_unsigned_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// In zigzag form, as in a record.
pub fn put_varint(out: &mut Vec<u8>, number: i64) {
    put_unsigned_varint(out, ((number << 1) ^ (number >> 63)) as u64);
}
