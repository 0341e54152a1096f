//! Imports point one way: up the architecture's table, and between the operations.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Each path that a file names through `crate::` or `super::`, from the crate's root and cut to two segments.
fn imports(file: &Path, src: &Path) -> BTreeSet<String> {
    let module = file.strip_prefix(src).unwrap().with_extension("");
    let module: Vec<_> = module.iter().map(|it| it.to_str().unwrap()).filter(|it| *it != "mod").collect();
    static PATHS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\{[^}]*\}|\w+)").unwrap());
    let (text, mut found) = (fs::read_to_string(file).unwrap(), BTreeSet::new());
    let text: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
    let (code, tests) = text.split_once("\nmod tests {").unwrap_or((&text, ""));
    for (depth, text) in [(module.len(), code), (module.len() + 1, tests)] {
        for path in PATHS.captures_iter(text) {
            let kept = if &path[1] == "crate::" { 0 } else { depth - path[1].matches("::").count() };
            for last in path[3].trim_matches(['{', '}']).split(',').map(str::trim).filter(|it| !it.is_empty()) {
                let rest = path[2].split("::").chain(last.split("::")).filter(|it| !it.is_empty());
                found.insert(module.iter().copied().take(kept).chain(rest).take(2).collect::<Vec<_>>().join("::"));
            }
        }
    }
    found
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn a_folder_imports_only_those_above_it_in_the_architectures_table() {
    let row = Regex::new(r"(?m)^\| `src/(\w+)/` \|").unwrap();
    let table: Vec<_> = row.captures_iter(include_str!("../docs/architecture.md")).map(|it| it[1].to_owned()).collect();
    let folders = fs::read_dir(src()).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let folders: BTreeSet<_> = folders.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    assert_eq!(folders, table.iter().cloned().collect());
    for (place, folder) in table.iter().enumerate() {
        for file in sources(&src().join(folder)) {
            for import in imports(&file, &src()) {
                // Any other export of the root could stand for a folder below.
                let first = import.split("::").next().unwrap();
                let is_allowed = ["Error", "Result"].contains(&first) || table[..=place].iter().any(|it| it == first);
                assert!(is_allowed, "{} imports {import}", file.display());
            }
        }
    }
}

#[test]
fn an_operation_imports_only_those_that_it_builds_on() {
    let operations = fs::read_dir(src().join("ops")).unwrap().map(|entry| entry.unwrap().path());
    for folder in operations.filter(|path| path.is_dir()) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let builds_on: &[_] = match name {
            "adopt" => &["release"],
            "recover" => &["release", "adopt", "migrate"],
            _ => &[],
        };
        for file in sources(&folder) {
            for other in imports(&file, &src()).iter().filter_map(|import| import.strip_prefix("ops::")) {
                assert!(other == name || builds_on.contains(&other), "{} imports ops::{other}", file.display());
            }
        }
    }
}

#[test]
fn only_one_file_reads_the_servers_english() {
    let reads = Regex::new(r"(error|refusal)\s*\.message\s*\.(contains|starts_with|ends_with|split|matches)").unwrap();
    for file in sources(&src()).iter().filter(|file| !file.ends_with("cluster/error.rs")) {
        assert!(!reads.is_match(&fs::read_to_string(file).unwrap()), "{} matches an error's text", file.display());
    }
}
