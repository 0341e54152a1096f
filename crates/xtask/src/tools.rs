//! Finds the control plane's programs and the two Helms, and installs them on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, OnceLock};
use std::{env, io::Write};

use anyhow::{Context, Result, anyhow, bail, ensure};

const NEWEST_KUBERNETES: &str = "1.34.3";
const HELM3_VERSION: &str = "3.19.0";
const HELM4_VERSION: &str = "4.2.0";

const CLUSTER_PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// The version of the lab's servers, which `CHARTUP_KUBERNETES` may choose.
pub fn kubernetes_version() -> &'static str {
    static CHOSEN: LazyLock<Option<String>> = LazyLock::new(|| env::var("CHARTUP_KUBERNETES").ok());
    CHOSEN.as_deref().filter(|version| !version.is_empty()).unwrap_or(NEWEST_KUBERNETES)
}

pub fn kubernetes_minor() -> u32 {
    kubernetes_version().split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or_default()
}

/// One of the two Helms that tests compare with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub const BOTH: [Helm; 2] = [Helm::V3, Helm::V4];

    /// The program's name in the tools folder.
    pub fn program(self) -> &'static str {
        match self {
            Helm::V3 => "helm3",
            Helm::V4 => "helm4",
        }
    }
}

/// A folder that holds `helm3`, `helm4`, `kubectl`, `etcd` and the `kube-*` servers.
#[derive(Debug)]
pub struct Tools {
    dir: PathBuf,
}

impl Tools {
    /// The folder that `CHARTUP_TOOLS` names, or else the cache, which is filled from conda-forge on first use.
    pub fn get() -> Result<&'static Tools> {
        static TOOLS: OnceLock<Result<Tools>> = OnceLock::new();
        TOOLS.get_or_init(Tools::locate).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs one of the programs with none of the caller's environment, so no real cluster, proxy or login is in reach.
    pub fn command(&self, program: &str, home: &Path) -> Command {
        let mut command = Command::new(self.dir.join(program));
        command.env_clear().env("HOME", home).env("TZ", "UTC").stdin(Stdio::null());
        command.envs(["PATH", "GOGC"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command
    }

    /// Helm with no cluster, keeping its settings and cache under `home`.
    pub fn helm(&self, helm: Helm, home: &Path) -> Command {
        let mut command = self.command(helm.program(), home);
        command.env("KUBECONFIG", "/dev/null");
        for (variable, folder) in [("CACHE", "cache"), ("CONFIG", "config"), ("DATA", "data")] {
            command.env(format!("HELM_{variable}_HOME"), home.join("helm").join(folder));
        }
        command
    }

    fn locate() -> Result<Tools> {
        let Some(dir) = variable("CHARTUP_TOOLS") else {
            return Ok(Tools { dir: install(&cache_dir()?)? });
        };
        let missing = missing_from(&dir);
        ensure!(missing.is_empty(), "CHARTUP_TOOLS names {}, which lacks {}", dir.display(), missing.join(", "));
        Ok(Tools { dir: std::path::absolute(dir)? })
    }
}

/// A program that only some tests need: from `CHARTUP_TOOLS`, or else from a package of conda-forge, installed on first use.
pub fn program(package: &str, name: &str) -> Result<PathBuf> {
    if let Some(dir) = variable("CHARTUP_TOOLS") {
        ensure!(dir.join(name).is_file(), "CHARTUP_TOOLS names {}, which lacks {name} of {package}", dir.display());
        return Ok(std::path::absolute(dir.join(name))?);
    }
    let root = cache_dir()?.with_file_name(package.replace('=', "-"));
    let (prefix, done) = (root.join("package"), root.join("done"));
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}: set CHARTUP_CACHE", root.display()))?;
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    if !done.exists() {
        let _ = fs::remove_dir_all(&prefix);
        create_environment(&find_installer()?, &prefix, &[package.into()])?;
        File::create(done)?;
    }
    Ok(prefix.join("bin").join(name))
}

pub fn helmfile() -> Result<PathBuf> {
    program("helmfile=1.5.2", "helmfile")
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn missing_from(dir: &Path) -> Vec<&'static str> {
    let programs = CLUSTER_PROGRAMS.into_iter().chain(Helm::BOTH.map(Helm::program));
    programs.filter(|program| !dir.join(program).is_file()).collect()
}

fn cache_dir() -> Result<PathBuf> {
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache = variable("CHARTUP_CACHE").or_else(|| Some(user_cache()?.join("chartup")));
    let cache = cache.context("there is no home folder to keep the lab's programs in: set CHARTUP_CACHE")?;
    Ok(std::path::absolute(cache.join(format!("tools-{}-{HELM3_VERSION}-{HELM4_VERSION}", kubernetes_version())))?)
}

/// `bin` is renamed into place last, so an interrupted install leaves nothing that looks complete.
fn install(root: &Path) -> Result<PathBuf> {
    let bin = root.join("bin");
    fs::create_dir_all(root).with_context(|| format!("cannot create {}: set CHARTUP_CACHE", root.display()))?;
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    if missing_from(&bin).is_empty() {
        return Ok(bin);
    }

    let (installer, version) = (find_installer()?, kubernetes_version());
    // Written past the test harness's capture, which would hide why the first test takes so long.
    writeln!(std::io::stderr(), "Installing Kubernetes {version} and Helm into {} (once)", root.display())?;
    let (cluster, helm3, links) = (root.join("cluster"), root.join("helm3"), root.join("links"));
    for leftover in [&bin, &cluster, &helm3, &links].into_iter().filter(|path| path.exists()) {
        fs::remove_dir_all(leftover).with_context(|| format!("cannot remove {}", leftover.display()))?;
    }
    let cluster_packages = [
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={NEWEST_KUBERNETES}"),
        format!("kubernetes-helm={HELM4_VERSION}"),
        "etcd".to_owned(),
    ];
    create_environment(&installer, &cluster, &cluster_packages)?;
    create_environment(&installer, &helm3, &[format!("kubernetes-helm={HELM3_VERSION}")])?;

    fs::create_dir(&links)?;
    for program in CLUSTER_PROGRAMS {
        std::os::unix::fs::symlink(cluster.join("bin").join(program), links.join(program))?;
    }
    for (helm, prefix) in [(Helm::V3, &helm3), (Helm::V4, &cluster)] {
        std::os::unix::fs::symlink(prefix.join("bin/helm"), links.join(helm.program()))?;
    }
    let missing = missing_from(&links);
    ensure!(missing.is_empty(), "conda-forge's packages for this platform lack {}", missing.join(", "));
    fs::rename(&links, &bin)?;
    Ok(bin)
}

fn find_installer() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = |name| env::split_paths(&path).map(|dir| dir.join(name)).find(|program| program.is_file());
    match INSTALLERS.into_iter().find_map(on_path) {
        Some(installer) => Ok(installer),
        None => bail!(
            "install micromamba first: bash <(curl -L https://micro.mamba.pm/install.sh)\n\
             The lab's programs come from conda-forge, and none of micromamba, mamba or conda is on PATH. \
             Or set CHARTUP_TOOLS to \
             a folder that holds helm3 ({HELM3_VERSION}), helm4 ({HELM4_VERSION}), {} ({NEWEST_KUBERNETES}).",
            CLUSTER_PROGRAMS.join(", ")
        ),
    }
}

fn create_environment(installer: &Path, prefix: &Path, packages: &[String]) -> Result<()> {
    let output = Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .output()
        .with_context(|| format!("cannot run {}", installer.display()))?;
    ensure!(
        output.status.success(),
        "{} could not install {}:\n{}{}",
        installer.display(),
        packages.join(" "),
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
