//! Raises versions in a stack's file. All else stays as it was written.

use std::path::Path;

use helmchart::semver::{Constraint, Version};
use serde_json::Value;

use crate::Result;
use crate::base::document::Document;
use crate::base::files::TextFile;

/// Where an entry's version is written.
#[derive(Clone)]
pub struct Pin {
    pub file: String,
    /// Among the file's `releases`.
    pub index: usize,
    pub version: String,
}

pub enum Raised {
    /// It admits the newest already, or is ahead of it.
    NotNeeded,
    To(String),
    /// With the reason.
    Left(&'static str),
}

/// Takes each pin to its newest version. No file is written until all have been changed in memory.
pub fn raise(pins: &[(&Pin, &str)]) -> Result<Vec<Raised>> {
    let (mut files, mut results) = (Vec::<(&str, TextFile)>::new(), Vec::new());
    for (pin, newest) in pins {
        let at = match files.iter().position(|(name, _)| *name == pin.file) {
            Some(at) => at,
            None => {
                files.push((&pin.file, TextFile::read(Path::new(&pin.file))?));
                files.len() - 1
            }
        };
        results.push(match raised(&pin.version, newest) {
            Raised::To(version) => match rewritten(&files[at].1.text, pin, &version) {
                Some(text) => {
                    files[at].1.text = text;
                    Raised::To(version)
                }
                None => Raised::Left("an anchor shares it with other places"),
            },
            other => other,
        });
    }
    files.iter().try_for_each(|(_, file)| file.write())?;
    Ok(results)
}

/// A constraint keeps its form.
fn raised(pinned: &str, newest: &str) -> Raised {
    let (Ok(constraint), Ok(latest)) = (Constraint::parse(pinned), Version::parse(newest)) else {
        return Raised::Left("it is no version");
    };
    let bare = pinned.trim_start_matches(['=', '~', '^', ' ']);
    let (sign, parts) = (&pinned[..pinned.len() - bare.len()], Vec::from_iter(bare.split('.')));
    let fixed = parts.iter().take_while(|part| !matches!(**part, "x" | "X" | "*")).count();
    match Version::parse(&parts[..fixed].join(".")) {
        _ if constraint.matches(&latest) => Raised::NotNeeded,
        Err(_) => Raised::Left("it is a range"),
        Ok(least) if least > latest => Raised::NotNeeded,
        Ok(_) if fixed >= 3 => Raised::To(format!("{sign}{newest}")),
        Ok(_) => {
            let start = newest.split('.').take(fixed);
            Raised::To(sign.to_owned() + &Vec::from_iter(start.chain(parts[fixed..].iter().copied())).join("."))
        }
    }
}

fn rewritten(text: &str, pin: &Pin, version: &str) -> Option<String> {
    let document = Document::parse(&pin.file, text.as_bytes()).ok()?;
    let span = document.root().get("releases").items().ok()?.get(pin.index)?.get("version").span()?;
    let start = span.start + text.get(span)?.rfind(&pin.version)?;
    let mut wanted: Value = document.root().value.clone();
    wanted["releases"][pin.index]["version"] = version.into();
    // The parser has the last word: without quotes, YAML takes `1.20` for a number.
    [version.to_owned(), format!("\"{version}\"")]
        .map(|new| format!("{}{new}{}", &text[..start], &text[start + pin.version.len()..]))
        .into_iter()
        .find(|new| Document::parse(&pin.file, new.as_bytes()).is_ok_and(|new| *new.root().value == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_keeps_its_form_and_never_goes_down() {
        for (pinned, newest, expected) in [
            ("1.2.3", "1.10.0", "1.10.0"),
            ("v1.2.3", "v2.0.1", "v2.0.1"),
            ("1.2.3-rc.1", "1.2.3", "1.2.3"),
            ("1.2.x", "1.10.4", "1.10.x"),
            ("1.*", "2.1.0", "2.*"),
            ("~1.2.3", "1.3.1", "~1.3.1"),
            ("^1.2", "2.4.1", "^2.4"),
            ("^1.2", "1.9.0", "as it is"),
            ("2.0.0-rc.1", "1.9.0", "as it is"),
            (">=1.0, <2.0", "2.1.0", "it is a range"),
        ] {
            let result = match raised(pinned, newest) {
                Raised::To(version) => version,
                Raised::NotNeeded => "as it is".into(),
                Raised::Left(why) => why.into(),
            };
            assert_eq!(result, expected, "{pinned}");
        }
    }

    #[test]
    fn only_the_version_changes_in_the_text() {
        let rewrite =
            |text: &str| rewritten(text, &Pin { file: "c.yaml".into(), index: 1, version: "1.2.3".into() }, "1.3.0");
        for text in [
            "# é\r\nreleases:\r\n- {version: 1.2.3}\r\n- version: NEW  # was 1.2.3\r\n",
            "releases:\n- {}\n- {version: 'NEW', name: a}",
            "releases:\n- {}\n- version: &own NEW\n",
            r#"{"releases": [{}, {"version": "NEW"}]}"#,
        ] {
            assert_eq!(rewrite(&text.replace("NEW", "1.2.3")), Some(text.replace("NEW", "1.3.0")));
        }
        for shared in [
            "releases:\n- version: &v 1.2.3\n- version: *v\n",
            "releases:\n- {}\n- version: &v 1.2.3\n- version: *v\n",
            "x-a: &a {version: 1.2.3}\nreleases:\n- {}\n- <<: *a\n",
        ] {
            assert_eq!(rewrite(shared), None);
        }
    }
}
