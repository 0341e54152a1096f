//! Base64 and base32. Decoding bad input gives Go's complaint as the result, so its wording and offset matter.

use std::sync::LazyLock;

use bstr::ByteSlice;
use data_encoding::{BASE32, BASE32_NOPAD, BASE64, BASE64_NOPAD, Encoding};

use super::{Library, Outcome, ok};
use crate::Param::Str;

pub(super) fn register(library: &mut Library) {
    library.add("b64enc", &[Str], |a| ok(BASE64.encode(a[0].bytes())));
    library.add("b32enc", &[Str], |a| ok(BASE32.encode(a[0].bytes())));
    library.add("b64dec", &[Str], |a| decoded("base64", decode_base64(a[0].bytes())));
    library.add("b32dec", &[Str], |a| decoded("base32", decode_base32(a[0].bytes())));
}

fn decoded(name: &str, result: Result<Vec<u8>, usize>) -> Outcome {
    ok(result.unwrap_or_else(|offset| format!("illegal {name} data at input byte {offset}").into_bytes()))
}

static LAX_BASE64: LazyLock<Encoding> = LazyLock::new(|| lax(&BASE64_NOPAD));
static LAX_BASE32: LazyLock<Encoding> = LazyLock::new(|| lax(&BASE32_NOPAD));

/// Go drops the bits that are left over. Padding is checked beforehand, since Go finds its faults at other offsets.
fn lax(encoding: &Encoding) -> Encoding {
    let mut specification = encoding.specification();
    specification.check_trailing_bits = false;
    specification.ignore.push_str("\r\n=");
    specification.encoding().expect("the ignored characters are no digits")
}

/// Skips line breaks. The error is the offset of the fault.
pub(super) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut rest = text.iter().enumerate().filter(|(_, byte)| !matches!(byte, b'\r' | b'\n')).peekable();
    let digits =
        std::iter::from_fn(|| rest.next_if(|(_, byte)| byte.is_ascii_alphanumeric() || b"+/".contains(byte))).count();
    match (digits % 4, rest.next()) {
        (0, None) => {}
        (partial, None) => return Err(text.len() - partial),
        (3, Some((_, b'='))) => {}
        (2, Some((_, b'='))) => match rest.next() {
            Some((_, b'=')) => {}
            Some((at, _)) => return Err(at - 1),
            None => return Err(text.len()),
        },
        (_, Some((at, _))) => return Err(at),
    }
    rest.next().map_or_else(|| LAX_BASE64.decode(text).map_err(|error| error.position), |(at, _)| Err(at))
}

fn decode_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let text = text.replace("\r", "").replace("\n", "");
    let digits = text.iter().take_while(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7')).count();
    let partial = digits % 8;
    match &text[digits..] {
        [] if partial == 0 => {}
        [] => return Err(digits - partial),
        [b'=', after @ ..] if partial >= 2 && after.len() < 8 => {
            let padding = after.get(..7 - partial).ok_or(text.len())?;
            if let Some(at) = padding.iter().position(|&byte| byte != b'=') {
                return Err(digits + at);
            }
            if matches!(partial, 3 | 6) {
                return Err(digits);
            }
        }
        _ => return Err(digits),
    }
    LAX_BASE32.decode(&text[..digits]).map_err(|error| error.position)
}
