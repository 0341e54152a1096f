//! Runs every template of a release, with Helm's objects and the functions that need them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gotemplate::{Draw, Engine, Error as TemplateError, Map, Method, Param, Signature, Value};

use super::compile::TemplateCache;
use super::{Request, chart_object, diagnosis, files};

use crate::manifest::sort::Files;
use crate::pattern::base_name;
use crate::values::tree::{Node, at_path};
use crate::{Chart, Dialect, Error, Result, limits};

/// A template file, and the chart that it runs for.
pub(super) struct Template<'a> {
    text: &'a [u8],
    /// What `.` is at the top. All of a chart's templates share it, and may change it.
    scope: Map,
    base_path: String,
    /// The keys that lead to the chart's values.
    pub values_path: Vec<&'a str>,
}

pub(super) type Templates<'a> = BTreeMap<String, Template<'a>>;

pub(super) fn is_partial(path: &str) -> bool {
    base_name(path).starts_with('_')
}

/// Each one's path and text, for a chart that is in `folder`. Of a library, only the partials count.
pub(super) fn template_files<'a>(chart: &'a Chart, folder: &str) -> impl Iterator<Item = (String, &'a [u8])> {
    let files = chart.templates.iter().filter(|file| !chart.metadata.is_library() || is_partial(&file.name));
    files.map(move |file| (format!("{folder}/{}", file.name), file.data.as_slice()))
}

pub(super) fn run(
    root: &Node<'_>,
    request: &Request<'_>,
    values: &Map,
    capabilities: Value,
    cache: &mut TemplateCache,
    on_file: &dyn Fn(&str, &str),
) -> Result<(Files, Vec<Draw>)> {
    cache.engine.clear();
    cache.engine.replay(request.draws);
    let release = Map::from_iter([
        ("Name", request.name.into()),
        ("Namespace", request.namespace.into()),
        ("Revision", Value::Int(request.revision.into())),
        ("IsInstall", (!request.is_upgrade).into()),
        ("IsUpgrade", request.is_upgrade.into()),
        ("Service", "Helm".into()),
    ]);
    let mut scopes = Scopes { dialect: request.dialect, release, capabilities, templates: Templates::new() };
    scopes.add(root, Vec::new(), values);
    let templates = scopes.templates;

    // Deepest first, so that a parent's `define` replaces its subchart's. `set` makes the order show in values too.
    let mut order: Vec<_> = templates.iter().collect();
    order.sort_by_key(|&(path, _)| Reverse((path.matches('/').count(), path)));

    for (path, template) in &order {
        cache.add(path, template.text).map_err(|error| diagnosis::explain(&error, &templates, template))?;
    }

    let values_type = &request.dialect.go_types().values;
    let (mut files, mut total) = (Files::new(), 0);
    for (path, template) in order.into_iter().filter(|(path, _)| !is_partial(path)) {
        let about = Map::from_iter([("Name", path.as_str()), ("BasePath", &template.base_path)]);
        template.scope.insert("Template", about.with_type(values_type));
        let output = cache.engine.render(path, &template.scope.with_type(values_type).into());
        let output = without_no_value(output.map_err(|error| diagnosis::explain(&error, &templates, template))?);
        total += output.len() as u64;
        if total > limits::OUTPUT_BYTES {
            let limit = limits::OUTPUT_BYTES >> 20;
            return Err(Error::new(format!("{path}: the chart renders more than the limit of {limit} MiB")));
        }
        let text = match String::from_utf8(output) {
            Ok(text) => text,
            Err(error) if path.ends_with("NOTES.txt") => String::from_utf8_lossy(error.as_bytes()).into_owned(),
            Err(_) => {
                let error = Error::new(format!("{path} renders bytes that are not UTF-8"));
                return Err(error.with_hint("save the template as UTF-8, and pass binary data through b64enc"));
            }
        };
        on_file(path, &text);
        files.insert(path.clone(), text);
    }
    Ok((files, cache.engine.draws()))
}

struct Scopes<'a> {
    dialect: Dialect,
    release: Map,
    capabilities: Value,
    templates: Templates<'a>,
}

impl<'a> Scopes<'a> {
    /// Collects the templates of a chart and its subcharts, and returns its scope.
    fn add(&mut self, node: &'a Node<'a>, names: Vec<&'a str>, values: &Map) -> Map {
        let subcharts = Map::new();
        for child in &node.children {
            let section = values.get(child.name()).and_then(|section| section.as_map().cloned()).unwrap_or_default();
            subcharts.insert(child.name(), self.add(child, [names.as_slice(), &[child.name()]].concat(), &section));
        }
        let scope = Map::from_iter([
            ("Capabilities", self.capabilities.clone()),
            ("Chart", chart_object::object(&node.metadata, names.is_empty(), self.dialect)),
            ("Files", files::object(node.chart.files.clone())),
            ("Release", self.release.clone().into()),
            ("Subcharts", subcharts.into()),
            ("Values", values.with_type(&self.dialect.go_types().values).into()),
        ]);
        for (path, text) in template_files(node.chart, &node.folder) {
            let base_path = format!("{}/templates", node.folder);
            self.templates.insert(path, Template { text, scope: scope.clone(), base_path, values_path: names.clone() });
        }
        scope
    }
}

/// An engine with all of Helm's functions, whose `lookup` finds nothing.
pub(super) fn new_engine(dialect: Dialect) -> Engine {
    let text_and_any = Signature::new(&[Param::Str, Param::Any]);
    let mut engine = Engine::new();
    engine
        .add_function("include", text_and_any, |context, args| Ok(context.include(args[0].bytes(), &args[1])?.into()));
    engine.add_function("tpl", text_and_any, |context, args| {
        Ok(without_no_value(context.render_text(args[0].bytes(), &args[1])?).into())
    });
    engine.add_function("required", text_and_any, |_, args| match &args[1] {
        Value::Nil => Err(TemplateError::raised(args[0].text())),
        Value::Str(text) if text.is_empty() => Err(TemplateError::raised(args[0].text())),
        value => Ok(value.clone()),
    });
    engine.add_function("lookup", Signature::new(&[Param::Str; 4]), |_, _| Ok(Map::new().into()));
    dialect.choose_functions(&mut engine);
    engine
}

/// Go prints nil as `<no value>`, and Helm erases those words wherever they stand.
fn without_no_value(output: Vec<u8>) -> Vec<u8> {
    const NO_VALUE: &[u8] = b"<no value>";
    let (mut kept, mut start) = (Vec::new(), 0);
    for position in memchr::memmem::find_iter(&output, NO_VALUE) {
        kept.extend(&output[start..position]);
        start = position + NO_VALUE.len();
    }
    if start == 0 {
        return output;
    }
    kept.extend(&output[start..]);
    kept
}

/// The methods of `.Values`, and of `.` at the top of a template.
pub(crate) const VALUES_METHODS: &[Method] = &[
    Method { name: "AsMap", params: &[], call: |this, _| Ok(as_map(this).into()) },
    Method { name: "YAML", params: &[], call: |this, _| Ok(crate::yaml::to_string(&this.to_json()?).into()) },
    Method {
        name: "Table",
        params: &[Param::Str],
        call: |this, args| match (at_path(&as_map(this), &args[0].text()), this) {
            (Some(Value::Map(table)), Value::Map(values)) => Ok(table.with_type(values.go_type()).into()),
            _ => Err(TemplateError::new(format!("{:?} is not a table", args[0].text()))),
        },
    },
    Method {
        name: "PathValue",
        params: &[Param::Str],
        call: |this, args| {
            let value = at_path(&as_map(this), &args[0].text()).filter(|value| value.as_map().is_none());
            value.ok_or_else(|| TemplateError::new(format!("{:?} is not a value", args[0].text())))
        },
    },
];

fn as_map(values: &Value) -> Map {
    values.as_map().map(|map| map.with_type(gotemplate::Type::MAP)).unwrap_or_default()
}
