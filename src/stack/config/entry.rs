//! Reads one release's entry.

use std::collections::BTreeMap;

use helmchart::render::PostRenderer;
use helmchart::semver::Constraint;
use helmchart::source::ChartRef;
use helmchart::values::{Layer, Overrides};
use serde_json::Value;

use super::files::{File, Layers};
use super::find;
use crate::base::document::Node;
use crate::base::text::{duration, duration_or_zero};
use crate::helm::{Driver, Release};
use crate::ops::release::{ChangeOptions, UpgradeRequest, has_key};
use crate::plan::{Code, HealthGate, Waiver};
use crate::stack::{Member, Requirement, Subject};
use crate::{Error, Result};

pub(super) const KEYS: [&str; 24] = [
    "name",
    "namespace",
    "chart",
    "repo",
    "version",
    "plainHttp",
    "dependencyUpdate",
    "step",
    "maxSkew",
    "crds",
    "needs",
    "install",
    "timeout",
    "settle",
    "test",
    "requires",
    "healthGate",
    "valuesFiles",
    "values",
    "renameValues",
    "unsetValues",
    "resetValues",
    "allow",
    "postRenderer",
];
pub(super) const CRD_KEYS: [&str; 4] = ["policy", "values", "groups", "migrateStorage"];

pub(super) struct Reader<'a> {
    /// For the entries that do not say.
    pub reset_values: bool,
    pub driver: Driver,
    pub releases: &'a [Release],
}

impl Reader<'_> {
    fn release(&self, node: Node, namespace: &str, name: &str) -> Result<Release> {
        Release::new(namespace, name, self.driver).map_err(|error| error.context(node.place()))
    }

    pub fn entry(&self, node: &Layers, release: &Release) -> Result<Member> {
        let crds = node.each("crds");
        crds.0.iter().try_for_each(|(_, map)| map.with_keys(&CRD_KEYS).map(drop))?;
        let flag = |node: Node| Ok::<_, Error>(node.optional(Node::flag)?.unwrap_or_default());
        let need = |node: Node| {
            let found = find(self.releases, node.text()?, &release.namespace);
            Ok(self.releases[found.map_err(|(message, hint)| node.error(message, hint))?].clone())
        };
        let timeout = |node: Node| {
            duration(node.value.as_str().unwrap_or_default())
                .map_err(|hint| node.error("`timeout` is no duration", hint))
        };
        let settle = |node: Node| {
            let text = if *node.value == 0 { "0" } else { node.value.as_str().unwrap_or_default() };
            duration_or_zero(text).map_err(|hint| node.error("`settle` is no duration", hint))
        };
        let key = |node: Node, key: &str| {
            has_key(&Value::Null, key).map(|_| key.to_owned()).map_err(|it| it.context(node.place()))
        };
        let (mut below, mut entries, mut rename) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (file, entry) in &node.0 {
            let own = values(file, *entry)?;
            entries.push((file.name.clone(), own.len()));
            below.extend(own);
            for (old, new) in entry.get("renameValues").entries()? {
                rename.insert(key(new, old)?, key(new, new.text()?)?);
            }
        }
        let renderer = |program| post_renderer(node.holder("postRenderer").0, program);
        let options = ChangeOptions::default();
        let options = ChangeOptions {
            crd_policy: crds.get("policy").optional(|it| it.choice("CRD policy"))?.unwrap_or_default(),
            crd_groups: crds.get("groups").each(|group| Ok(group.text()?.into()))?,
            migrate_storage: flag(crds.get("migrateStorage"))?,
            timeout: node.get("timeout").optional(timeout)?.unwrap_or(options.timeout),
            settle: node.get("settle").optional(settle)?.unwrap_or(options.settle),
            test: flag(node.get("test"))?,
            health_gate: node.get("healthGate").optional(health_gate)?.unwrap_or_default(),
            waivers: node.get("allow").each(waiver)?.into_iter().collect(),
            ..options
        };
        let install = flag(node.get("install"))?;
        let request = UpgradeRequest {
            install,
            create_namespace: install,
            options,
            chart: chart(node)?,
            overrides: Overrides { below, ..Overrides::default() },
            entries,
            post_renderer: node.get("postRenderer").optional(renderer)?,
            reset_values: node.get("resetValues").optional(Node::flag)?.unwrap_or(self.reset_values),
            rename: rename.into_iter().collect(),
            unset: node.get("unsetValues").each(|it| key(it, it.text()?))?,
            ..UpgradeRequest::new(release.clone(), "")
        };
        Ok(Member {
            place: Some(node.0[0].1.place()),
            step: node.get("step").optional(|it| it.choice("step"))?,
            max_skew: node.get("maxSkew").optional(|it| it.choice("step"))?,
            needs: node.get("needs").each(need)?,
            requires: node.get("requires").each(|it| self.requirement(it, release))?,
            ..Member::new(request)
        })
    }

    fn requirement(&self, node: Node, of: &Release) -> Result<Requirement> {
        if node.with_keys(&["release", "version", "kubernetes"])?.get("kubernetes").present().is_some() {
            let version = constraint(node.with_keys(&["kubernetes"])?.get("kubernetes"))?;
            return Ok(Requirement { subject: Subject::Kubernetes, version });
        }
        let word = node.required("release")?.text()?;
        let release = match (word.split_once('/'), find(self.releases, word, &of.namespace)) {
            (Some((namespace, name)), _) => self.release(node, namespace, name)?,
            (None, Ok(at)) => self.releases[at].clone(),
            (None, Err(_)) => self.release(node, &of.namespace, word)?,
        };
        let any = Requirement::any_version_of(release);
        Ok(Requirement { version: version(node)?.unwrap_or(any.version), ..any })
    }
}

fn waiver(node: Node) -> Result<Waiver> {
    match node.text()? {
        text if text.contains('=') => text.parse().map_err(|why| node.error(why, "write CODE, or CODE=KIND/NAME")),
        _ => Ok(node.choice::<Code>("finding code")?.into()),
    }
}

fn health_gate(node: Node) -> Result<HealthGate> {
    // YAML 1.1 reads a bare `off` as false.
    if *node.value == false { Ok(HealthGate::Off) } else { node.choice("health gate") }
}

/// One that is left empty, as by a variable that was not set, must not stand for the newest.
fn version(entry: Node) -> Result<Option<String>> {
    entry.value.get("version").map(|_| constraint(entry.get("version"))).transpose()
}

fn constraint(node: Node) -> Result<String> {
    // YAML reads 1.10 as the number 1.1.
    let text = node.text()?;
    Constraint::parse(text)
        .map_err(|cause| node.error(cause, "write a version, or a constraint such as \">=1.15\" or 1.15.x"))?;
    Ok(text.into())
}

fn chart(entry: &Layers) -> Result<ChartRef> {
    let (file, holder) = entry.holder("chart");
    let (chart, repo) = (holder.required("chart")?.text()?, entry.get("repo").optional(Node::text)?);
    let is_path = chart.starts_with(['.', '/'])
        || !chart.contains('/')
        || chart.ends_with(".tgz")
        || file.folder.join(chart).exists();
    Ok(ChartRef {
        chart: if is_path && repo.is_none() { file.path(chart) } else { chart.into() },
        repo: repo.map(Into::into),
        version: version(entry.holder("version").1)?,
        plain_http: entry.get("plainHttp").optional(Node::flag)?.unwrap_or_default(),
        dependency_update: entry.get("dependencyUpdate").optional(Node::flag)?.unwrap_or_default(),
        ..Default::default()
    })
}

/// What one file's entry gives, the lowest first.
fn values(file: &File, entry: Node) -> Result<Vec<Layer>> {
    let mut layers = entry.get("valuesFiles").each(|path| Ok(Layer::File(file.path(path.text()?))))?;
    for inline in [entry.get("values"), entry.get("crds").get("values")] {
        layers.extend(inline.optional(Node::map)?.map(Layer::written));
    }
    Ok(layers)
}

/// A program, or a list of it and its arguments. As in a shell, a name without a slash is looked for in `PATH`.
fn post_renderer(file: &File, node: Node) -> Result<PostRenderer> {
    let words = if node.value.is_array() { node.each(Node::text)? } else { vec![node.text()?] };
    let Some((program, args)) = words.split_first() else {
        return Err(node.error("`postRenderer` names no program", "name one, or leave the key out"));
    };
    let program = if program.contains('/') { file.folder.join(program) } else { program.into() };
    Ok(PostRenderer { program, args: args.iter().map(ToString::to_string).collect() })
}
