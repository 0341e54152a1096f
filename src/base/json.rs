//! Reads JSON that holds users' values, which may nest deeper than the parser's own limit of 128.

use serde::Deserialize;

/// The server takes objects that nest 10,000 levels deep, and a plan puts some more around them.
const MOST_LEVELS: usize = 10_100;
/// For a thread that works on such an object. Only what is used of it takes memory.
pub const STACK: usize = 128 << 20;

pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    // Counting the levels is a second pass, which nearly all input can do without.
    serde_json::from_slice(bytes).or_else(|error| {
        if levels(bytes) > MOST_LEVELS {
            return Err(error);
        }
        let mut parser = serde_json::Deserializer::from_slice(bytes);
        parser.disable_recursion_limit();
        let parsed = T::deserialize(&mut parser)?;
        parser.end().map(|()| parsed)
    })
}

fn levels(json: &[u8]) -> usize {
    let (mut level, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => level += 1,
            (b']' | b'}', false) => level = level.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

#[cfg(test)]
mod tests {
    #[test]
    fn deep_values_are_read_and_endless_ones_refused() {
        let is_read = |levels: usize| {
            let json = format!(r#"{}"\"]]"{}"#, "[".repeat(levels), "]".repeat(levels));
            super::parse::<serde_json::Value>(json.as_bytes()).is_ok()
        };
        assert!(is_read(1) && is_read(200) && is_read(1010) && !is_read(100_000));
    }
}
