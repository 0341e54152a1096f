//! The charts of one release: aliases applied, disabled subcharts gone, values imported.

use gotemplate::{Map, Value};

use super::layers::{self, Nulls};
use crate::chart::{Dependency, Metadata, satisfies};
use crate::error::Context;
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
}

impl<'a> Node<'a> {
    pub fn resolve(chart: &'a Chart, user: &Values, dialect: Dialect) -> Result<Self> {
        check_installable(chart, dialect)?;
        let mut root = Node::parse(chart, chart.name(), dialect)?;
        root.select_children(&user.into(), "", dialect, &mut 0)?;
        root.import_values(dialect)?;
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

    /// The folder of a descendant, as in `# Source:` lines.
    pub fn path_to(&self, names: &[&str]) -> String {
        [&[self.name()], names].concat().join("/charts/")
    }

    fn parse(chart: &'a Chart, path: &str, dialect: Dialect) -> Result<Self> {
        let text = chart.values.as_ref().map(|file| file.data.as_slice()).unwrap_or_default();
        let defaults = Map::from(&super::parse(text, dialect).context(format_args!("{path}/values.yaml"))?);
        let child = |chart: &'a Chart| Node::parse(chart, &format!("{path}/charts/{}", chart.name()), dialect);
        let children = chart.subcharts.iter().map(child).collect::<Result<_>>()?;
        Ok(Node { chart, metadata: chart.metadata.clone(), defaults, children })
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
    fn select_children(&mut self, values: &Map, prefix: &str, dialect: Dialect, count: &mut usize) -> Result<()> {
        let Some(mut declared) = self.metadata.dependencies.take() else { return Ok(()) };
        self.children = self.under_aliases(&declared, count)?;

        // At every level Helm lays the chart's defaults under the top of the values, so its own `tags` count.
        let values = self.coalesce(layers::copy_map(values, false), dialect)?;
        let disabled: Vec<_> = declared.extract_if(.., |dependency| !is_enabled(dependency, &values, prefix)).collect();
        self.children.retain(|child| disabled.iter().all(|dependency| dependency.key() != child.name()));
        for child in &mut self.children {
            child.select_children(&values, &format!("{prefix}{}.", child.name()), dialect, count)?;
        }
        for dependency in &mut declared {
            (dependency.name, dependency.enabled) = (dependency.key().to_owned(), true);
        }
        self.metadata.dependencies = Some(declared).filter(|enabled| !enabled.is_empty());
        Ok(())
    }

    /// The subcharts that no dependency claims, then one for each dependency that finds its name and version.
    fn under_aliases(&self, declared: &[Dependency], count: &mut usize) -> Result<Vec<Node<'a>>> {
        let claims = |dependency: &Dependency, child: &Node| {
            child.name() == dependency.name && satisfies(child.chart.version(), &dependency.version)
        };
        let unclaimed = self.children.iter().filter(|child| !declared.iter().any(|entry| claims(entry, child)));
        let claimed = declared.iter().filter_map(|dependency| {
            Some((self.children.iter().find(|child| claims(dependency, child))?, dependency.key()))
        });
        let place = |(child, name): (&Node<'a>, &str)| {
            *count += child.descendants().len();
            if *count > limits::CHARTS {
                return Err(Error::new(format!("the chart has more than the limit of {} subcharts", limits::CHARTS)));
            }
            let mut placed = child.clone();
            placed.metadata.name = name.to_owned();
            Ok(placed)
        };
        unclaimed.map(|child| (child, child.name())).chain(claimed).map(place).collect()
    }

    /// Imports read defaults only, and yield to the parent's own.
    fn import_values(&mut self, dialect: Dialect) -> Result<()> {
        self.children.iter_mut().try_for_each(|child| child.import_values(dialect))?;
        let Some(declared) = &self.metadata.dependencies else { return Ok(()) };
        let (defaults, imported) = (Map::new(), Map::new());
        self.complete(&defaults, Nulls::Keep, dialect)?;
        for (dependency, import) in declared.iter().flat_map(|entry| entry.imports.iter().map(move |i| (entry, i))) {
            let Some(Value::Map(table)) = at_path(&defaults, &format!("{}.{}", dependency.name, import.child)) else {
                continue;
            };
            if import.parent.matches('.').count() > limits::CHART_DEPTH {
                return Err(Error::new(format!("{}: a path in import-values is nested too deeply", self.name())));
            }
            let parents = import.parent.rsplit('.').filter(|_| import.parent != ".");
            layers::underlay(&imported, &parents.fold(table, |inner, key| Map::from_iter([(key, inner)])), Nulls::Keep);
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
        return Err(error.with_hint("run `helm dependency build` in the chart's folder"));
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
