//! The files of a stack, each laid over those before it.

use std::path::{Path, PathBuf};

use super::{FILE, FORMAT};
use crate::Result;
use crate::base::document::{self, Document, Node};
use crate::base::files::check_format;

const KEYS: [&str; 4] = ["format", "kubeContext", "releases", "resetValues"];

/// At least one.
pub struct Files(Vec<File>);

pub(super) struct File {
    pub name: String,
    pub folder: PathBuf,
    document: Document,
}

/// One map as each of several files has it, the lowest first. At least one.
#[derive(Clone)]
pub(super) struct Layers<'a>(pub Vec<(&'a File, Node<'a>)>);

impl Files {
    /// For a command that can do without: the files that were named, or else the usual one if it is there.
    pub fn paths(named: &[PathBuf]) -> Vec<PathBuf> {
        match named {
            [] => Vec::from_iter(Some(PathBuf::from(FILE)).filter(|usual| usual.exists())),
            named => named.into(),
        }
    }

    /// `None` for no paths.
    pub fn read(paths: &[PathBuf]) -> Result<Option<Self>> {
        let hint = "check the path after --config; `chartup init` writes such a file";
        let read = |path: &PathBuf| File::parse(path, &document::read(path).map_err(|error| error.with_hint(hint))?);
        let files = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
        Ok((!files.is_empty()).then_some(Self(files)))
    }

    #[cfg(test)]
    pub(super) fn of(texts: &[(&str, &str)]) -> Result<Self> {
        texts.iter().map(|(path, text)| File::parse(path.as_ref(), text.as_bytes())).collect::<Result<_>>().map(Self)
    }

    pub(super) fn root(&self) -> Layers<'_> {
        Layers(self.0.iter().map(|file| (file, file.document.root())).collect())
    }

    /// The context that they are bound to, with the place that says so.
    pub fn context(&self) -> Result<Option<(String, String)>> {
        let root = self.root();
        // One that is left empty, as by a variable that was not set, must not stand for any cluster.
        let read = |node: Node| Ok((node.text()?.into(), node.place()));
        root.has("kubeContext").then(|| read(root.get("kubeContext"))).transpose()
    }
}

impl File {
    fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let document = Document::parse(&name, bytes)?;
        let format = document.root().get("format").value.as_u64().map(|it| u32::try_from(it).unwrap_or(u32::MAX));
        check_format(path, format.unwrap_or(FORMAT), FORMAT)?;
        // These hold anchors.
        let own = document.root().entries()?.into_iter().map(|(key, _)| key).filter(|key| key.starts_with("x-"));
        document.root().with_keys(&own.chain(KEYS).collect::<Vec<_>>())?;
        Ok(Self { name, folder: path.parent().unwrap_or(path).into(), document })
    }

    /// What a path or a URL in this file stands for.
    pub fn path(&self, text: &str) -> String {
        if text.contains("://") { text.into() } else { self.folder.join(text).to_string_lossy().into_owned() }
    }
}

impl<'a> Layers<'a> {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(_, map)| map.value.get(key).is_some())
    }

    /// The last map that has the key, or else the first.
    pub fn holder(&self, key: &str) -> (&'a File, Node<'a>) {
        *self.0.iter().rfind(|(_, map)| map.value.get(key).is_some()).unwrap_or(&self.0[0])
    }

    pub fn get(&self, key: &'a str) -> Node<'a> {
        self.holder(key).1.get(key)
    }

    /// For a key whose maps merge.
    pub fn each(&self, key: &'a str) -> Self {
        Self(self.0.iter().map(|(file, map)| (*file, map.get(key))).collect())
    }
}
