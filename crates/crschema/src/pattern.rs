//! Regular expressions in Go's dialect.

use regex::{Regex, RegexBuilder};

const SIZE_LIMIT: usize = 64 << 20;

pub fn compile(source: &str) -> Option<Regex> {
    RegexBuilder::new(&gotemplate::translate_regexp(source)?).size_limit(SIZE_LIMIT).build().ok()
}

/// Whether a text matches a pattern of our own, which is compiled once.
macro_rules! is_match {
    ($pattern:expr, $text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::pattern::compile($pattern).expect("the pattern is a tested constant"));
        PATTERN.is_match($text)
    }};
}
pub(crate) use is_match;
