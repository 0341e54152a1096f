//! Moves keys in the user's values files.

use std::path::Path;

use helmchart::values::{Key, get, leaves, move_key, parse};
use helmchart::yaml::{self, Outline};
use helmchart::{Dialect, Values};

use crate::base::files::TextFile;
use crate::ops::release::values::{Move, spell};
use crate::{Error, Result};

#[derive(Default)]
pub struct Rewritten {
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
pub fn files(files: &[String], moves: &[Move]) -> Result<Rewritten> {
    let (mut rewritten, mut contents) = (Rewritten::default(), Vec::<TextFile>::new());
    for name in files {
        let mut file = TextFile::read(name.as_ref())?;
        let (outline, mut moves) = (yaml::outline(file.text.as_bytes()).unwrap_or_default(), Vec::from_iter(moves));
        moves.sort_by_key(|it| place(&outline, &it.from));
        if contents.iter().all(|other| other.path != file.path) {
            file.text = moves.into_iter().fold(file.text, |text, it| rewritten.apply(name, text, it));
            contents.push(file);
        }
    }
    contents.iter().try_for_each(TextFile::write)?;
    Ok(rewritten)
}

/// Keys are moved in the order in which they stand, and so keep it.
fn place(root: &Outline, key: &[String]) -> Option<usize> {
    let node = key.iter().try_fold(root, |node, name| Some(&node.parts.iter().find(|(other, _)| other == name)?.1));
    node.map(|node| node.key.start)
}

impl Rewritten {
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
