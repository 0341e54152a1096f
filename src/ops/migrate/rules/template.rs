//! Go templates in a rules file, with Sprig's functions.

use gotemplate::Engine;
use helmchart::yaml::{self, Numbers};
use serde_json::Value;

use super::size::{RENDERED_BYTES, too_large};
use crate::base::document::Node;
use crate::object::ObjectId;
use crate::{Error, Result};

const NAME: &str = "rule";

pub struct Template {
    pub place: String,
    text: String,
}

/// A value whose texts, and keys, may be templates.
pub enum Templated {
    Plain(Value),
    Text(Template),
    List(Vec<Templated>),
    Map(Vec<(Templated, Templated)>),
}

impl Template {
    pub fn parse(node: Node, text: &str) -> Result<Self> {
        let template = Self { place: node.place(), text: text.into() };
        let invalid = |cause| node.error(format!("the template is not valid{}", template.explain(&cause)), "fix it");
        template.engine().map_err(invalid)?;
        Ok(template)
    }

    /// An engine cannot be shared between threads, and costs little to make.
    fn engine(&self) -> Result<Engine, gotemplate::Error> {
        let mut engine = Engine::new();
        engine.parse(NAME, self.text.as_bytes()).map(|()| engine)
    }

    fn explain(&self, cause: &gotemplate::Error) -> String {
        let line = cause.trace().first().filter(|_| self.text.trim_end().contains('\n'));
        format!("{}: {}", line.map(|it| format!(" at its line {}", it.line())).unwrap_or_default(), cause.message())
    }

    fn fault(&self, subject: &ObjectId, what: String) -> Error {
        Error::new(format!("{}: for {subject}: the template {what}", self.place)).with_hint(
            "it can read .object, .old and .owner; `default`, or a `when` with has(), covers an absent field",
        )
    }

    /// Its text counts against `room`.
    fn render(&self, data: &Value, subject: &ObjectId, room: &mut usize) -> Result<String> {
        let rendered = self.engine().and_then(|engine| engine.render(NAME, &data.into()));
        let bytes = rendered.map_err(|cause| match format!("fails{}", self.explain(&cause)) {
            what if matches!(cause.kind(), gotemplate::ErrorKind::Limit) => too_large(&self.place, subject, &what),
            what => self.fault(subject, what),
        })?;
        *room = room.checked_sub(bytes.len()).ok_or_else(|| {
            let what = format!("gives over {} MiB of text, far more than the server takes", RENDERED_BYTES >> 20);
            too_large(&self.place, subject, &what)
        })?;
        match String::from_utf8_lossy(&bytes) {
            text if text.contains("<no value>") => Err(self.fault(subject, "prints a field that is absent".into())),
            text => Ok(text.into_owned()),
        }
    }

    pub fn objects(&self, data: &Value, subject: &ObjectId) -> Result<Vec<Value>> {
        let mut room = RENDERED_BYTES;
        let documents = yaml::parse_all(self.render(data, subject, &mut room)?.as_bytes(), Numbers::Exact);
        let documents = documents.map_err(|cause| self.fault(subject, format!("gives no valid YAML: {cause}")))?;
        Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
    }
}

impl Templated {
    pub fn parse(node: Node) -> Result<Self> {
        let text = |node, text: &str| match text.contains("{{") {
            true => Template::parse(node, text).map(Self::Text),
            false => Ok(Self::Plain(text.into())),
        };
        match node.value {
            Value::String(content) => text(node, content),
            Value::Array(_) => node.each(Self::parse).map(Self::List),
            Value::Object(_) => {
                let entry = |(key, value)| Ok((text(value, key)?, Self::parse(value)?));
                node.entries()?.into_iter().map(entry).collect::<Result<_>>().map(Self::Map)
            }
            plain => Ok(Self::Plain(plain.clone())),
        }
    }

    pub fn render(&self, data: &Value, subject: &ObjectId) -> Result<Value> {
        let mut room = RENDERED_BYTES;
        self.render_within(data, subject, &mut room)
    }

    fn render_within(&self, data: &Value, subject: &ObjectId, room: &mut usize) -> Result<Value> {
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text(template) => template.render(data, subject, room).map(Value::String),
            Self::List(items) => items.iter().map(|item| item.render_within(data, subject, room)).collect(),
            Self::Map(entries) => {
                let entry = |(key, value): &(Self, Self)| {
                    let key = key.render_within(data, subject, room)?.as_str().unwrap_or_default().to_owned();
                    Ok((key, value.render_within(data, subject, room)?))
                };
                entries.iter().map(entry).collect()
            }
        }
    }
}
