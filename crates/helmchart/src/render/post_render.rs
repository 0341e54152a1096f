//! Passes rendered manifests through the user's program.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value as Json;

use crate::error::Context;
use crate::manifest::sort::{self, Files};
use crate::yaml::{self, Numbers};
use crate::{Dialect, Error, Result, Values, limits};

/// Tells which template an object came from, on its way through the program. Helm 4 uses the same name.
const ORIGIN: &str = "postrenderer.helm.sh/postrender-filename";
const STDERR_BYTES: u64 = 8 << 10;

/// A program that reads manifests on standard input, and writes the ones to use on standard output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PostRenderer {
    /// A path, or a name to find on `PATH`. No shell is involved.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
}

impl PostRenderer {
    pub(super) fn rewrite(&self, manifest: &str) -> Result<String> {
        self.run(manifest).context(format_args!("the post-renderer {}", self.program.display()))
    }

    /// Sends the objects of all files as one stream, and sorts those that come back into their files again.
    pub(super) fn rewrite_files(&self, files: &Files, dialect: Dialect) -> Result<Files> {
        let mut stream = Vec::new();
        for (path, content) in files {
            for text in sort::cut(content, dialect) {
                let mut object = sort::parse(path, text)?;
                if !object.is_null() {
                    let annotations = annotations(&mut object).context(path)?;
                    annotations.insert(ORIGIN.to_owned(), path.as_str().into());
                    stream.push(yaml::to_string(&object));
                }
            }
        }
        let place = format!("the output of the post-renderer {}", self.program.display());
        let objects =
            yaml::parse_all(self.rewrite(&stream.join("---\n"))?.as_bytes(), Numbers::Exact).context(&place)?;
        let mut rewritten = Files::new();
        for (index, mut object) in objects.into_iter().filter(|object| !object.is_null()).enumerate() {
            let annotations = annotations(&mut object).context(&place)?;
            let path = match annotations.remove(ORIGIN) {
                Some(Json::String(path)) => path,
                _ => format!("generated-by-postrender-{index}.yaml"),
            };
            if annotations.is_empty() {
                section(&mut object, "metadata")?.as_object_mut().and_then(|metadata| metadata.remove("annotations"));
            }
            *rewritten.entry(path).or_default() += &format!("---\n{}", yaml::to_string(&object));
        }
        Ok(rewritten)
    }

    fn run(&self, input: &str) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            Error::new(format!("cannot start it: {error}"))
                .with_hint("give the path of an executable, or its name on PATH")
        })?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::new("cannot connect to it"));
        };
        let mut complaint = Vec::new();
        let output = std::thread::scope(|scope| {
            // A program may stop reading early; its exit status tells whether that is a failure.
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            scope.spawn(|| {
                stderr.by_ref().take(STDERR_BYTES).read_to_end(&mut complaint)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            limits::read_at_most(stdout, limits::OUTPUT_BYTES).inspect_err(|_| _ = child.kill())
        });
        let status = child.wait().map_err(Error::new)?;
        let output = output.context("cannot read its output")?;
        if !status.success() {
            return Err(Error::new(
                format!("it ended with {status}\n{}", String::from_utf8_lossy(&complaint)).trim_end(),
            ));
        }
        // Taken at its word, an empty manifest would delete everything that the release has.
        let has_objects = |text: &[u8]| {
            let documents = yaml::parse_all(text, Numbers::Exact);
            documents.map_or(true, |all| all.iter().any(|it| !it.is_null() && *it != Json::Object(Values::new())))
        };
        if !has_objects(&output) && has_objects(input.as_bytes()) {
            return Err(Error::new("it wrote no objects").with_hint("it has to write the manifests to standard output"));
        }
        String::from_utf8(output).map_err(|_| Error::new("its output is not UTF-8"))
    }
}

fn annotations(object: &mut Json) -> Result<&mut Values> {
    let annotations = section(section(object, "metadata")?, "annotations")?;
    annotations.as_object_mut().ok_or_else(|| Error::new("annotations must be a map"))
}

/// The value under `key`, which is made an empty map if there is none.
fn section<'a>(object: &'a mut Json, key: &str) -> Result<&'a mut Json> {
    let object = object.as_object_mut().ok_or_else(|| Error::new("a document is not a Kubernetes object"))?;
    let value = object.entry(key).or_insert(Json::Null);
    if value.is_null() {
        *value = Values::new().into();
    }
    Ok(value)
}
