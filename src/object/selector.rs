//! Label selectors, and node selectors.

use serde_json::Value;

use super::Fields;

/// An absent selector matches nothing, and an empty one everything.
pub fn selects(selector: &Value, object: &Value) -> bool {
    selector.is_object()
        && has_labels(object, &selector["matchLabels"])
        && selector.items("/matchExpressions").iter().all(|expression| label_holds(expression, object))
}

pub fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.entries("").all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

/// Whether a node meets a required node affinity. An absent one is met by all.
pub fn admits(affinity: &Value, node: &Value) -> bool {
    let meets = |term: &Value| {
        let (labels, fields) = (term.items("/matchExpressions"), term.items("/matchFields"));
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|expression| label_holds(expression, node))
            && fields.iter().all(|expression| holds(expression, Some(node.name())))
    };
    affinity.is_null() || affinity.items("/nodeSelectorTerms").iter().any(meets)
}

fn label_holds(expression: &Value, object: &Value) -> bool {
    holds(expression, object["metadata"]["labels"][expression.text("/key")].as_str())
}

fn holds(expression: &Value, value: Option<&str>) -> bool {
    let is_listed = value.is_some_and(|value| expression.items("/values").iter().any(|listed| listed == value));
    let numbers = || value?.parse::<i64>().ok().zip(expression.text("/values/0").parse::<i64>().ok());
    match expression.text("/operator") {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

/// A map of labels as a `labelSelector` parameter.
pub fn as_query(labels: &Value) -> String {
    let terms: Vec<_> = labels.entries("").map(|(key, value)| format!("{key}={}", value.text(""))).collect();
    terms.join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_the_server() {
        let object = json!({"metadata": {"labels": {"app": "web", "a.io/size": "8"}}});
        let expression =
            |key, operator, value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        for (selector, expected) in [
            (json!(null), false),
            (json!({}), true),
            (json!({"matchLabels": {"app": "web", "tier": ""}}), false),
            (expression("app", "In", "web"), true),
            (expression("app", "NotIn", "web"), false),
            (expression("tier", "NotIn", "web"), true),
            (expression("tier", "Exists", ""), false),
            (expression("tier", "DoesNotExist", ""), true),
            (expression("a.io/size", "Gt", "7"), true),
            (expression("a.io/size", "Lt", "8"), false),
        ] {
            assert_eq!(selects(&selector, &object), expected, "{selector}");
        }
        assert!(!admits(&json!({"nodeSelectorTerms": [{}]}), &object));
    }
}
