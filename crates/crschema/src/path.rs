//! Paths of fields, as in `spec.rules[2].port`.

/// `path.key`, or `path["key"]` where a dot would be ambiguous.
pub fn join(path: &str, key: &str) -> String {
    match key.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_') && !key.is_empty() {
        true if path.is_empty() => key.to_owned(),
        true => format!("{path}.{key}"),
        false => format!("{path}[{key:?}]"),
    }
}

/// A path that costs nothing until it is spelt out.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    pub fn spell(self) -> String {
        match self {
            Path::Root => String::new(),
            Path::Key(parent, key) => join(&parent.spell(), key),
            Path::Index(parent, index) => format!("{}[{index}]", parent.spell()),
        }
    }
}
