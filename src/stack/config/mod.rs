//! `chartup.yaml`

mod entry;
mod files;
mod raise;

pub use files::Files;
use files::Layers;
pub use raise::{Pin, Raised, raise};

use super::{Member, Requirement, Subject, order};
use crate::base::document::Node;
use crate::base::text::{nearest, some_of};
use crate::helm::{Driver, Release};
use crate::{Error, Result};

pub const FILE: &str = "chartup.yaml";
pub const SCHEMA: &str = include_str!("../../../schema/chartup.schema.json");
pub const FORMAT: u32 = 1;

pub struct Config {
    /// The lowest, by which the stack is known.
    pub file: String,
    pub context: Option<String>,
    pub entries: Vec<Member>,
}

/// A release's entries in the files.
struct Listed<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
    layers: Layers<'a>,
    /// The position of the last that gives a version, among the releases of its file.
    pinned_at: usize,
}

impl Config {
    /// `namespace` is for the entries that name none.
    pub fn of(files: &Files, namespace: &str, driver: Driver) -> Result<Self> {
        let root = files.root();
        let listed = listed(&root, namespace)?;
        let release = |it: &Listed| {
            let place = it.layers.holder("namespace").1.place();
            Release::new(it.namespace.unwrap_or(namespace), it.name, driver).map_err(|error| error.context(place))
        };
        let releases = listed.iter().map(release).collect::<Result<Vec<_>>>()?;
        let reset_values = root.get("resetValues").optional(Node::flag)?.unwrap_or_default();
        let (reader, mut entries) = (entry::Reader { reset_values, driver, releases: &releases }, Vec::new());
        for (it, release) in listed.iter().zip(&releases) {
            let (entry, file) = (reader.entry(&it.layers, release)?, &it.layers.holder("version").0.name);
            let pin = |version| Pin { file: file.clone(), index: it.pinned_at, version };
            entries.push(Member { pin: entry.request.chart.version.clone().map(pin), ..entry });
        }
        let edges: Vec<_> = entries.iter().map(|entry| order::positions(&releases, &entry.needs)).collect();
        if let Err(cycle) = order::sorted(&edges) {
            let names: Vec<_> = cycle.iter().chain(cycle.first()).map(|at| releases[*at].name.as_str()).collect();
            let message = format!("the releases need each other: {}", names.join(" → "));
            return Err(listed[cycle[0]].layers.get("needs").error(message, "take one of these out of `needs`"));
        }
        Ok(Self { file: root.0[0].0.name.clone(), context: files.context()?.map(|(name, _)| name), entries })
    }

    pub fn releases(&self) -> Vec<Release> {
        self.entries.iter().map(|entry| entry.release().clone()).collect()
    }

    /// The entries that `words` mean, or all for none. What the others ask of them, and they of the others, still holds.
    pub fn choose(&self, words: &[String], namespace: &str) -> Result<Vec<Member>> {
        let releases = self.releases();
        let meant = |word: &String| {
            let found = find(&releases, word, namespace);
            found.map_err(|(message, hint)| Error::new(format!("{}: {message}", self.file)).with_hint(hint))
        };
        let chosen = words.iter().map(|word| Ok(&releases[meant(word)?])).collect::<Result<Vec<_>>>()?;
        let (entries, others): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|it| chosen.is_empty() || chosen.contains(&it.release()));
        let mut members: Vec<Member> = entries.into_iter().cloned().collect();
        for member in &mut members {
            let (subject, needed) = (Subject::Release(member.release().clone()), self.all_needs(member));
            for other in &others {
                let asked = other.requires.iter().filter(|it| it.subject == subject);
                member.required_by.extend(asked.map(|it| (other.release().clone(), it.clone())));
                if member.needs.contains(other.release()) {
                    member.requires.push(Requirement::any_version_of(other.release().clone()));
                }
                if needed.contains(other.release()) {
                    member.needs_left_out.push(other.release().clone());
                }
            }
        }
        Ok(members)
    }

    /// What it needs, and what those need.
    fn all_needs(&self, member: &Member) -> Vec<Release> {
        let (mut all, mut open) = (Vec::new(), member.needs.clone());
        while let Some(next) = open.pop() {
            if !all.contains(&next) {
                open.extend(self.entries.iter().filter(|it| *it.release() == next).flat_map(|it| it.needs.clone()));
                all.push(next);
            }
        }
        all
    }
}

/// An entry lies over an earlier file's of its name. Where that name stands once, only one of the two has to give the
/// namespace.
fn listed<'a>(root: &Layers<'a>, home: &str) -> Result<Vec<Listed<'a>>> {
    if root.0.iter().all(|(_, root)| root.get("releases").present().is_none()) {
        root.holder("releases").1.required("releases")?;
    }
    let mut all = Vec::<Listed>::new();
    for (file, root) in &root.0 {
        let earlier = all.len();
        for (index, node) in root.get("releases").each(|node| node.with_keys(&entry::KEYS))?.into_iter().enumerate() {
            let (name, namespace) = (node.required("name")?.text()?, node.get("namespace").optional(Node::text)?);
            let namesakes: Vec<_> = (0..all.len()).filter(|at| all[*at].name == name).collect();
            let same = namesakes.iter().find(|at| all[**at].namespace.unwrap_or(home) == namespace.unwrap_or(home));
            let is_only =
                |at: &&usize| namesakes.len() == 1 && **at < earlier && namespace.and(all[**at].namespace).is_none();
            let Some(below) = same.or(namesakes.first().filter(is_only)).map(|at| &mut all[*at]) else {
                if earlier > 0 && node.value.get("chart").is_none() {
                    return Err(nothing_below(node, name, &all[..earlier]));
                }
                all.push(Listed { name, namespace, layers: Layers(vec![(file, node)]), pinned_at: index });
                continue;
            };
            if let Some((_, twin)) = below.layers.0.iter().find(|(other, _)| std::ptr::eq(*other, *file)) {
                let message = format!("release {}/{name} is listed twice", namespace.unwrap_or(home));
                return Err(node.error(message, format!("it stands at {} too; join the two entries", twin.place())));
            }
            below.namespace = namespace.or(below.namespace);
            below.layers.0.push((file, node));
            if node.value.get("version").is_some() {
                below.pinned_at = index;
            }
        }
    }
    Ok(all)
}

fn nothing_below(entry: Node, name: &str, earlier: &[Listed]) -> Error {
    let hint = match nearest(name, earlier.iter().map(|it| it.name)) {
        _ if earlier.iter().any(|it| it.name == name) => "give it the namespace that the earlier entry has".into(),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "add `chart`, or name a release of an earlier file".into(),
    };
    entry.error(format!("{name} has no `chart`, and lies over no earlier entry"), hint)
}

/// The one that `NAME` or `NAMESPACE/NAME` means. Of several, the one in `namespace`.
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::entry::{CRD_KEYS, KEYS};
    use super::*;
    use crate::crd::policy::CrdPolicy;
    use crate::object::Fields;
    use crate::plan::{Code, HealthGate};
    use crate::stack::StepSize;

    fn parse(text: &str) -> Result<Config> {
        layered(&[("dir/c.yaml", text)])
    }

    fn layered(files: &[(&str, &str)]) -> Result<Config> {
        Config::of(&Files::of(files)?, "home", Driver::Secret)
    }

    #[test]
    fn a_later_file_merges_maps_adds_values_and_replaces_the_rest() {
        let base = "kubeContext: staging\nreleases:
- {name: db, chart: ./db}
- name: web
  namespace: shop
  chart: ./web
  version: 1.0.0
  needs: [db]
  timeout: 1m
  postRenderer: [./patch, -v]
  crds: {policy: apply, groups: [a.test]}
  renameValues: {a: b, c: d}
  values: {size: 1, image: {name: web, tag: old}}";
        let over = "kubeContext: production\nreleases:
- {name: cache, chart: ./cache, valuesFiles: [cache.yaml]}
- {name: web, version: 2.0.0, needs: [], timeout: null, crds: {groups: [b.test]}, renameValues: {c: e}, values: {image: {tag: new}}}
- {name: db, namespace: data}";
        let config = layered(&[("base/c.yaml", base), ("prod/c.yaml", over)]).unwrap();
        let names: Vec<_> = config.releases().iter().map(Release::to_string).collect();
        assert_eq!(
            (config.context.as_deref(), names),
            (Some("production"), ["data/db", "shop/web", "home/cache"].map(String::from).into())
        );
        let (entry, web) = (&config.entries[1], &config.entries[1].request);
        let given = web.overrides.load(Default::default()).unwrap().values;
        assert_eq!(json!(given), json!({"size": 1.0, "image": {"name": "web", "tag": "new"}}));
        assert_eq!(
            (web.chart.chart.as_str(), config.entries[2].request.chart.chart.as_str()),
            ("base/./web", "prod/./cache")
        );
        assert_eq!((web.options.crd_policy, json!(web.options.crd_groups)), (CrdPolicy::Apply, json!(["b.test"])));
        assert_eq!((entry.needs.len(), web.options.timeout.as_secs()), (0, 300));
        assert_eq!(json!(web.rename), json!([["a", "b"], ["c", "e"]]));
        let (pin, renderer) = (entry.pin.as_ref().unwrap(), web.post_renderer.as_ref().unwrap());
        assert_eq!((&*pin.file, pin.index, &*pin.version), ("prod/c.yaml", 1, "2.0.0"));
        assert_eq!((renderer.program.to_str(), json!(renderer.args)), (Some("base/./patch"), json!(["-v"])));
    }

    #[test]
    fn an_entry_that_lies_over_nothing_is_refused() {
        let base = "releases: [{name: web, namespace: a, chart: x}, {name: db, namespace: a, chart: x}, {name: db, namespace: b, chart: x}]";
        for (over, message, hint) in [
            ("releases: [{name: webs}]", "webs has no `chart`", "mean `web`"),
            ("releases: [{name: web, namespace: b}]", "web has no `chart`", "namespace"),
            ("releases: [{name: db}]", "db has no `chart`", "namespace"),
            ("releases: [{name: web}, {name: web, namespace: a}]", "release a/web is listed twice", "join"),
            ("kubeContext:", "`kubeContext` must be text", ""),
        ] {
            let error = layered(&[("base.yaml", base), ("over.yaml", over)]).err().unwrap();
            assert!(error.to_string().starts_with(&format!("over.yaml:1: {message}")), "{error}");
            assert!(error.hint().unwrap().contains(hint), "{error:?}");
        }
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
        let config = parse(include_str!("../../../tests/samples/config-format-1.yaml")).unwrap();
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
