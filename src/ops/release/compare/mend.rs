//! Moves keys in the user's values files.

use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use helmchart::values::{Key, get, leaves, move_key, parse};
use helmchart::yaml::{self, Outline};
use helmchart::{Dialect, Values};

use crate::base::files::write_whole;
use crate::ops::release::values::{Move, spell};
use crate::{Error, Result};

#[derive(Default)]
pub struct Mended {
    /// Each file, with a key and its new place.
    pub moved: Vec<[String; 3]>,
    /// What is left to the user, and why.
    pub left: Vec<String>,
}

/// The values are read again afterwards, which a pipe cannot be.
pub fn check_files(files: &[String]) -> Result<()> {
    let hint = "give the values as files on this machine, with -f";
    match files.iter().find(|file| {
        file.trim() == "-" || file.contains("://") || Path::new(file).metadata().is_ok_and(|it| !it.is_file())
    }) {
        Some(_) => Err(Error::new("--write cannot change standard input, a pipe or a URL").with_hint(hint)),
        None if files.is_empty() => Err(Error::new("--write has no values file to change").with_hint(hint)),
        None => Ok(()),
    }
}

/// No file is written until each has been read and changed in memory.
pub fn files(files: &[String], moves: &[Move]) -> Result<Mended> {
    let (mut mended, mut contents) = (Mended::default(), Vec::<(PathBuf, Vec<u8>, _)>::new());
    for file in files {
        let failed = |cause| Error::file("read", file.as_ref(), cause);
        let path = Path::new(file).canonicalize().map_err(failed)?;
        let (bytes, permissions) =
            (std::fs::read(&path).map_err(failed)?, path.metadata().map_err(failed)?.permissions());
        let original = UTF_8.decode(&bytes).0;
        let (outline, mut moves) = (yaml::outline(original.as_bytes()).unwrap_or_default(), Vec::from_iter(moves));
        moves.sort_by_key(|it| place(&outline, &it.from));
        let text = moves.into_iter().fold(original.to_string(), |text, it| mended.apply(file, text, it));
        if text != original && contents.iter().all(|(other, ..)| *other != path) {
            contents.push((path, encode(&text, Encoding::for_bom(&bytes).map(|(encoding, _)| encoding)), permissions));
        }
    }
    for (path, content, permissions) in contents {
        write_whole(&path, &content)?;
        std::fs::set_permissions(&path, permissions).map_err(|cause| Error::file("write", &path, cause))?;
    }
    Ok(mended)
}

/// Keys are moved in the order in which they stand, and so keep it.
fn place(root: &Outline, key: &[String]) -> Option<usize> {
    let node = key.iter().try_fold(root, |node, name| Some(&node.parts.iter().find(|(other, _)| other == name)?.1));
    node.map(|node| node.key.start)
}

/// As the file was, by its byte order mark.
fn encode(text: &str, mark: Option<&'static Encoding>) -> Vec<u8> {
    let units = || std::iter::once(0xfeff).chain(text.encode_utf16());
    match mark {
        None => text.into(),
        Some(encoding) if encoding == UTF_8 => format!("\u{feff}{text}").into(),
        Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
        Some(_) => units().flat_map(u16::to_be_bytes).collect(),
    }
}

impl Mended {
    fn apply(&mut self, file: &str, text: String, Move { from, to }: &Move) -> String {
        let values: Values = parse(text.as_bytes(), Dialect::Helm4)
            .or_else(|_| parse(text.as_bytes(), Dialect::Helm3))
            .unwrap_or_default();
        let Some(value) = get(&values, from) else { return text };
        let moved = match get(&values, &["sops".into(), "mac".into()]) {
            Some(_) => Err("it is encrypted; `sops edit` opens it".to_owned()),
            None => {
                let one_by_one = |cause| {
                    let mut inner = value.as_object().map(leaves).filter(|all| !all.is_empty()).ok_or(cause)?;
                    let outline = yaml::outline(text.as_bytes()).unwrap_or_default();
                    inner.sort_by_key(|(key, _)| place(&outline, &[&from[..], key].concat()));
                    let step = |text: String, (key, _): (Key, _)| {
                        move_key(&text, &[from.clone(), key.clone()].concat(), &[to.clone(), key].concat())
                    };
                    inner.into_iter().try_fold(text.clone(), step)
                };
                move_key(&text, from, to).or_else(one_by_one).map_err(|cause| cause.to_string())
            }
        };
        match moved {
            Ok(moved) => {
                self.moved.push([file.into(), spell(from), spell(to)]);
                moved
            }
            Err(why) => {
                self.left.push(format!("{} is not moved in {file}: {why}", spell(from)));
                text
            }
        }
    }
}
