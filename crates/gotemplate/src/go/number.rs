//! Numbers to and from text, as `strconv` has them.

/// The number that a few digits spell, with no sign or prefix.
pub fn from_digits(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0u32, |sum, &digit| sum.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?))
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Underscores may stand only between digits, or between a base prefix and a digit.
fn without_underscores(digits: &str, radix: u32, has_prefix: bool) -> Option<String> {
    let is_digit = |character: char| character.is_digit(radix.max(10));
    let is_placed_well = |(at, _)| {
        (digits[..at].ends_with(is_digit) || (at == 0 && has_prefix)) && digits[at + 1..].starts_with(is_digit)
    };
    digits.match_indices('_').all(is_placed_well).then(|| digits.replace('_', ""))
}

/// A Go integer literal with an optional sign, if `int64` or `uint64` can hold it.
pub fn parse_integer(text: &str) -> Option<i128> {
    let (is_negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if !digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'_') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(&without_underscores(digits, radix, radix != 10)?, radix).ok()?);
    let number = if is_negative { -magnitude } else { magnitude };
    (i64::try_from(number).is_ok() || unsigned.len() == text.len()).then_some(number)
}

/// Decimal and hexadecimal floats, `inf` and `nan`. A number out of range is refused.
pub fn parse_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    let magnitude = match unsigned.to_ascii_lowercase().as_str() {
        "inf" | "infinity" => f64::INFINITY,
        "nan" if unsigned.len() == text.len() => f64::NAN,
        signed_again if signed_again.starts_with(['-', '+']) => return None,
        lower => match lower.strip_prefix("0x") {
            Some(hex) => parse_hex_float(&without_underscores(hex, 16, true)?),
            None => without_underscores(lower, 10, false)?.parse().ok(),
        }
        .filter(|number| number.is_finite())?,
    };
    Some(if is_negative { -magnitude } else { magnitude })
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|_| !mantissa.contains('+'))?;
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(4 * i32::try_from(fraction.len()).ok()?);
    Some(digits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// Go's conversion on amd64, where a float out of range gives the least integer.
pub fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

/// A float as `%v` prints it.
pub fn shortest(number: f64) -> String {
    format(number, b'g', None)
}

/// A float in the style `b`, `e`, `f`, `g` or `x`. No precision means the fewest digits that read back the same.
pub fn format(number: f64, style: u8, precision: Option<usize>) -> String {
    if !number.is_finite() {
        return if number.is_nan() {
            "NaN"
        } else if number > 0.0 {
            "+Inf"
        } else {
            "-Inf"
        }
        .into();
    }
    // A float has no more digits than this, and Rust refuses precisions that Go takes.
    const EXACT: usize = 1100;
    let exact = precision.map(|precision| precision.min(EXACT));
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(EXACT));
    let scientific = |precision: Option<usize>| {
        let text = precision.map_or_else(|| format!("{number:e}"), |precision| format!("{number:.precision$e}"));
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        (mantissa.to_owned(), exponent.parse::<i32>().unwrap_or_default())
    };
    let fixed = |precision: Option<usize>| precision.map_or_else(|| number.to_string(), |p| format!("{number:.p$}"));
    match style {
        b'b' | b'x' => binary(number, style, precision),
        b'f' => fixed(exact) + &zeros,
        b'e' => {
            let (mantissa, exponent) = scientific(exact);
            format!("{mantissa}{zeros}e{exponent:+03}")
        }
        _ => {
            let digits = exact.map(|digits| digits.max(1));
            let (mantissa, exponent) = scientific(digits.map(|digits| digits - 1));
            if exponent < -4 || exponent >= digits.unwrap_or(6) as i32 {
                return format!("{}e{exponent:+03}", trim_fraction(&mantissa));
            }
            trim_fraction(&fixed(digits.map(|digits| (digits as i32 - 1 - exponent) as usize))).to_owned()
        }
    }
}

fn trim_fraction(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

fn binary(number: f64, style: u8, precision: Option<usize>) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    let biased = (number.abs().to_bits() >> 52) as i32;
    let mut mantissa = number.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
    let mut exponent = biased.max(1) - 1023;
    if style == b'b' {
        return format!("{sign}{mantissa}p{:+}", exponent - 52);
    }
    let shift = mantissa.leading_zeros() - 11;
    (mantissa, exponent) = if mantissa == 0 { (0, 0) } else { (mantissa << shift, exponent - shift as i32) };
    if let Some(digits) = precision.filter(|&digits| digits < 13) {
        let dropped = 52 - 4 * digits;
        mantissa = (mantissa + (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1)) >> dropped << dropped;
        if mantissa >> 53 == 1 {
            (mantissa, exponent) = (mantissa >> 1, exponent + 1);
        }
    }
    let mut fraction = format!("{:013x}", mantissa & ((1 << 52) - 1)).trim_end_matches('0').to_owned();
    fraction += &"0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}0x{}{point}{fraction}p{exponent:+03}", mantissa >> 52)
}
