//! To and from JSON, YAML and TOML. Helm's forms without `must` hide a failure in their result.

use super::toml::{self, Floats};
use super::{Library, Outcome, recover};
use crate::Param::{Any, Str};
use crate::go::json::{self, Layout};
use crate::yaml::{self, Numbers};
use crate::{Error, ErrorKind, List, Map, Type, Value};

pub(super) fn register(library: &mut Library) {
    library.add("toJson", &[Any], |a| or_empty(to_json(a, Layout::Compact)));
    library.add("mustToJson", &[Any], |a| to_json(a, Layout::Compact));
    library.add("toPrettyJson", &[Any], |a| or_empty(to_json(a, Layout::Indented)));
    library.add("mustToPrettyJson", &[Any], |a| to_json(a, Layout::Indented));
    library.add("toRawJson mustToRawJson", &[Any], |a| to_json(a, Layout::Raw));
    library.add("mustFromJson", &[Str], |a| json::decode(a[0].bytes()));
    library.add("fromJson", &[Str], |a| or_error_map(from_json(&a[0], Map::nil(Type::MAP).into())));
    library.add("fromJsonArray", &[Str], |a| or_error_list(from_json(&a[0], List::nil(Type::LIST).into())));

    library.add("toYaml", &[Any], |a| or_empty(yaml::marshal(&a[0]).map(without_newline)));
    library.add("mustToYaml", &[Any], |a| yaml::marshal(&a[0]).map(without_newline));
    library.add("toYamlPretty", &[Any], |a| or_empty(yaml::marshal_pretty(&a[0]).map(without_newline)));
    library.add("fromYaml", &[Str], |a| or_error_map(from_yaml(&a[0], Map::new().into())));
    library.add("fromYamlArray", &[Str], |a| or_error_list(from_yaml(&a[0], List::from_iter([]).into())));

    library.add("toToml", &[Any], |a| to_toml(&a[0], Floats::Shortest));
    library.add("mustToToml", &[Any], |a| toml::encode(&a[0], Floats::Shortest));
    library.add("fromToml", &[Str], |a| or_error_map(toml::decode(a[0].bytes())));
}

pub(crate) fn use_helm3(library: &mut Library) {
    library.remove("mustToYaml");
    library.remove("mustToToml");
    library.add("toToml", &[Any], |a| to_toml(&a[0], Floats::Fixed));
}

fn or_empty(outcome: Outcome) -> Outcome {
    recover(outcome, |_| "".into())
}

fn or_error_map(outcome: Outcome) -> Outcome {
    recover(outcome, |message| Map::from_iter([("Error", message)]).into())
}

fn or_error_list(outcome: Outcome) -> Outcome {
    recover(outcome, |message| List::from_iter([message.into()]).into())
}

fn to_json(arguments: &[Value], layout: Layout) -> Outcome {
    json::encode(&arguments[0], layout).map(Value::from)
}

fn to_toml(value: &Value, floats: Floats) -> Outcome {
    if value.is_nil() {
        toml::encode(value, floats)
    } else {
        recover(toml::encode(value, floats), |message| message.into())
    }
}

fn without_newline(text: String) -> Value {
    text.strip_suffix('\n').unwrap_or(&text).into()
}

/// `value` if it has the type of `for_null`.
fn expect_type(value: Value, for_null: Value) -> Outcome {
    let found = match value {
        Value::Nil => return Ok(for_null),
        _ if value.kind() == for_null.kind() => return Ok(value),
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        _ => value.kind(),
    };
    Err(Error::new(format!("json: cannot unmarshal {found} into Go value of type {}", for_null.type_name())))
}

fn from_json(text: &Value, for_null: Value) -> Outcome {
    expect_type(json::decode(text.bytes())?, for_null)
}

fn from_yaml(text: &Value, for_null: Value) -> Outcome {
    let document = yaml::first_document(text.bytes(), Numbers::Float).map_err(|failure| match failure.is_limit {
        true => Error::of_kind(ErrorKind::Limit, failure.error.to_string()),
        false => Error::new(format!("error converting YAML to JSON: {}", failure.go_message())),
    })?;
    expect_type((&document).into(), for_null)
        .map_err(|error| Error::new(format!("error unmarshaling JSON: while decoding JSON: {error}")))
}
