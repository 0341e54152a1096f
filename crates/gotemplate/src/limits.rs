//! Bounds on what a template or a YAML document may ask for. All lie far above real use.

use std::cell::Cell;

use crate::{Error, ErrorKind};

/// Under the fuzzer the size limits shrink, so that it reaches them quickly.
#[allow(unexpected_cfgs)]
const SHRINK: usize = if cfg!(fuzzing) { 1000 } else { 1 };

/// Bytes in one string, or in one template's output.
pub const STRING_BYTES: usize = (128 << 20) / SHRINK;
/// Bytes of values that one render may hold at a time.
pub const HELD_BYTES: usize = (1 << 30) / SHRINK;
/// Items in one list, and values in one copied or encoded tree.
pub const ITEMS: usize = 5_000_000 / SHRINK;
/// Levels of maps and lists in one value.
pub const VALUE_DEPTH: usize = 1000;
/// Levels of parentheses and of `if`, `with` and `range` in one template.
pub const SYNTAX_DEPTH: usize = 1000;
/// Levels of `include` of one name. This is Helm's own limit.
pub const INCLUDE_DEPTH: usize = 1000;
/// Levels of `template`, `include` and `tpl` together.
pub const CALL_DEPTH: usize = 5000;
/// Loop rounds and template calls in one render.
pub const STEPS: u64 = 50_000_000 / SHRINK as u64;
/// Values that the aliases of one YAML document may expand to.
pub const ALIAS_VALUES: usize = 1_000_000 / SHRINK;

pub(crate) fn exceeded(message: String) -> Error {
    Error::of_kind(ErrorKind::Limit, message)
}

pub(crate) fn check_bytes(length: usize) -> Result<(), Error> {
    if length > STRING_BYTES {
        return Err(exceeded(format!("the text would be longer than the limit of {} MiB", STRING_BYTES >> 20)));
    }
    Ok(())
}

pub(crate) fn check_items(count: usize) -> Result<(), Error> {
    if count > ITEMS {
        return Err(exceeded(format!("the value would have more than the limit of {ITEMS} items")));
    }
    Ok(())
}

/// Runs one level of a recursion, on a fresh stack segment if the current one is nearly full.
pub(crate) fn recurse<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, level)
}

/// Bounds a walk over a value, which may contain itself or share one subtree very many times.
#[derive(Default)]
pub(crate) struct Walk {
    depth: usize,
    items: usize,
    bytes: usize,
}

impl Walk {
    /// Counts a string that is about to be copied.
    pub fn copy(&mut self, text: &[u8]) -> Result<(), Error> {
        self.bytes += text.len();
        check_bytes(self.bytes)
    }

    /// Enters a map or list of `length` items.
    pub fn descend<T>(&mut self, length: usize, level: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == VALUE_DEPTH {
            return Err(exceeded(format!(
                "the value contains itself, or is nested more than {VALUE_DEPTH} levels deep"
            )));
        }
        self.items += length;
        check_items(self.items)?;
        self.depth += 1;
        let result = recurse(|| level(self));
        self.depth -= 1;
        result
    }
}

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// Roughly the bytes in this thread's live values.
pub(crate) fn held() -> usize {
    HELD.get()
}

pub(crate) fn hold(bytes: usize) {
    HELD.set(HELD.get() + bytes);
}

pub(crate) fn release(bytes: usize) {
    HELD.set(HELD.get() - bytes);
}

/// Counts a fixed number of bytes as held for as long as it lives.
pub(crate) struct Held<const BYTES: usize>(());

impl<const BYTES: usize> Default for Held<BYTES> {
    fn default() -> Self {
        hold(BYTES);
        Self(())
    }
}

impl<const BYTES: usize> Clone for Held<BYTES> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<const BYTES: usize> Drop for Held<BYTES> {
    fn drop(&mut self) {
        release(BYTES);
    }
}
