//! What helmchart parses. The first byte picks the parser and the dialect.
#![no_main]

use std::fs;
use std::io::Write;
use std::path::Path;

use helmchart::render::{Capabilities, Request};
use helmchart::values::Overrides;
use helmchart::{Chart, Dialect};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let dialect = if choice & 8 == 0 { Dialect::Helm3 } else { Dialect::Helm4 };
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().map(str::to_owned).collect();
    match choice % 8 {
        0 => drop(Overrides { set: lines, ..Overrides::default() }.load(dialect)),
        1 => drop(Overrides { set_json: lines, ..Overrides::default() }.load(dialect)),
        2 => drop(Overrides { set_literal: lines, ..Overrides::default() }.load(dialect)),
        3 => drop((helmchart::values::parse(bytes, dialect), helmchart::manifest::objects(&text))),
        4 | 5 => load_archive(bytes, tempfile::tempdir().unwrap().path()),
        _ => render_folder(&text, dialect, tempfile::tempdir().unwrap().path()),
    }
});

/// Takes `tar` through gzip, with its header checksums put right, as the fuzzer would rarely guess them.
fn load_archive(tar: &[u8], folder: &Path) {
    let mut tar = tar.to_vec();
    for header in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let path = folder.join("chart.tgz");
    let mut gzip = flate2::write::GzEncoder::new(fs::File::create(&path).unwrap(), flate2::Compression::none());
    gzip.write_all(&tar).and_then(|()| gzip.try_finish()).unwrap();
    let _ = Chart::load(&path);
}

/// The text's first line is a glob; the rest is both `.helmignore` and the rendered manifest.
fn render_folder(text: &str, dialect: Dialect, folder: &Path) {
    let (glob, rest) = text.split_once('\n').unwrap_or((text, ""));
    fs::create_dir(folder.join("templates")).unwrap();
    for (name, content) in [
        ("Chart.yaml", "{apiVersion: v2, name: fuzz, version: 1.0.0}"),
        (".helmignore", rest),
        ("a.txt", ""),
        ("templates/a.yaml", "{{ $_ := .Files.Glob .Values.glob }}{{ .Values.rest }}"),
    ] {
        fs::write(folder.join(name), content).unwrap();
    }
    let Ok(chart) = Chart::load(folder) else { return };
    let values = [("glob".to_owned(), glob.into()), ("rest".to_owned(), rest.into())].into_iter().collect();
    let capabilities = Capabilities::offline(dialect);
    let _ = helmchart::render::render(&chart, &Request::new("fuzz", "fuzz", &values, dialect, &capabilities));
}
