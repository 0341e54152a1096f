//! The charts of one release: aliases applied, disabled subcharts gone, values imported.

use std::collections::{HashMap, HashSet};

use gotemplate::{Map, Value};

use super::layers::{self, Nulls};
use crate::chart::{Dependency, Metadata};
use crate::error::Context;
use crate::limits::Tally;
use crate::semver::satisfies;
use crate::{Chart, Dialect, Error, Result, Values, limits};

/// A chart in its place in a release.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    pub chart: &'a Chart,
    /// Under its alias, and with only the dependencies that are enabled.
    pub metadata: Metadata,
    /// With declared dependencies, this holds their defaults too. Never changed in place.
    pub defaults: Map,
    pub children: Vec<Node<'a>>,
    /// As in `# Source:` lines, such as `app/charts/db`.
    pub folder: String,
    /// Whether a dependency names it. Otherwise it just lies in `charts/`.
    is_claimed: bool,
    /// What one more alias of this chart alone costs, towards [`limits::VALUES`].
    weight: usize,
}

/// What resolving has met so far. Where [`Dialect::aliases_share_dependencies`], one alias of a chart sees the
/// traces of those before it.
struct Resolver {
    dialect: Dialect,
    placed: usize,
    tally: Tally,
    /// The charts whose dependencies have been given their aliases.
    aliased: HashSet<*const Chart>,
    /// The dependencies whose values have been imported.
    imported: HashSet<(*const Chart, String)>,
    /// The last folder that each unclaimed chart was put in.
    homes: HashMap<*const Chart, String>,
}

impl<'a> Node<'a> {
    pub fn resolve(chart: &'a Chart, user: &Values, dialect: Dialect) -> Result<Self> {
        Self::read(chart, dialect)?.select(user, dialect)
    }

    /// The first half of [`Self::resolve`], which does not depend on the user's values.
    pub fn read(chart: &'a Chart, dialect: Dialect) -> Result<Self> {
        check_installable(chart, dialect)?;
        Node::parse(chart, chart.name(), dialect, &mut Tally::default())
    }

    pub fn select(self, user: &Values, dialect: Dialect) -> Result<Self> {
        let mut root = self;
        let (tally, aliased, imported, homes) = Default::default();
        let mut resolver = Resolver { dialect, placed: 0, tally, aliased, imported, homes };
        root.select_children(&user.into(), "", &mut resolver)?;
        root.import_values(&mut resolver)?;
        root.settle_folders(&resolver);
        Ok(root)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Completes `values` with the defaults of this chart and its subcharts.
    pub fn coalesce(&self, values: Map, dialect: Dialect) -> Result<Map> {
        self.complete(&values, Nulls::Delete, dialect)?;
        Ok(values)
    }

    /// This chart and all below it, parents first, each with the names that lead to it from here.
    pub fn descendants(&self) -> Vec<(Vec<&str>, &Node<'a>)> {
        let below = self.children.iter().flat_map(|child| {
            child.descendants().into_iter().map(|(names, node)| ([&[child.name()], names.as_slice()].concat(), node))
        });
        std::iter::once((Vec::new(), self)).chain(below).collect()
    }

    fn parse(chart: &'a Chart, folder: &str, dialect: Dialect, tally: &mut Tally) -> Result<Self> {
        let text = chart.values.as_ref().map(|file| file.data.as_slice()).unwrap_or_default();
        let defaults = super::parse(text, dialect).context(format_args!("{folder}/values.yaml"))?;
        let bytes = chart.templates.iter().chain(chart.files.iter()).map(|file| file.data.len()).sum();
        let weight = limits::weight_of_map(&defaults) + limits::weight_of_bytes(bytes);
        tally.add(weight).context(folder)?;
        let child = |chart: &'a Chart| Node::parse(chart, &format!("{folder}/charts/{}", chart.name()), dialect, tally);
        Ok(Node {
            chart,
            metadata: chart.metadata.clone(),
            defaults: Map::from(&defaults),
            children: chart.subcharts.iter().map(child).collect::<Result<_>>()?,
            folder: folder.to_owned(),
            is_claimed: false,
            weight,
        })
    }

    fn complete(&self, values: &Map, nulls: Nulls, dialect: Dialect) -> Result<()> {
        let is_subchart = |key: &[u8]| self.children.iter().any(|child| child.name().as_bytes() == key);
        layers::add_defaults(values, &self.defaults, nulls, dialect, is_subchart);
        for child in &self.children {
            let name = child.name();
            let Value::Map(section) = values.get(name).unwrap_or(Map::new().into()) else {
                let error = Error::new(format!("the value {name} must be a map: it holds the values of a subchart"));
                return Err(error.with_hint("to switch a subchart off, set the key that its `condition` names"));
            };
            values.insert(name, section.clone());
            layers::inherit_globals(&section, values);
            child.complete(&section, nulls, dialect)?;
        }
        Ok(())
    }

    /// `values` are the whole release's, and `prefix` is this chart's dotted path in them.
    fn select_children(&mut self, values: &Map, prefix: &str, resolver: &mut Resolver) -> Result<()> {
        let Some(mut declared) = self.metadata.dependencies.take() else { return Ok(()) };
        if resolver.dialect.aliases_share_dependencies() && !resolver.aliased.insert(self.chart) {
            declared.iter_mut().for_each(|dependency| dependency.name = dependency.key().to_owned());
        }
        self.children = self.under_aliases(&declared, resolver)?;

        // At every level Helm lays the chart's defaults under the top of the values, so its own `tags` count.
        let values = self.coalesce(layers::copy_map(values, false), resolver.dialect)?;
        let disabled: Vec<_> = declared.extract_if(.., |dependency| !is_enabled(dependency, &values, prefix)).collect();
        self.children.retain(|child| disabled.iter().all(|dependency| dependency.key() != child.name()));
        for child in &mut self.children {
            child.select_children(&values, &format!("{prefix}{}.", child.name()), resolver)?;
        }
        for dependency in &mut declared {
            (dependency.name, dependency.enabled) = (dependency.key().to_owned(), true);
        }
        self.metadata.dependencies = Some(declared).filter(|enabled| !enabled.is_empty());
        Ok(())
    }

    /// The subcharts that no dependency claims, then one for each dependency that finds its name and version.
    fn under_aliases(&self, declared: &[Dependency], resolver: &mut Resolver) -> Result<Vec<Node<'a>>> {
        let claims = |dependency: &Dependency, child: &Node| {
            child.name() == dependency.name && satisfies(child.chart.version(), &dependency.version)
        };
        let unclaimed = self.children.iter().filter(|child| !declared.iter().any(|entry| claims(entry, child)));
        let claimed = declared.iter().filter_map(|dependency| {
            Some((self.children.iter().find(|child| claims(dependency, child))?, Some(dependency.key())))
        });
        let place = |(child, key): (&Node<'a>, Option<&str>)| {
            let copies = child.descendants();
            resolver.placed += copies.len();
            resolver.tally.add(copies.iter().map(|(_, node)| node.weight).sum()).context(&self.folder)?;
            if resolver.placed > limits::CHARTS {
                return Err(Error::new(format!("the chart has more than the limit of {} subcharts", limits::CHARTS)));
            }
            let mut placed = child.clone();
            placed.metadata.name = key.unwrap_or(child.name()).to_owned();
            placed.folder = format!("{}/charts/{}", self.folder, placed.name());
            placed.is_claimed = key.is_some();
            if !placed.is_claimed {
                resolver.homes.insert(child.chart, placed.folder.clone());
            }
            Ok(placed)
        };
        unclaimed.map(|child| (child, None)).chain(claimed).map(place).collect()
    }

    fn settle_folders(&mut self, resolver: &Resolver) {
        for child in &mut self.children {
            if child.is_claimed || !resolver.dialect.aliases_share_dependencies() {
                child.folder = format!("{}/charts/{}", self.folder, child.name());
            } else if let Some(home) = resolver.homes.get(&std::ptr::from_ref(child.chart)) {
                child.folder.clone_from(home);
            }
            child.settle_folders(resolver);
        }
    }

    /// Imports read defaults only, and yield to the parent's own.
    fn import_values(&mut self, resolver: &mut Resolver) -> Result<()> {
        self.children.iter_mut().try_for_each(|child| child.import_values(resolver))?;
        for dependency in self.metadata.dependencies.iter_mut().flatten() {
            let is_repeat = !resolver.imported.insert((self.chart, dependency.name.clone()));
            if is_repeat && resolver.dialect.aliases_share_dependencies() {
                dependency.imports.clear();
            }
        }
        let Some(declared) = &self.metadata.dependencies else { return Ok(()) };
        let (defaults, imported) = (Map::new(), Map::new());
        let nulls = if resolver.dialect.imported_nulls_spread() { Nulls::Spread } else { Nulls::Keep };
        self.complete(&defaults, Nulls::Keep, resolver.dialect)?;
        for (dependency, import) in declared.iter().flat_map(|entry| entry.imports.iter().map(move |i| (entry, i))) {
            let Some(Value::Map(table)) = at_path(&defaults, &format!("{}.{}", dependency.name, import.child)) else {
                continue;
            };
            if import.parent.matches('.').count() > limits::CHART_DEPTH {
                return Err(Error::new(format!("{}: a path in import-values is nested too deeply", self.name())));
            }
            // Later imports may add to this table, which shows in the subchart too, unless it was empty.
            let table = if table.is_empty() { Map::new() } else { table };
            let parents = import.parent.rsplit('.').filter(|_| import.parent != ".");
            layers::underlay(&imported, &parents.fold(table, |inner, key| Map::from_iter([(key, inner)])), nulls);
        }
        self.defaults = layers::copy_map(&defaults, false);
        layers::underlay(&self.defaults, &imported, Nulls::Keep);
        Ok(())
    }
}

fn check_installable(chart: &Chart, dialect: Dialect) -> Result<()> {
    let (name, metadata) = (chart.name(), &chart.metadata);
    if !dialect.loads_api_version(&metadata.api_version) {
        return Err(Error::new(format!(
            "{name}/Chart.yaml: apiVersion must be v1 or v2, not {:?}",
            metadata.api_version
        )));
    }
    if metadata.is_library() {
        let error = Error::new(format!("{name} is a library chart, which cannot be installed"));
        return Err(error.with_hint("name it as a dependency of an application chart"));
    }
    let wanted = metadata.declared().iter().map(|dependency| dependency.name.as_str());
    let missing: Vec<&str> = wanted.filter(|wanted| chart.subcharts.iter().all(|sub| sub.name() != *wanted)).collect();
    if !missing.is_empty() {
        let error =
            Error::new(format!("{name} depends on charts that are not in its charts/ folder: {}", missing.join(", ")));
        return Err(error.with_hint("pass --dependency-update, or run `helm dependency build` in the chart's folder"));
    }
    Ok(())
}

/// The first condition that is a boolean decides. Failing that, the tags do: one true tag outweighs the false ones.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let flag = |value| if let Some(Value::Bool(flag)) = value { Some(flag) } else { None };
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    let by_tags = || dependency.tags.iter().filter_map(|tag| flag(values.get("tags")?.as_map()?.get(tag))).max();
    conditions.find_map(|path| flag(at_path(values, &format!("{prefix}{path}")))).or_else(by_tags).unwrap_or(true)
}

/// The value at a dotted path.
pub(crate) fn at_path(values: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::Map(values.clone()), |value, key| value.as_map()?.get(key))
}
