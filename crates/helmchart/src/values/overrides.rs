//! The values that a user gives on the command line.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::{fs, io};

use serde_json::Value as Json;

use super::set::{self, Syntax};
use super::{Key, get, leaves, sops};
use crate::error::Context;
use crate::{Dialect, Error, Result, Values, limits, source, threads, yaml};

/// Helm's value flags. Whatever their order on the command line, they apply in the order of these fields.
#[derive(Clone, Default)]
pub struct Overrides {
    /// What lies under all of the flags, the lowest first.
    pub below: Vec<Layer>,
    /// `-f`: paths, HTTP URLs, or `-` for standard input.
    pub files: Vec<String>,
    /// `--set-json`
    pub set_json: Vec<String>,
    /// `--set`
    pub set: Vec<String>,
    /// `--set-string`
    pub set_string: Vec<String>,
    /// `--set-file`
    pub set_file: Vec<String>,
    /// `--set-literal`
    pub set_literal: Vec<String>,
}

/// Values from another place than the command line.
#[derive(Clone)]
pub enum Layer {
    /// As for `-f`.
    File(String),
    /// Taken as they are.
    Values(Values),
}

/// What the files and flags come to.
#[derive(Clone, Default)]
pub struct Given {
    /// All of them, merged.
    pub values: Values,
    /// One for each layer and file, the lowest first.
    pub sources: Vec<Source>,
    /// The keys that were encrypted in their file.
    pub encrypted: Vec<Key>,
    /// The top-level keys under which a file defines an anchor.
    pub anchors: Vec<String>,
    /// For each file of which a part was dropped, as Helm drops it: the place and the cause.
    pub losses: Vec<Error>,
}

/// Where some of the values are from.
#[derive(Clone)]
pub struct Source {
    /// As it was named. `None` for [`Layer::Values`].
    pub file: Option<String>,
    /// Those of its keys that nothing above it has replaced.
    pub keys: Vec<Key>,
}

impl Layer {
    /// Values as a file would give them, with every number a float.
    pub fn written(values: &Values) -> Self {
        Self::Values(values.iter().map(|(key, value)| (key.clone(), super::with_floats(value))).collect())
    }
}

impl Overrides {
    /// The values files, of the layers too, the lowest first.
    pub fn all_files(&self) -> Vec<String> {
        let below = self.below.iter().filter_map(|it| if let Layer::File(file) = it { Some(file) } else { None });
        below.chain(&self.files).cloned().collect()
    }

    /// Reads the files and applies the flags. Errors name keys, never values.
    pub fn load(&self, dialect: Dialect) -> Result<Given> {
        threads::on_deep_stack(|| self.gather(dialect), || ())
    }

    fn gather(&self, dialect: Dialect) -> Result<Given> {
        let (mut given, mut layers) = (Given::default(), Vec::new());
        for layer in self.below.iter().cloned().chain(self.files.iter().cloned().map(Layer::File)) {
            let (over, file) = match layer {
                Layer::File(file) => (given.parse(&read(&file)?, &shown(&file), dialect)?, Some(file)),
                Layer::Values(values) => (values, None),
            };
            super::merge(&mut given.values, over.clone());
            layers.push((over, file));
        }
        given.values = self.apply_flags(given.values, dialect, file_content)?;
        sops::refuse_ciphertext(&given.values)?;
        // A flag may give the very value that a file has.
        let of_flags = self.apply_flags(Values::new(), dialect, |_| Ok(Json::Null)).unwrap_or_default();
        let mut taken: HashSet<_> = leaves(&of_flags).into_iter().map(|(key, _)| key).collect();
        for (values, file) in layers.into_iter().rev() {
            let in_force = leaves(&values).into_iter().filter(|(key, value)| get(&given.values, key) == Some(value));
            let keys = in_force.map(|(key, _)| key).filter(|key| taken.insert(key.clone())).collect();
            given.sources.push(Source { file, keys });
        }
        given.sources.reverse();
        Ok(given)
    }

    fn apply_flags(
        &self,
        mut values: Values,
        dialect: Dialect,
        read_file: fn(String) -> Result<Json>,
    ) -> Result<Values> {
        for text in &self.set_json {
            if dialect.takes_bare_json_objects() && text.trim_start().starts_with('{') {
                let object = serde_json::from_str::<Values>(text).context("--set-json")?;
                super::merge(&mut values, object.iter().map(|(k, v)| (k.clone(), super::with_floats(v))).collect());
            } else {
                set::apply(&mut values, text, Syntax::Json).context("--set-json")?;
            }
        }
        for (flag, texts, syntax) in [
            ("--set", &self.set, Syntax::Text(set::typed)),
            ("--set-string", &self.set_string, Syntax::Text(|text| Ok(text.into()))),
            ("--set-file", &self.set_file, Syntax::Text(read_file)),
            ("--set-literal", &self.set_literal, Syntax::Literal),
        ] {
            texts.iter().try_for_each(|text| set::apply(&mut values, text, syntax)).context(flag)?;
        }
        Ok(values)
    }
}

impl Given {
    fn parse(&mut self, bytes: &[u8], file: &str, dialect: Dialect) -> Result<Values> {
        // Files that were joined with `cat` have such a mark wherever one of them began.
        let mut text = yaml::decode(bytes).context(file)?.replace("\n\u{feff}", "\n");
        let mut values = super::parse(text.as_bytes(), dialect).context(file)?;
        if sops::is_encrypted(&values) {
            self.encrypted.extend(sops::encrypted_keys(&values));
            text = sops::decrypt(&text).context(file)?;
            values = super::parse(text.as_bytes(), dialect).context(format_args!("{file}, decrypted"))?;
        }
        if let Some(root) = text.contains(" &").then(|| yaml::outline(text.as_bytes()).ok()).flatten() {
            self.anchors
                .extend(root.parts.into_iter().filter(|(_, part)| has_anchor(part, &text)).map(|(name, _)| name));
        }
        let loss = super::first_loss(&text, dialect).context(file)?;
        self.losses.extend(loss.map(|loss| loss.within(file).with_hint("fix the file at that place")));
        Ok(values)
    }
}

fn has_anchor(node: &yaml::Outline, text: &str) -> bool {
    text.as_bytes().get(node.span.start) == Some(&b'&') || node.parts.iter().any(|(_, part)| has_anchor(part, text))
}

/// Shows no value: they may be secret.
impl std::fmt::Debug for Overrides {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Overrides").finish_non_exhaustive()
    }
}

fn file_content(file: String) -> Result<Json> {
    String::from_utf8(read(&file)?).map(Json::String).map_err(|_| {
        Error::new(format!("{} is not UTF-8 text, which is all that a release's record can hold", shown(&file)))
            .with_hint("encode the file as base64")
    })
}

fn read(file: &str) -> Result<Vec<u8>> {
    // Values may be loaded more than once, but standard input can be read only once.
    static STDIN: OnceLock<Result<Vec<u8>>> = OnceLock::new();
    if source::is_http(file) {
        return source::download(file, limits::VALUES_BYTES);
    }
    let content = if file.trim() == "-" {
        STDIN.get_or_init(|| limits::read_at_most(io::stdin(), limits::VALUES_BYTES).map_err(Error::new)).clone()
    } else {
        fs::File::open(file).and_then(|file| limits::read_at_most(file, limits::VALUES_BYTES)).map_err(Error::new)
    };
    content.context(format_args!("cannot read {}", shown(file)))
}

fn shown(file: &str) -> String {
    match file.trim() {
        "-" => "standard input".to_owned(),
        _ if source::is_http(file) => source::without_secrets(file),
        _ => file.to_owned(),
    }
}
