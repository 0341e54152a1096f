//! A repository's index, a registry's challenge, and a chart's address.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| helmchart::source::fuzz(input));
