//! Reads the input as YAML. What was read must survive being written and read again.
#![no_main]

use gotemplate::yaml::{self, Numbers};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if yaml::parse(input, Numbers::Float).is_ok() {
        yaml::outline(input).unwrap();
    }
    let as_string = String::from_utf8_lossy(input).into();
    for document in yaml::parse_all(input, Numbers::Exact).unwrap_or_default().into_iter().chain([as_string]) {
        let written = yaml::to_string(&document);
        let read = yaml::parse(written.as_bytes(), Numbers::Exact).unwrap();
        // A large whole float comes back as an integer, which is written the same.
        assert!(read == document || (yaml::to_string(&read) == written && !document.is_string()), "{written}");
    }
});
