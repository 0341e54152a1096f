//! The real Helm: where it is, which one it is, and its post-renderer plugins.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use helmchart::Dialect;
use helmchart::render::PostRenderer;
use serde_json::Value;

use crate::base::document::{self, Document};
use crate::object::Fields;
use crate::{Error, Result};

/// Counts the stand-ins above this one, since a script named `helm` may lead back here.
const DEPTH: &str = "CHARTUP_HELM_DEPTH";
const DEEPEST: u32 = 4;
const HINT: &str = "set CHARTUP_HELM to its path";

fn helm() -> Result<Command> {
    let depth = std::env::var(DEPTH).ok().and_then(|it| it.parse().ok()).unwrap_or(0);
    let own = std::env::current_exe().and_then(std::fs::canonicalize).ok();
    let on_path = || {
        let folders = std::env::var_os("PATH")?;
        let mut programs = std::env::split_paths(&folders).map(|folder| folder.join("helm"));
        programs.find(|path| path.is_file() && path.canonicalize().ok() != own)
    };
    let program = std::env::var_os("CHARTUP_HELM").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(on_path);
    let program = program.ok_or_else(|| Error::new("the real Helm is not on PATH").with_hint(HINT))?;
    if depth >= DEEPEST {
        return Err(
            Error::new(format!("{} is not the real Helm: it leads back to chartup", program.display())).with_hint(HINT)
        );
    }
    let mut command = Command::new(program);
    command.env(DEPTH, (depth + 1).to_string());
    Ok(command)
}

/// Returns only if it cannot.
pub fn become_helm(words: &[OsString]) -> Error {
    match helm() {
        Ok(mut helm) => {
            if let Some(name) = name_for_plugins(Path::new(helm.get_program())) {
                helm.arg0(name);
            }
            let cause = helm.args(words).exec();
            Error::file("run", Path::new(helm.get_program()), cause).with_hint(HINT)
        }
        Err(error) => error,
    }
}

/// Helm gives its plugins its own name as `HELM_BIN`. With ours, `helm secrets upgrade` comes back here.
fn name_for_plugins(helm: &Path) -> Option<OsString> {
    // A version manager's shim goes by the name that it is run under.
    let is_helm_itself = helm.canonicalize().ok()?.file_name()?.to_str()?.starts_with("helm");
    std::env::args_os().next().filter(|own| is_helm_itself && super::is_helms_name(own))
}

fn ask(words: &[&str]) -> Option<String> {
    let output = helm().ok()?.args(words).stdin(Stdio::null()).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}

/// `None` if there is no Helm to ask.
pub fn dialect() -> Option<Dialect> {
    ask(&["version", "--short"]).map(|version| if version.starts_with("v3.") { Dialect::Helm3 } else { Dialect::Helm4 })
}

/// In Helm 4, `--post-renderer` names a plugin. One that names none stays a program.
pub fn plugin_for(asked: PostRenderer) -> Result<PostRenderer> {
    let folders = ask(&["env", "HELM_PLUGINS"]).unwrap_or_default();
    let plugins = std::env::split_paths(folders.trim_end()).filter_map(|it| it.read_dir().ok()).flatten().flatten();
    for folder in plugins.map(|entry| entry.path()) {
        let file = folder.join("plugin.yaml");
        let Ok(plugin) = document::read(&file).and_then(|bytes| Document::parse(&file.to_string_lossy(), &bytes))
        else {
            continue;
        };
        let plugin = plugin.root().value;
        if plugin["type"] == "postrenderer/v1" && Path::new(plugin.text("/name")) == asked.program {
            let mut renderer = program_of(plugin, &folder.to_string_lossy()).ok_or_else(|| {
                Error::new(format!("{} has no program for this machine", file.display()))
                    .with_hint("give --post-renderer the path of one")
            })?;
            renderer.args.extend(asked.args);
            return Ok(renderer);
        }
    }
    Ok(asked)
}

fn program_of(plugin: &Value, folder: &str) -> Option<PostRenderer> {
    let os = std::env::consts::OS.replace("macos", "darwin");
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let commands = plugin.items("/runtimeConfig/platformCommand");
    let fitting = |wanted| commands.iter().find(|it| (it.text("/os"), it.text("/arch")) == wanted);
    let command = [(&*os, &*arch), (&os, ""), ("", "")].into_iter().find_map(fitting)?;
    let own = [("HELM_PLUGIN_DIR", folder), ("HELM_PLUGIN_NAME", plugin.text("/name"))];
    let variable = regex::Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("it is a pattern");
    let value = |found: &regex::Captures| {
        let name = found[0].trim_matches(['$', '{', '}']);
        own.iter().find(|it| it.0 == name).map_or_else(|| std::env::var(name).unwrap_or_default(), |it| it.1.into())
    };
    let words = command.text("/command").split_whitespace().chain(command.items("/args").iter().map(|it| it.text("")));
    let words = words.map(|word| variable.replace_all(word, value).into_owned());
    Some(PostRenderer {
        program: "env".into(),
        args: own.iter().map(|(name, value)| format!("{name}={value}")).chain(words).collect(),
    })
}
