//! The parser of durations, as the other crates call it.

use gotemplate::parse_duration;

#[test]
fn durations_are_read_as_in_go() {
    for (text, nanoseconds) in [
        ("0", 0),
        ("300ms", 300_000_000),
        ("+1h30m", 5_400_000_000_000),
        ("-1.5m.5s", -90_500_000_000),
        ("0.3333333333333333333333h", 1_200_000_000_000),
        ("1s1m1s", 62_000_000_000),
        ("1µs1us1ns", 2001),
        ("9223372036854775807ns", i64::MAX),
        ("-9223372036854775808ns", i64::MIN),
    ] {
        assert_eq!(parse_duration(text), Some(nanoseconds), "{text}");
    }
    for text in ["", "-", "300", "s", ".s", "1.2.3s", "1d", "5M", "1h 30m", "PT5M", "9223372036854775808ns"] {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}
