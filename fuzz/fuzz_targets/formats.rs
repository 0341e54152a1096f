//! The small languages inside template functions. The first byte picks one; the rest is lines `.a`, `.b` and `.c`.
#![no_main]

use gotemplate::{Engine, Map, Value};

const TEMPLATES: [&str; 8] = [
    "{{ printf .a -7 2.5 .b nil (list 1 .c) (dict .b true) (float64 .c) (int .c) }}",
    "{{ semverCompare .a .b }}{{ (semver .b).Compare (semver .c) }}{{ (semver .b).IncPatch }}",
    "{{ date .a (int .c) }}{{ mustToDate .a .b | date .c }}",
    "{{ durationRound .a }}{{ duration .b }}{{ (now | dateModify .a).Sub now }}",
    "{{ regexReplaceAll .a .b .c }}{{ regexSplit .a .b -1 }}{{ regexFindAll .a .b 3 }}",
    "{{ fromJson .all | toPrettyJson }}{{ fromJsonArray .all | toToml }}",
    "{{ fromToml .all | toToml }}",
    "{{ b64dec .all }}{{ b32dec .all }}{{ clean .a }}{{ snakecase .a }}{{ addf .b .c }}{{ urlParse .a | urlJoin }}",
];

thread_local! {
    static ENGINE: Engine = {
        let mut engine = Engine::new();
        TEMPLATES.iter().for_each(|text| engine.parse(text, text.as_bytes()).unwrap());
        engine
    };
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, text)) = input.split_first() else { return };
    let lines = text.splitn(3, |&byte| byte == b'\n').chain(std::iter::repeat(&b""[..]));
    let data: Map = ["a", "b", "c"].into_iter().zip(lines).chain([("all", text)]).collect();
    let _ = ENGINE.with(|engine| engine.render(TEMPLATES[usize::from(*choice) % TEMPLATES.len()], &Value::Map(data)));
});
