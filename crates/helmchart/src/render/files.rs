//! `.Files`

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use gotemplate::{Element, Error, List, Map, Method, Param, Str, Type, Value};

use crate::chart::File;
use crate::pattern::{Pattern, base_name};
use crate::{Values, yaml};

static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Method { name: "Get", params: &[Param::Str], call: |this, args| Ok(content(this, &args[0]).into()) },
        Method {
            name: "GetBytes",
            params: &[Param::Str],
            call: |this, args| Ok(Value::Bytes(content(this, &args[0]))),
        },
        Method { name: "Glob", params: &[Param::Str], call: glob },
        Method { name: "Lines", params: &[Param::Str], call: lines },
        Method { name: "AsConfig", params: &[], call: |this, _| Ok(as_yaml(this, |data| data.text().into_owned())) },
        Method {
            name: "AsSecrets",
            params: &[],
            call: |this, _| Ok(as_yaml(this, |data| BASE64_STANDARD.encode(data.bytes()))),
        },
    ],
};

/// Few templates look at the files, and `crds/` can be most of a chart.
pub(super) fn object(files: Arc<Vec<File>>) -> Value {
    let copy =
        move || files.iter().map(|file| (file.name.as_str(), Value::Bytes(file.data.as_slice().into()))).collect();
    Map::lazy(copy).with_type(&FILES).into()
}

fn entries(files: &Value) -> impl Iterator<Item = (Str, Value)> {
    files.as_map().map(Map::entries).into_iter().flatten()
}

fn find(files: &Value, name: &Value) -> Option<Str> {
    if let Value::Bytes(data) = files.as_map()?.get(name.bytes())? { Some(data) } else { None }
}

fn content(files: &Value, name: &Value) -> Str {
    find(files, name).unwrap_or_default()
}

/// A malformed pattern matches everything.
fn glob(files: &Value, args: &[Value]) -> Result<Value, Error> {
    let pattern = Pattern::glob(&args[0].text());
    let matching = entries(files).filter(|(name, _)| pattern.as_ref().is_none_or(|p| p.matches(&name.to_string())));
    Ok(matching.collect::<Map>().with_type(&FILES).into())
}

fn lines(files: &Value, args: &[Value]) -> Result<Value, Error> {
    match find(files, &args[0]) {
        None => Ok(List::new(Type::STRING_LIST, Vec::new()).into()),
        Some(data) if data.is_empty() => Err(Error::new(format!("{} is empty", args[0].text()))),
        Some(data) => {
            Ok(List::of_strings(data.strip_suffix(b"\n").unwrap_or(&data).split(|&byte| byte == b'\n')).into())
        }
    }
}

/// The body of a ConfigMap's or Secret's `data`, keyed by base name.
fn as_yaml(files: &Value, encode: fn(&Value) -> String) -> Value {
    let entry = |(name, data): (Str, Value)| (base_name(&name.to_string()).to_owned(), encode(&data).into());
    let text = yaml::to_string(&entries(files).map(entry).collect::<Values>().into());
    text.strip_suffix('\n').unwrap_or(&text).into()
}
