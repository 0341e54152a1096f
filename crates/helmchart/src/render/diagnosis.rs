//! Explains a template's failure: the place, the source there, and how it was reached.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use gotemplate::{ErrorKind, Location};

use super::engine::{Template, Templates};
use crate::Error;

const CALLERS_SHOWN: usize = 8;

/// `running` is the file that was being parsed or rendered.
pub(super) fn explain(error: &gotemplate::Error, templates: &Templates<'_>, running: &Template<'_>) -> Error {
    let mut message = error.message().trim().to_owned();
    let is_file = |location: &Location| templates.contains_key(location.file());
    // Text given to `tpl` is a value, and may be secret: the snippet comes from the nearest file.
    let inside_tpl = error.trace().iter().take_while(|location| !is_file(location)).count();
    if let Some(location) = error.trace().first().filter(|_| inside_tpl > 0) {
        let _ = write!(message, "\n  in line {} of the text given to tpl", location.line());
    }
    if let Some((place, callers)) = error.trace()[inside_tpl..].split_first() {
        let _ = write!(message, "\n{}", snippet(place));
        for (index, caller) in callers.iter().enumerate() {
            let hidden = callers.len().saturating_sub(CALLERS_SHOWN + 1);
            if index < CALLERS_SHOWN || index + 1 == callers.len() {
                let place = if is_file(caller) { caller.to_string() } else { "the text given to tpl".to_owned() };
                let define = caller.template().map(|name| format!(", in {name:?}")).unwrap_or_default();
                let _ = write!(message, "\n  called from {place}{define}");
            } else if index == CALLERS_SHOWN {
                let _ = write!(message, "\n  and {hidden} more calls");
            }
        }
    }
    let explained = Error::new(message);
    match error.kind() {
        ErrorKind::NilField { nil, path } => match (value_key(nil, running), value_key(path, running)) {
            (Some(nil), Some(path)) => explained.with_hint(format!("the value {nil} is not set: set {path}")),
            _ => explained.with_hint(format!("{nil} is nil here: set the value that it comes from")),
        },
        ErrorKind::Raised => explained.raised(),
        _ => explained,
    }
}

/// The key that a user would set for an expression such as `$.Values.image.tag`.
fn value_key(expression: &str, running: &Template<'_>) -> Option<String> {
    let (_, key) = expression.split_once(".Values.")?;
    Some([running.values_path.as_slice(), &[&key.replace(')', "")]].concat().join("."))
}

fn snippet(place: &Location) -> String {
    let (text, span) = (place.text(), place.span());
    let piece = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let (before, marked) = (piece(&text[..span.start]), piece(&text[span.clone()]));
    let source = format!("{before}{marked}{}", piece(&text[span.end..]));
    let first_line = marked.lines().next().unwrap_or_default();
    let annotation = AnnotationKind::Primary.span(before.len()..before.len() + first_line.len());
    let label = place.template().map(|name| format!("in {name:?}"));
    let snippet = Snippet::source(&source).path(place.file()).fold(true).annotation(annotation.label(label));
    Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)])
}
