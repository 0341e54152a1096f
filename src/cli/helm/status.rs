//! A revision as Helm prints it.

use helmchart::Dialect;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::Result;
use crate::helm::{Record, manifest};
use crate::object::secrets::Secrets;
use crate::object::{Fields, ObjectId, set, take};
use crate::report::{Format, Text};

const HIDDEN: &str = "# HIDDEN: The Secret output has been suppressed";

pub fn table(record: &Record, with_manifest: bool, notes: &str) -> Result<Text> {
    let (body, hooks) = (&record.body, record.hooks()?);
    let time = record.updated().parse::<jiff::Timestamp>().unwrap_or_default().to_zoned(TimeZone::system());
    let mut page = format!(
        "NAME: {}\nLAST DEPLOYED: {}\nNAMESPACE: {}\nSTATUS: {}\nREVISION: {}\n",
        body.text("/name"),
        time.strftime("%a %b %e %H:%M:%S %Y"),
        body.text("/namespace"),
        record.status(),
        record.revision()
    );
    if record.dialect() == Dialect::Helm4 {
        page += &format!("DESCRIPTION: {}\n", record.description());
    }
    if !hooks.iter().flat_map(|hook| &hook.events).any(|event| event == "test") {
        page += "TEST SUITE: None\n";
    }
    if with_manifest {
        page += "HOOKS:\n";
        page.extend(hooks.iter().map(|hook| format!("---\n# Source: {}\n{}\n", hook.path, hook.manifest)));
        page += &format!("MANIFEST:\n{}\n", record.manifest());
    }
    if !notes.is_empty() {
        page += &format!("NOTES:\n{}\n", anstream::adapter::strip_str(notes.trim()));
    }
    let mut text = Text::default();
    page.lines().for_each(|line| text.line(line));
    Ok(text)
}

pub fn document(Record { mut body, .. }: Record, format: Format) -> String {
    take(&mut body, &["chartup"]);
    if format == Format::Yaml { helmchart::yaml::to_string(&body) } else { format!("{body}\n") }
}

pub fn without_secrets(mut record: Record, secrets: &Secrets) -> Record {
    let hide = |text: &mut Value| *text = hidden(text.text(""), secrets).into();
    hide(&mut record.body["manifest"]);
    let hooks = record.body.get_mut("hooks").and_then(Value::as_array_mut);
    hooks.into_iter().flatten().for_each(|hook| hide(&mut hook["manifest"]));
    record
        .body
        .pointer_mut("/info/notes")
        .into_iter()
        .for_each(|notes| *notes = secrets.hide_content(notes.text("")).into());
    for values in ["/config", "/chart/values"] {
        record.body.pointer_mut(values).into_iter().for_each(|values| secrets.hide_values(values));
    }
    // A file of the chart may be a key, and a template may spell a password out.
    for list in ["/chart/files", "/chart/templates"] {
        let files = record.body.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        files.for_each(|file| set(file, &["data"], Value::Null));
    }
    record
}

fn hidden(text: &str, secrets: &Secrets) -> String {
    let hide = |document: String| {
        let objects = manifest::parse(&document, "");
        if objects.is_ok_and(|objects| !objects.iter().any(|it| ObjectId::of(it).is("", "Secret"))) {
            return secrets.hide_content(&document);
        }
        let head = document.lines().take_while(|line| *line == "---" || line.starts_with("# Source: "));
        head.chain([HIDDEN]).map(|line| format!("{line}\n")).collect()
    };
    manifest::documents(text).into_iter().map(hide).collect()
}
