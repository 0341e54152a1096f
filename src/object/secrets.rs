//! Keeps secret values out of what is shown.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::prelude::*;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Fields, ObjectId};

/// Stands where a secret value would.
pub const HIDDEN: &str = "(hidden)";

/// Shorter text is too likely to occur by chance to be searched for.
const SHORTEST: usize = 5;

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(://[^\s/:@]*:)[^\s/@$]+@").expect("it is valid"));
/// A value that starts with `$` or `/` only says where the secret is.
static FLAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(--[\w.-]+)=[^\s"'$/][^\s"']*"#).expect("it is valid"));

/// Whether a key's name says that its value is a credential.
pub fn is_sensitive_key(key: &str) -> bool {
    const ENDINGS: [&str; 17] = [
        "secretkeybase",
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
    /// Learns all of a Secret, and of other kinds what lies under a sensitive key. Their names are never hidden.
    pub fn learn_object(&mut self, object: &Value) {
        self.names.push(format!("{}.{}", object.name(), object.namespace()));
        if !ObjectId::of(object).is("", "Secret") {
            // A schema only describes credentials.
            if !ObjectId::of(object).is_crd() {
                self.learn_values(object);
            }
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
        visit_sensitive(&mut masked, &mut |value| self.learn_text(value.text("")));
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
        let text = found.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        let text = URL_PASSWORD.replace_all(&text, format!("${{1}}{HIDDEN}@"));
        let hide = |found: &Captures| {
            if is_sensitive_key(&found[1]) { format!("{}={HIDDEN}", &found[1]) } else { found[0].to_owned() }
        };
        FLAG.replace_all(&text, hide).into_owned()
    }

    /// Hides known secrets in a part of an object, and whatever lies under a sensitive key or variable.
    pub fn hide_within(&self, value: &mut Value) {
        visit_sensitive(value, &mut |value| *value = HIDDEN.into());
        visit_texts(value, &mut |text| *text = self.hide_text(text));
    }

    /// Hides chart values: as [`Self::hide_within`], and those that a template has put into a Secret.
    pub fn hide_values(&self, values: &mut Value) {
        self.hide_within(values);
        self.hide_contents(values);
    }

    fn hide_contents(&self, value: &mut Value) {
        let text = match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.hide_contents(item)),
            Value::Object(map) => return map.values_mut().for_each(|item| self.hide_contents(item)),
            Value::String(text) => text.clone(),
            // Short numbers are ports and counts.
            Value::Number(number) if number.to_string().len() > SHORTEST => number.to_string(),
            _ => return,
        };
        // A template may have indented it, so its longest line stands for it.
        let line = text.lines().map(str::trim).max_by_key(|line| line.len()).unwrap_or_default();
        let within = |content: &String| content.trim() == line || (line.len() >= 8 && content.contains(line));
        if !line.is_empty() && self.contents.iter().any(within) && !self.names.iter().any(|name| name.contains(line)) {
            *value = HIDDEN.into();
        }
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

fn visit_sensitive(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit_under(value, false, false, visit);
}

/// With `is_data`, all that lies below is secret.
fn visit_under(value: &mut Value, sensitive: bool, is_data: bool, visit: &mut impl FnMut(&mut Value)) {
    let is_reference = value.entries("").any(|(key, _)| key.to_lowercase().ends_with("name"));
    let named_sensitive = is_sensitive_key(value.text("/name"));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_under(item, sensitive, is_data, visit)),
        Value::Object(map) => {
            for (key, child) in map {
                // Under `secret:` stand both secrets and references to them, which have a name.
                let holds_it =
                    matches!(key.as_str(), "data" | "stringData" | "contents") || (key == "key" && !is_reference);
                let inherited =
                    ((sensitive || named_sensitive) && key == "value") || (sensitive && (holds_it || is_data));
                visit_under(child, inherited || is_sensitive_key(key), inherited, visit);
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
    fn indented_numeric_nested_and_embedded_secrets_are_hidden() {
        let mut secrets = Secrets::default();
        let data = json!({"file": "pem: |\n  first-line\n  second-line", "pin": "918273641"});
        secrets.learn_object(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}),
        );
        let mut values = json!({
            "a": "first-line\nsecond-line", "b": 918273641, "credentials": {"key": "k", "data": {"x": "y"}},
            "c": "db://me:pw@host", "d": ["--db-password=pw", "--token-file=/t"], "secret": {"name": "n", "key": "k"},
        });
        secrets.hide_values(&mut values);
        let expected = json!({
            "a": HIDDEN, "b": HIDDEN, "credentials": {"key": HIDDEN, "data": {"x": HIDDEN}},
            "c": "db://me:(hidden)@host", "d": ["--db-password=(hidden)", "--token-file=/t"], "secret": {"name": "n", "key": "k"},
        });
        assert_eq!(values, expected);
    }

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
