//! `.Chart`, and the plain Go structs that it and `.Capabilities` are made of.

use gotemplate::{Element, List, Map, Object, Type, Value};

use crate::Dialect;
use crate::chart::{Dependency, Maintainer, Metadata};

/// A struct without methods.
pub(super) struct Struct {
    pub type_name: &'static str,
    /// Each field's name, JSON key and value.
    pub fields: Vec<(&'static str, &'static str, Value)>,
    /// The JSON keys that are written even when empty.
    pub always_written: &'static [&'static str],
}

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.fields.iter().map(|(name, _, value)| (*name, value.clone())).collect()
    }

    fn field(&self, name: &str) -> Option<Value> {
        self.fields.iter().find(|field| field.0 == name).map(|field| field.2.clone())
    }

    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        let written = self.fields.iter().filter(|(_, key, value)| value.is_true() || self.always_written.contains(key));
        written.map(|(_, key, value)| (*key, value.clone())).collect()
    }
}

static MAINTAINERS: Type = Type::unnamed("[]*chart.Maintainer", Element::Other);
static DEPENDENCIES: Type = Type::unnamed("[]*chart.Dependency", Element::Other);

pub(super) fn object(metadata: &Metadata, is_root: bool, dialect: Dialect) -> Value {
    let shape = Shape { as_map: dialect.chart_is_a_map() };
    let annotations = match &metadata.annotations {
        none if none.is_empty() => Map::nil(Type::STRING_MAP),
        some => {
            some.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect::<Map>().with_type(Type::STRING_MAP)
        }
    };
    let maintainers = metadata.maintainers.iter().map(|maintainer| shape.maintainer(maintainer));
    let dependencies = metadata.declared().iter().map(|dependency| shape.dependency(dependency));
    shape.record(Struct {
        type_name: "struct { chart.Metadata; IsRoot bool }",
        fields: vec![
            ("Name", "name", text(&metadata.name)),
            ("Home", "home", text(&metadata.home)),
            ("Sources", "sources", shape.texts(&metadata.sources)),
            ("Version", "version", text(&metadata.version)),
            ("Description", "description", text(&metadata.description)),
            ("Keywords", "keywords", shape.texts(&metadata.keywords)),
            ("Maintainers", "maintainers", shape.list(&MAINTAINERS, maintainers)),
            ("Icon", "icon", text(&metadata.icon)),
            ("APIVersion", "apiVersion", text(&metadata.api_version)),
            ("Condition", "condition", text(&metadata.condition)),
            ("Tags", "tags", text(&metadata.tags)),
            ("AppVersion", "appVersion", text(&metadata.app_version)),
            ("Deprecated", "deprecated", metadata.deprecated.into()),
            ("Annotations", "annotations", annotations.into()),
            ("KubeVersion", "kubeVersion", text(&metadata.kube_version)),
            ("Dependencies", "dependencies", shape.list(&DEPENDENCIES, dependencies)),
            ("Type", "type", text(&metadata.kind)),
            ("IsRoot", "IsRoot", is_root.into()),
        ],
        always_written: &["IsRoot"],
    })
}

fn text(text: &str) -> Value {
    text.into()
}

/// Builds either structs and typed slices, or maps and plain lists.
struct Shape {
    as_map: bool,
}

impl Shape {
    fn record(&self, record: Struct) -> Value {
        if self.as_map { record.fields().into_iter().collect::<Map>().into() } else { Value::object(record) }
    }

    fn list(&self, go_type: &'static Type, items: impl Iterator<Item = Value>) -> Value {
        match items.collect::<Vec<_>>() {
            items if self.as_map => List::new(Type::LIST, items).into(),
            items if items.is_empty() => List::nil(go_type).into(),
            items => List::new(go_type, items).into(),
        }
    }

    fn texts(&self, texts: &[String]) -> Value {
        self.list(Type::STRING_LIST, texts.iter().map(|item| text(item)))
    }

    fn maintainer(&self, maintainer: &Maintainer) -> Value {
        self.record(Struct {
            type_name: "*chart.Maintainer",
            fields: vec![
                ("Name", "name", text(&maintainer.name)),
                ("Email", "email", text(&maintainer.email)),
                ("URL", "url", text(&maintainer.url)),
            ],
            always_written: &[],
        })
    }

    fn dependency(&self, dependency: &Dependency) -> Value {
        let imports = dependency.imports.iter().map(|import| {
            let paths = Map::from_iter([("child", import.child.as_str()), ("parent", import.parent.as_str())]);
            paths.with_type(Type::STRING_MAP).into()
        });
        self.record(Struct {
            type_name: "*chart.Dependency",
            fields: vec![
                ("Name", "name", text(&dependency.name)),
                ("Version", "version", text(&dependency.version)),
                ("Repository", "repository", text(&dependency.repository)),
                ("Condition", "condition", text(&dependency.condition)),
                ("Tags", "tags", self.texts(&dependency.tags)),
                ("Enabled", "enabled", dependency.enabled.into()),
                ("ImportValues", "import-values", self.list(Type::LIST, imports)),
                ("Alias", "alias", text(&dependency.alias)),
            ],
            always_written: &["name", "repository"],
        })
    }
}
