//! Random strings and numbers, all from the system's secure source.

use data_encoding::{BASE64, HEXLOWER};

use super::{Library, Outcome, ok};
use crate::Param::{Int, Str};
use crate::go::text;
use crate::{Error, Value, limits};

pub(super) fn register(library: &mut Library) {
    library.add("randAlphaNum", &[Int], |a| string(a[0].int(), u8::is_ascii_alphanumeric));
    library.add("randAlpha", &[Int], |a| string(a[0].int(), u8::is_ascii_alphabetic));
    library.add("randNumeric", &[Int], |a| string(a[0].int(), u8::is_ascii_digit));
    library.add("randAscii", &[Int], |a| string(a[0].int(), |byte| matches!(byte, b' '..=b'~')));
    library.add("randBytes", &[Int], |a| {
        ok(BASE64.encode(&bytes(a[0].int().try_into().map_err(|_| Error::new("the count is negative"))?)?))
    });
    library.add("randInt", &[Int, Int], |a| match a[1].int().checked_sub(a[0].int()) {
        Some(size @ 1..) => Ok(Value::Int(a[0].int() + below(size as usize)? as i64)),
        _ => Err(Error::new("the maximum must be above the minimum")),
    });
    library.add("shuffle", &[Str], |a| {
        let mut characters: Vec<_> = text::runes(a[0].bytes()).collect();
        for last in (1..characters.len()).rev() {
            characters.swap(last, below(last + 1)?);
        }
        ok(String::from_iter(characters))
    });
    library.add("uuidv4", &[], |_| {
        let mut id = bytes(16)?;
        (id[6], id[8]) = (id[6] & 0x0f | 0x40, id[8] & 0x3f | 0x80);
        ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| HEXLOWER.encode(&id[group])).join("-"))
    });
}

pub(super) fn bytes(count: usize) -> Result<Vec<u8>, Error> {
    limits::check_bytes(count)?;
    let mut bytes = vec![0; count];
    // aws-lc's generator spends tens of milliseconds gathering entropy on first use.
    getrandom::fill(&mut bytes).map_err(|_| Error::new("the system gives no random numbers"))?;
    Ok(bytes)
}

/// Reduces 128 random bits, which leaves no bias that could be measured.
fn below(bound: usize) -> Result<usize, Error> {
    Ok((bytes(16)?.into_iter().fold(0, |number, byte| number << 8 | u128::from(byte)) % bound as u128) as usize)
}

fn string(length: i64, is_wanted: fn(&u8) -> bool) -> Outcome {
    let length = length.max(0) as usize;
    limits::check_bytes(length)?;
    let mut string = Vec::new();
    while string.len() < length {
        string.extend(bytes(1024)?.into_iter().filter(is_wanted));
    }
    ok(&string[..length])
}
