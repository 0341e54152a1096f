//! `chartup.yaml`

use std::path::{Path, PathBuf};

use helmchart::semver::Constraint;
use helmchart::source::ChartRef;
use helmchart::values::{Layer, Overrides};
use serde_json::Value;

use super::{Member, Requirement, Subject, order};
use crate::base::document::{self, Document, Node};
use crate::base::files;
use crate::base::text::{duration, duration_or_zero, nearest, some_of};
use crate::helm::{Driver, Release};
use crate::ops::release::{ChangeOptions, UpgradeRequest, has_key};
use crate::plan::{Code, HealthGate, Waiver};
use crate::{Error, Result};

pub const FILE: &str = "chartup.yaml";
pub const SCHEMA: &str = include_str!("../../schema/chartup.schema.json");
pub const FORMAT: u32 = 1;

const KEYS: [&str; 22] = [
    "name",
    "namespace",
    "chart",
    "repo",
    "version",
    "plainHttp",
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
];
const CRD_KEYS: [&str; 4] = ["policy", "values", "groups", "migrateStorage"];

pub struct Config {
    pub file: String,
    pub entries: Vec<Member>,
}

struct Reader<'a> {
    file: &'a str,
    folder: &'a Path,
    /// For the entries that do not say.
    reset_values: bool,
    driver: Driver,
    releases: Vec<Release>,
}

impl Config {
    /// For a command that can do without one: the file that was named, or else the usual one if it is there.
    pub fn place(named: Option<PathBuf>) -> Option<PathBuf> {
        named.or_else(|| Some(PathBuf::from(FILE)).filter(|usual| usual.exists()))
    }

    /// `namespace` is for the entries that name none.
    pub fn read(path: &Path, namespace: &str, driver: Driver) -> Result<Self> {
        let hint = "check the path after --config; `chartup init` writes such a file";
        Self::parse(path, &document::read(path).map_err(|error| error.with_hint(hint))?, namespace, driver)
    }

    fn parse(path: &Path, bytes: &[u8], namespace: &str, driver: Driver) -> Result<Self> {
        let file = path.to_string_lossy().into_owned();
        let document = Document::parse(&file, bytes)?;
        let format = document.root().get("format").value.as_u64().map(|it| u32::try_from(it).unwrap_or(u32::MAX));
        files::check_format(path, format.unwrap_or(FORMAT), FORMAT)?;
        // These hold anchors.
        let own = document.root().entries()?.into_iter().map(|(key, _)| key).filter(|key| key.starts_with("x-"));
        let root = document.root().with_keys(&own.chain(["format", "releases", "resetValues"]).collect::<Vec<_>>())?;
        let nodes = root.required("releases")?.each(|node| node.with_keys(&KEYS))?;
        let reset_values = root.get("resetValues").optional(Node::flag)?.unwrap_or_default();
        let mut reader =
            Reader { file: &file, reset_values, folder: path.parent().unwrap_or(path), driver, releases: Vec::new() };
        for node in &nodes {
            let home = node.get("namespace").optional(Node::text)?.unwrap_or(namespace);
            let release = reader.release(*node, home, node.required("name")?.text()?)?;
            if let Some(first) = reader.releases.iter().position(|other| *other == release) {
                let hint = format!("it stands at {} too; join the two entries", nodes[first].place());
                return Err(node.error(format!("release {release} is listed twice"), hint));
            }
            reader.releases.push(release);
        }
        let entries = nodes.iter().zip(&reader.releases).map(|(node, release)| reader.entry(*node, release));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let edges: Vec<_> = entries.iter().map(|entry| order::positions(&reader.releases, &entry.needs)).collect();
        if let Err(cycle) = order::sorted(&edges) {
            let names: Vec<_> =
                cycle.iter().chain(cycle.first()).map(|at| reader.releases[*at].name.as_str()).collect();
            let message = format!("the releases need each other: {}", names.join(" → "));
            return Err(nodes[cycle[0]].get("needs").error(message, "take one of these out of `needs`"));
        }
        Ok(Self { file, entries })
    }

    /// The entries that `words` mean, or all for none. What the others ask of them, and they of the others, still holds.
    pub fn choose(&self, words: &[String], namespace: &str) -> Result<Vec<Member>> {
        let chosen = words.iter().map(|word| Ok(self.find(word, namespace)?.release())).collect::<Result<Vec<_>>>()?;
        let (entries, others): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|it| chosen.is_empty() || chosen.contains(&it.release()));
        let mut members: Vec<Member> = entries.into_iter().cloned().collect();
        for member in &mut members {
            let subject = Subject::Release(member.release().clone());
            for other in &others {
                let asked = other.requires.iter().filter(|it| it.subject == subject);
                member.required_by.extend(asked.map(|it| (other.release().clone(), it.clone())));
                if member.needs.contains(other.release()) {
                    member.requires.push(Requirement::any_version_of(other.release().clone()));
                }
            }
        }
        Ok(members)
    }

    /// The entry that `NAME` or `NAMESPACE/NAME` means. Of several, the one in `namespace`.
    fn find(&self, word: &str, namespace: &str) -> Result<&Member> {
        let releases: Vec<_> = self.entries.iter().map(|entry| entry.release().clone()).collect();
        let found = find(&releases, word, namespace)
            .map_err(|(message, hint)| Error::new(format!("{}: {message}", self.file)).with_hint(hint));
        Ok(&self.entries[found?])
    }
}

fn find(releases: &[Release], word: &str, namespace: &str) -> Result<usize, (String, String)> {
    let named: Vec<_> =
        (0..releases.len()).filter(|at| releases[*at].name == word || releases[*at].to_string() == word).collect();
    let near = named.iter().find(|at| named.len() == 1 || releases[**at].namespace == namespace);
    near.copied().ok_or_else(|| {
        let names = || releases.iter().map(|release| release.name.as_str());
        match nearest(word.rsplit('/').next().unwrap_or(word), names()) {
            _ if !named.is_empty() => (format!("several releases are called {word}"), "write NAMESPACE/NAME".into()),
            Some(meant) => {
                let all = releases.iter().filter(|release| release.name == meant).map(|release| release.to_string());
                let meant = if word.contains('/') { some_of(all, 3) } else { meant.to_string() };
                (format!("no release {word:?} is listed"), format!("did you mean `{meant}`?"))
            }
            None => (format!("no release {word:?} is listed"), format!("choose from: {}", some_of(names(), 20))),
        }
    })
}

impl Reader<'_> {
    fn release(&self, node: Node, namespace: &str, name: &str) -> Result<Release> {
        Release::new(namespace, name, self.driver).map_err(|error| error.context(node.place()))
    }

    fn entry(&self, node: Node, release: &Release) -> Result<Member> {
        let crds = node.get("crds").with_keys(&CRD_KEYS)?;
        let flag = |node: Node| Ok::<_, Error>(node.optional(Node::flag)?.unwrap_or_default());
        let need = |node: Node| {
            let found = find(&self.releases, node.text()?, &release.namespace);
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
        let rename = |(old, node): (&str, Node)| Ok((key(node, old)?, key(node, node.text()?)?));
        let mut values = node.get("valuesFiles").each(|file| Ok(Layer::File(self.path(file.text()?))))?;
        for inline in [node.get("values"), crds.get("values")] {
            values.extend(inline.entries().map(|_| inline.value.as_object().map(Layer::written))?);
        }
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
            chart: self.chart(node)?,
            overrides: Overrides { below: values, ..Overrides::default() },
            entry: Some(self.file.into()),
            reset_values: node.get("resetValues").optional(Node::flag)?.unwrap_or(self.reset_values),
            rename: node.get("renameValues").entries()?.into_iter().map(rename).collect::<Result<_>>()?,
            unset: node.get("unsetValues").each(|it| key(it, it.text()?))?,
            ..UpgradeRequest::new(release.clone(), "")
        };
        Ok(Member {
            place: Some(node.place()),
            step: node.get("step").optional(|it| it.choice("step"))?,
            max_skew: node.get("maxSkew").optional(|it| it.choice("step"))?,
            needs: node.get("needs").each(need)?,
            requires: node.get("requires").each(|it| self.requirement(it, release))?,
            ..Member::new(request)
        })
    }

    fn path(&self, text: &str) -> String {
        if text.contains("://") { text.into() } else { self.folder.join(text).to_string_lossy().into_owned() }
    }

    fn chart(&self, node: Node) -> Result<ChartRef> {
        let (chart, repo) = (node.required("chart")?.text()?, node.get("repo").optional(Node::text)?);
        let is_path = chart.starts_with(['.', '/'])
            || !chart.contains('/')
            || chart.ends_with(".tgz")
            || self.folder.join(chart).exists();
        Ok(ChartRef {
            chart: if is_path && repo.is_none() { self.path(chart) } else { chart.into() },
            repo: repo.map(Into::into),
            version: version(node)?,
            plain_http: node.get("plainHttp").optional(Node::flag)?.unwrap_or_default(),
            ..Default::default()
        })
    }

    fn requirement(&self, node: Node, of: &Release) -> Result<Requirement> {
        if node.with_keys(&["release", "version", "kubernetes"])?.get("kubernetes").present().is_some() {
            let version = constraint(node.with_keys(&["kubernetes"])?.get("kubernetes"))?;
            return Ok(Requirement { subject: Subject::Kubernetes, version });
        }
        let word = node.required("release")?.text()?;
        let release = match (word.split_once('/'), find(&self.releases, word, &of.namespace)) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crd::policy::CrdPolicy;
    use crate::object::Fields;
    use crate::stack::StepSize;

    fn parse(text: &str) -> Result<Config> {
        Config::parse("dir/c.yaml".as_ref(), text.as_bytes(), "home", Driver::Secret)
    }

    #[test]
    fn a_mistake_names_its_line_and_what_was_meant() {
        for (entries, message, hint) in [
            ("- name: a\n  chart: x\n  nmespace: b", "4: unknown key \"nmespace\"", "mean `namespace`"),
            (
                "- {name: a, chart: x}\n- {name: a, chart: y, namespace: home}",
                "3: release home/a is listed twice",
                "c.yaml:2",
            ),
            ("- {name: web, chart: x}\n- name: b\n  chart: x\n  needs: [wbe, x]", "5: no release \"wbe\"", "web"),
            (
                "- {name: c, chart: x, needs: [a]}\n- {name: a, chart: x, needs: [b]}\n- {name: b, chart: x, needs: [a]}",
                "3: the releases need each other: a → b → a",
                "`needs`",
            ),
            ("- {name: a, chart: x, needs: [a]}", "2: the releases need each other: a → a", "`needs`"),
            ("- name: a", "2: `chart` is missing", "add"),
            ("- name: a\n  chart: x\n  version: 1.10", "4: `version` must be text", "quotes"),
            ("- name: a\n  chart: x\n  crds:\n    policy: aply", "5: unknown CRD policy", "mean `apply`"),
            ("- {name: a, chart: x, allow: [downgrade]}", "2: unknown finding code", ""),
            ("- {name: a, chart: x, timeout: 10}", "2: `timeout` is no duration", "unit"),
            ("- {name: a, chart: x, values: [a]}", "2: `values` must be a map", ""),
            ("- {name: A, chart: x}", "2: \"A\" is not a release name", "lower-case"),
        ] {
            let error = parse(&format!("releases:\n{entries}")).err().unwrap();
            assert!(error.to_string().starts_with(&format!("dir/c.yaml:{message}")), "{error}");
            assert!(error.hint().unwrap().contains(hint), "{error:?}");
        }
        assert!(parse("format: 2\nlater: 1").err().unwrap().to_string().contains("format 2"));
    }

    #[test]
    fn a_file_of_format_1_is_read_whole() {
        let config = parse(include_str!("../../tests/samples/config-format-1.yaml")).unwrap();
        let [first, second] = &config.entries[..] else { panic!("two entries") };
        let (base, web) = (&first.request, &second.request);
        assert_eq!((base.chart.chart.as_str(), base.chart.version.as_deref()), ("base", Some("1.15.x")));
        assert_eq!(
            (first.step, base.options.crd_policy, base.options.migrate_storage),
            (Some(StepSize::Minor), CrdPolicy::Chart, true)
        );
        assert_eq!((web.chart.chart.as_str(), web.release.to_string()), ("dir/./charts/web", "home/web".into()));
        assert_eq!((&second.needs, web.options.timeout.as_secs()), (&vec![base.release.clone()], 600));
        assert_eq!((second.requires.len(), web.overrides.below.len(), web.rename.len()), (2, 2, 1));
        assert!(
            web.options.waivers.permits_all(Code::VersionDowngrade) && web.options.health_gate == HealthGate::Strict
        );
    }

    #[test]
    fn the_schema_has_the_keys_and_choices_that_are_read() {
        fn choices<T: clap::ValueEnum>() -> Value {
            T::value_variants().iter().map(|it| it.to_possible_value().unwrap().get_name().to_owned()).collect()
        }
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let entry = schema.at("/properties/releases/items/properties");
        for (properties, mut keys) in [(entry, KEYS.to_vec()), (entry.at("/crds/properties"), CRD_KEYS.to_vec())] {
            keys.sort();
            assert_eq!(properties.entries("").map(|(key, _)| key).collect::<Vec<_>>(), keys);
        }
        assert_eq!(*entry.at("/allow/items/anyOf/0/enum"), choices::<Code>());
        assert_eq!(*entry.at("/crds/properties/policy/enum"), choices::<CrdPolicy>());
        assert_eq!(*entry.at("/healthGate/enum"), choices::<HealthGate>());
    }
}
