//! Keeps secret values out of what is shown.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

use super::{Fields, ObjectId};

/// Stands where a secret value would.
pub const HIDDEN: &str = "(hidden)";

/// Shorter text is too likely to occur by chance to be searched for.
const SHORTEST: usize = 5;

/// Whether a key's name says that its value is a credential.
pub fn is_sensitive_key(key: &str) -> bool {
    const ENDINGS: [&str; 16] = [
        "password",
        "passwords",
        "passwd",
        "passphrase",
        "secret",
        "secretdata",
        "token",
        "credentials",
        "apikey",
        "secretkey",
        "accesskey",
        "privatekey",
        "encryptionkey",
        "licensekey",
        "connectionstring",
        "dsn",
    ];
    let key: String = key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    let names_an_object = key.starts_with("existing") || key.contains("pullsecret");
    !names_an_object && (ENDINGS.iter().any(|ending| key.ends_with(ending)) || matches!(&*key, "pass" | "pwd" | "salt"))
}

/// The secret values that are known, so that they can be hidden wherever else they turn up.
#[derive(Debug, Default, Clone)]
pub struct Secrets {
    texts: BTreeSet<String>,
    /// What Secrets hold, decoded: a value that a template put there is secret whatever its key is called.
    contents: Vec<String>,
    names: Vec<String>,
}

impl Secrets {
    /// Learns from a Secret; other kinds teach only their names, which are never hidden.
    pub fn learn_object(&mut self, object: &Value) {
        self.names.push(format!("{}.{}", object.name(), object.namespace()));
        if !ObjectId::of(object).is("", "Secret") {
            return;
        }
        let decoded = object.entries("/data").filter_map(|(key, value)| {
            Some((key, String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()?))
        });
        let plain = object.entries("/stringData").map(|(key, value)| (key, value.text("").to_owned()));
        for (key, text) in decoded.chain(plain) {
            if text.len() >= 8 || is_sensitive_key(key) {
                self.learn_text(&text);
            }
            // Servers quote a refused patch, and with it even the shortest value in its encoded form.
            self.texts.extend(Some(BASE64_STANDARD.encode(&text)).filter(|encoded| !encoded.is_empty()));
            self.contents.push(text);
        }
    }

    /// Learns the values whose keys look sensitive.
    pub fn learn_values(&mut self, values: &Value) {
        let mut masked = values.clone();
        visit_sensitive(&mut masked, false, &mut |value| self.learn_text(value.text("")));
    }

    fn learn_text(&mut self, text: &str) {
        if text.trim().len() >= SHORTEST {
            self.texts.extend([text.trim().to_owned(), BASE64_STANDARD.encode(text)]);
        }
    }

    pub fn hide_text(&self, text: &str) -> String {
        let mut found: Vec<_> = self.texts.iter().filter(|secret| text.contains(*secret)).collect();
        found.retain(|secret| !self.names.iter().any(|name| name.contains(*secret)));
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        found.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// Hides known secrets in a part of an object, and whatever lies under a sensitive key or variable.
    pub fn hide_within(&self, value: &mut Value) {
        visit_sensitive(value, false, &mut |value| *value = HIDDEN.into());
        visit_texts(value, &mut |text| *text = self.hide_text(text));
    }

    /// Hides chart values: as [`Self::hide_within`], and those that a template has put into a Secret.
    pub fn hide_values(&self, values: &mut Value) {
        self.hide_within(values);
        visit_texts(values, &mut |text| {
            let is_name = || self.names.iter().any(|name| name.contains(&*text));
            let within = |content: &String| content == text || (text.len() >= 8 && content.contains(&*text));
            if !text.is_empty() && self.contents.iter().any(within) && !is_name() {
                *text = HIDDEN.into();
            }
        });
    }
}

fn visit_texts(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_texts(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|item| visit_texts(item, visit)),
        _ => {}
    }
}

fn visit_sensitive(value: &mut Value, sensitive: bool, visit: &mut impl FnMut(&mut Value)) {
    let named_sensitive = is_sensitive_key(value.text("/name"));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_sensitive(item, sensitive, visit)),
        Value::Object(map) => {
            for (key, child) in map {
                let inherited = (sensitive || named_sensitive) && key == "value";
                visit_sensitive(child, inherited || is_sensitive_key(key), visit);
            }
        }
        Value::String(text) if text.is_empty() => {}
        Value::String(_) | Value::Number(_) if sensitive => visit(value),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secrets_value_is_hidden_wherever_it_turns_up() {
        let mut secrets = Secrets::default();
        let data = json!({"url": "correct-horse", "host": "database"});
        secrets.learn_object(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "database"}, "stringData": data}),
        );
        assert_eq!(secrets.hide_text("database: correct-horse, Y29ycmVjdC1ob3JzZQ=="), "database: (hidden), (hidden)");
        let mut values =
            json!({"db": {"password": "x", "existingSecret": "db"}, "env": [{"name": "API_TOKEN", "value": "y"}]});
        secrets.hide_values(&mut values);
        assert_eq!(
            values,
            json!({"db": {"password": HIDDEN, "existingSecret": "db"}, "env": [{"name": "API_TOKEN", "value": HIDDEN}]})
        );
    }
}
