//! Keeps secret values out of what is shown.

mod known;
mod patterns;

use base64::prelude::*;
use known::Known;
use serde_json::Value;

use super::{Fields, ObjectId, without_server_metadata};
use crate::base::text::from_base64;

/// Stands where a secret value would.
pub const HIDDEN: &str = "(hidden)";

/// Shorter text is too likely to occur by chance to be searched for.
const SHORTEST: usize = 5;

/// Whether a key's name says that its value is a credential.
pub fn is_sensitive_key(key: &str) -> bool {
    const ENDINGS: [&str; 25] = [
        "bindpw",
        "accountkey",
        "sharedkey",
        "routingkey",
        "servicekey",
        "requirepass",
        "masterauth",
        "authorization",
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
    const SHORT_FORMS: [&str; 3] = ["pass", "pwd", "salt"];
    // Every key of every object comes here, and its last two characters clear nearly all.
    let mut backwards = key.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    let (Some(last), Some(before)) = (backwards.next(), backwards.next()) else { return false };
    if !ENDINGS.iter().chain(&SHORT_FORMS).any(|ending| ending.as_bytes().ends_with(&[before, last])) {
        return false;
    }
    let lower = key.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).to_ascii_lowercase();
    let key: String = lower.chars().filter(char::is_ascii_alphanumeric).collect();
    let names_an_object = key.starts_with("existing") || key.contains("pullsecret");
    // A web server's `proxy_pass` is an address.
    let is_short_form = lower.rsplit(['_', '-', '.']).next().is_some_and(|word| SHORT_FORMS.contains(&word))
        && !["proxypass", "gipass", "grpcpass"].iter().any(|ending| key.ends_with(ending));
    !names_an_object && (ENDINGS.iter().any(|ending| key.ends_with(ending)) || is_short_form)
}

/// The secret values that are known, so that they can be hidden wherever else they turn up.
#[derive(Debug, Default, Clone)]
pub struct Secrets {
    known: Known,
    /// What Secrets hold, decoded: a value that a template put there is secret whatever its key is called.
    contents: Vec<String>,
}

impl Secrets {
    pub fn of(object: &Value) -> Self {
        let mut secrets = Self::default();
        secrets.learn_object(object);
        secrets
    }

    /// Learns all of a Secret, and of other kinds what lies under a sensitive key. Their names are never hidden.
    pub fn learn_object(&mut self, object: &Value) {
        let id = ObjectId::of(object);
        self.known.spare(&format!("{}.{}", id.name, id.namespace));
        if !id.is("", "Secret") {
            // A schema only describes credentials.
            if !id.is_crd() {
                self.learn_sensitive(without_server_metadata(object));
            }
            return;
        }
        let decoded = object.entries("/data").filter_map(|(key, value)| Some((key, from_base64(value.as_str()?)?)));
        let plain = object.entries("/stringData").map(|(key, value)| (key, value.text("").to_owned()));
        for (key, text) in decoded.chain(plain) {
            // Servers quote a refused patch, and with it even the shortest value in its encoded form.
            self.known.add(BASE64_STANDARD.encode(&text), false);
            self.learn_content(text, is_sensitive_key(key));
        }
    }

    /// Learns a value that is secret whatever its key is called.
    pub fn learn_contents(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.learn_contents(item)),
            Value::Object(map) => map.values().for_each(|item| self.learn_contents(item)),
            Value::String(text) => self.learn_content(text.clone(), text.trim().len() >= 8),
            Value::Number(number) => {
                // A template prints a large number from a file with an exponent.
                let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
                let scientific = scientific.split_once('e').map(|(digits, power)| format!("{digits}e+{power:0>2}"));
                let whole = helmchart::values::with_integers(value).to_string();
                let forms = scientific.filter(|_| whole.len() > 6).into_iter().chain([whole]);
                forms.for_each(|text| self.learn_content(text.clone(), text.len() > SHORTEST));
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn learn_content(&mut self, text: String, is_credential: bool) {
        if text.trim().len() >= if is_credential { SHORTEST } else { 8 } {
            self.known.learn(&text, is_credential);
        }
        self.contents.push(text);
    }

    /// Learns the values whose keys look sensitive.
    pub fn learn_values(&mut self, values: &Value) {
        self.learn_sensitive(values.clone());
    }

    fn learn_sensitive(&mut self, mut values: Value) {
        visit_sensitive(&mut values, &mut |value| {
            if value.text("").trim().len() >= SHORTEST {
                self.known.learn(value.text(""), true);
            }
        });
    }

    /// For a sentence, in which a word such as `token:` need not be a key.
    pub fn hide_text(&self, text: &str) -> String {
        replace(text, [self.known.find(text), patterns::in_message(text)].concat())
    }

    /// For the text of a field, which may be a whole file.
    pub fn hide_content(&self, text: &str) -> String {
        replace(text, [self.known.find(text), patterns::in_content(text)].concat())
    }

    /// Hides known secrets in a part of an object, and whatever lies under a sensitive key or variable.
    pub fn hide_within(&self, value: &mut Value) {
        visit_sensitive(value, &mut |value| *value = HIDDEN.into());
        visit_texts(value, &mut |text| *text = self.hide_content(text));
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
        if !line.is_empty() && self.contents.iter().any(within) && !self.known.is_in_a_name(line) {
            *value = HIDDEN.into();
        }
    }
}

/// The ranges may overlap.
fn replace(text: &str, mut secrets: Vec<std::ops::Range<usize>>) -> String {
    secrets.sort_by_key(|range| range.start);
    let (mut result, mut done) = (String::new(), None);
    for range in secrets.into_iter().filter(|range| !range.is_empty()) {
        if done.is_none_or(|done| range.start > done) {
            result = result + &text[done.unwrap_or(0)..range.start] + HIDDEN;
        }
        done = done.max(Some(range.end));
    }
    result + &text[done.unwrap_or(0)..]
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
    let is_reference = sensitive && value.entries("").any(|(key, _)| key.to_lowercase().ends_with("name"));
    let named_sensitive = is_sensitive_key(value.text("/name"));
    match value {
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag = item.text("").starts_with('-');
                let takes_secret =
                    is_flag && !item.text("").contains(['=', ' ']) && patterns::is_secret_flag(item.text(""));
                let is_its_value = follows_flag && !is_flag && !patterns::is_placeholder(item.text(""));
                visit_under(item, sensitive || is_its_value, is_data, visit);
                follows_flag = takes_secret;
            }
        }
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

    #[test]
    fn a_known_secret_is_hidden_in_each_form_that_a_template_gives_it() {
        let mut secrets = Secrets::default();
        let long = format!("TOPSECRET{}", "0123456789abcdef".repeat(20));
        secrets.learn_values(&json!({"privateKey": "-----BEGIN-----\nTOPSECRETAAAA\n-----END-----", "password": "TOPSECRET&1 /'\"é", "token": long}));
        for (text, expected) in [
            ("key: |\n    -----BEGIN-----\n    TOPSECRETAAAA\n", "key: |\n    -----BEGIN-----\n    (hidden)\n"),
            (r#"{"a":"TOPSECRET\u00261 /'\"é"}"#, r#"{"a":"(hidden)"}"#),
            ("?k=TOPSECRET%261+%2F%27%22%C3%A9&b", "?k=(hidden)&b"),
            ("a: 'TOPSECRET&1 /''\"é'", "a: '(hidden)'"),
            (&format!("\"{}…", &long[..63]), "\"(hidden)…"),
            (&format!("a: {}", &long[..10]), "a: (hidden)"),
            (&format!("{}-x", &long[long.len() - 24..]), "(hidden)-x"),
            ("TOPS and abcdef", "TOPS and abcdef"),
        ] {
            assert_eq!(secrets.hide_text(text), expected);
        }
    }

    #[test]
    fn a_secret_in_a_files_text_is_known_by_its_place() {
        for text in [
            "postgres://app:@1@db/x",
            "https://@0123456789:x-oauth-basic@host",
            "https://me:12/@@host",
            "db://me:$(@@db",
            "db://me:a://@@db",
            "password:\n  @\n",
            "passwords:\n- @\n- @\n",
            "apiKey: | # why\n  @\n",
            "password: 'it''s @'",
            "- --password\n- @\n",
            "[\"--token\", \"@\"]",
            "{\"passwords\":[\"a\",\"@\"]}",
            "\"{\\\"token\\\":\\\"@\\\"}\"",
            "<a name=\"password\" value=\"@\"/>",
            "<secret><![CDATA[@]]></secret>",
            "<name>a.secret.key</name><value>@</value>",
            "password = \"\"\"\n@\"\"\"",
            "db.password:@",
            "$cfg['password'] = '@';",
            "bindPW: @",
            "Header Authorization Bearer @",
            "curl -u me:@ x",
            "https://hooks.slack.com/services/T/@",
            "postgres://app:@1$/?#@x@db/x",
            "redis://:@ 1@db",
            "app:@@tcp(db:3306)/x",
            "https://@0123456789abcdef@host/",
            "jdbc:postgresql://db/x?user=app&password=@&ssl=1",
            "Server=db;Pwd=@;",
            "db:\n  password: @ and more\n",
            "- api_key: '@'",
            "[db]\nclient-secret = @\n",
            "{\"db\": {\"authToken\":\"@\\\"@\"}}",
            "{password: @, a: 1}",
            "run --password @ x",
            "-db.pass=@",
            "export DB_PASS=@",
            "requirepass @",
            "<password>@</password>",
            "Authorization: Bearer @",
            "curl -H 'Authorization: Basic @'",
            "password: |\n  @\n  @\nnext: 1",
            "- name: DB_PASSWORD\n  value: @\n",
            "password: $@",
            "password: /@+x=",
            "-----BEGIN RSA PRIVATE KEY-----\n@\n-----END RSA PRIVATE KEY-----",
            "-----BEGIN PRIVATE KEY-----\\n@",
        ] {
            let is_address = |at: usize| ["@db", "@tcp", "@host", "@x@"].iter().any(|it| text[at..].starts_with(it));
            let text: String = text
                .char_indices()
                .map(|(at, c)| if c == '@' && !is_address(at) { "t0pSecret".into() } else { c.to_string() })
                .collect();
            let shown = Secrets::default().hide_content(&text);
            assert!(!shown.contains("t0pSecret") && shown.contains(HIDDEN), "{text} gives {shown}");
        }
        for text in [
            "postgres://app:$(PASSWORD)@db",
            "oci://registry:5000/app@sha256:00",
            "{\"a\":\"redis://db:6379\",\"b\":\"me@home\"}",
            "password: ${PW}",
            "token: true",
            "password_file: /etc/pw",
            "credentials: /etc/gcp/key.json",
            "secret:\n  name: a",
            "proxy_pass http://app;",
            "--no-token --verbose",
            "# set the password here",
            "password: {{ .pw }}",
            "existingSecret: db",
            "secret:\nnext: 1",
            "PW=$(cat /pw)",
            "max_tokens: 4",
        ] {
            assert_eq!(Secrets::default().hide_content(text), text);
        }
        let mut args = json!(["--password", "x", "--token", "--port", "1"]);
        Secrets::default().hide_within(&mut args);
        assert_eq!(args, json!(["--password", HIDDEN, "--token", "--port", "1"]));
    }
}
