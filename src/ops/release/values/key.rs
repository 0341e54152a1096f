//! A value's key, as `--set` spells it.

use helmchart::values::{Key, get};
use serde_json::Value;

use crate::{Error, Result};

pub fn spell(key: &[String]) -> String {
    let escape = |c: char| ['\\', '.', '[', '=', ','].contains(&c).then_some('\\').into_iter().chain([c]);
    key.iter().map(|name| name.chars().flat_map(escape).collect::<String>()).collect::<Vec<_>>().join(".")
}

pub fn parse_key(text: &str) -> Result<Key> {
    let (mut key, mut name, mut characters) = (Key::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => name.extend(characters.next()),
            '.' => key.push(std::mem::take(&mut name)),
            '[' => {
                return Err(Error::new(format!("{text} names an item of a list"))
                    .with_hint("a list is one value: name all of it"));
            }
            other => name.push(other),
        }
    }
    key.push(name);
    if key.iter().any(String::is_empty) {
        return Err(Error::new(format!("{text:?} is not a key"))
            .with_hint(r"a key is spelled as for --set: `image.tag`, `labels.a\.b`"));
    }
    Ok(key)
}

pub fn has_key(values: &Value, key: &str) -> Result<bool> {
    let key = parse_key(key)?;
    Ok(values.as_object().is_some_and(|values| get(values, &key).is_some()))
}

/// `OLD=NEW`, where a key may hold an escaped `=`.
pub fn split_renaming(text: &str) -> Result<(String, String), String> {
    let mut is_escaped = false;
    let is_separator = |c: char| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = c == '\\' && !was_escaped;
        c == '=' && !was_escaped
    };
    let parts = text.split_once(is_separator).filter(|(old, new)| !old.is_empty() && !new.is_empty());
    parts.map(|(old, new)| (old.into(), new.into())).ok_or_else(|| "it needs two keys with `=` between them".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::flag;

    #[test]
    fn a_key_in_a_hint_comes_back_through_a_shell() {
        let key = ["annotations", "a.b/c", "x[0]", "it's $HOME", r"a=b\", "*"].map(String::from);
        let words = shlex::split(&flag("rename-value", &format!("{0}={0}", spell(&key)))).unwrap();
        let (old, new) = split_renaming(&words[1]).unwrap();
        assert_eq!([parse_key(&old).unwrap(), parse_key(&new).unwrap()], [key.clone(), key]);
        assert!(parse_key("a..b").is_err() && parse_key("a[0]").is_err());
        assert_eq!(flag("unset", "-v"), "--unset=-v");
    }
}
