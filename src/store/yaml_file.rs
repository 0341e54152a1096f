//! A file of objects: YAML documents that each start with a line `---`.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use helmchart::yaml::{self, Numbers};
use serde_json::Value;

use super::backup::damaged;
use super::folder::Sink;
use super::{Entry, Folder, Role};
use crate::Result;
use crate::base::{files, json};
use crate::cluster::Resource;
use crate::object::take;

const START: &[u8] = b"---\n";
/// A deeper object is written as one line of JSON, which is YAML too. Indented, it would grow with its depth's square.
const DEEPEST_BLOCK: usize = 100;

/// One that is being written.
pub struct YamlFile {
    folder: Folder,
    sink: Option<Sink>,
    entry: Entry,
}

impl YamlFile {
    pub(super) fn new(folder: &Folder, within: &str, role: Role, name: &str, resource: &Resource) -> Self {
        // Names come from the server, but a file's name must not depend on its good behaviour.
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
        if name.len() > 240 {
            name = format!("{}-{}", &name[..220], &files::sha256(name.as_bytes())[..16]);
        }
        let (path, sha256) = (folder.stored(&format!("{within}/{name}.yaml")), files::sha256(b""));
        let entry = Entry { path, role, resource: resource.clone(), count: 0, bytes: 0, sha256 };
        Self { folder: folder.clone(), sink: None, entry }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(&self.entry.path)
    }

    pub fn add(&mut self, mut object: Value) -> Result<()> {
        // It means nothing later, and would make the server refuse to create the object.
        take(&mut object, &["metadata", "resourceVersion"]);
        let sink = match &mut self.sink {
            Some(sink) => sink,
            none => none.insert(self.folder.create(&self.entry.path)?),
        };
        let text = if is_deeper(&object, DEEPEST_BLOCK) { format!("{object}\n") } else { yaml::to_string(&object) };
        self.entry.count += 1;
        sink.fill(|file| file.write_all(START).and_then(|()| file.write_all(text.as_bytes())))
    }

    /// With no objects there is no file.
    pub fn finish(mut self) -> Result<Entry> {
        if let Some(sink) = self.sink {
            (self.entry.bytes, self.entry.sha256) = sink.finish()?;
        }
        Ok(self.entry)
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Object(map) => levels == 0 || map.values().any(|child| is_deeper(child, levels - 1)),
        Value::Array(items) => levels == 0 || items.iter().any(|child| is_deeper(child, levels - 1)),
        _ => false,
    }
}

/// The objects of a file, one at a time.
pub(super) fn objects(content: Box<dyn Read + Send>, path: PathBuf) -> impl Iterator<Item = Result<Value>> + Send {
    documents(content).map(move |document| {
        let document = document.map_err(|cause| damaged(&path, cause))?;
        // The parsers' own words could quote a secret.
        let parsed = match document.strip_prefix(START).filter(|text| text.starts_with(b"{")) {
            Some(text) => json::parse(text).ok(),
            None => yaml::parse(&document, Numbers::Exact).ok(),
        };
        parsed.ok_or_else(|| damaged(&path, "an object cannot be read"))
    })
}

pub(super) fn documents(content: Box<dyn Read + Send>) -> impl Iterator<Item = std::io::Result<Vec<u8>>> + Send {
    let (mut reader, mut document) = (Some(BufReader::new(content)), Vec::new());
    std::iter::from_fn(move || {
        loop {
            let line_start = document.len();
            match reader.as_mut()?.read_until(b'\n', &mut document) {
                Err(cause) => {
                    reader = None;
                    return Some(Err(cause));
                }
                Ok(0) => return (!document.is_empty()).then(|| Ok(std::mem::take(&mut document))),
                Ok(_) if line_start > 0 && document[line_start..] == *START => {
                    document.truncate(line_start);
                    return Some(Ok(std::mem::replace(&mut document, START.to_vec())));
                }
                Ok(_) => {}
            }
        }
    })
}
