//! Slash-separated paths, URLs and host names.

use bstr::ByteSlice;

use super::{Library, Outcome, ok};
use crate::Param::{self, Str};
use crate::go::url::{self, Url};
use crate::{Error, Map, Value};

pub(super) fn register(library: &mut Library) {
    library.add("base osBase", &[Str], |a| match a[0].bytes() {
        [] => ok("."),
        path => ok(path.rsplit_str("/").find(|name| !name.is_empty()).unwrap_or(b"/")),
    });
    library.add("dir osDir", &[Str], |a| ok(clean(split(a[0].bytes()).0)));
    library.add("ext osExt", &[Str], |a| {
        let name = split(a[0].bytes()).1;
        ok(&name[name.rfind_byte(b'.').unwrap_or(name.len())..])
    });
    library.add("clean osClean", &[Str], |a| ok(clean(a[0].bytes())));
    library.add("isAbs osIsAbs", &[Str], |a| ok(a[0].bytes().starts_with(b"/")));
    library.add("urlParse", &[Str], |a| parse_url(a[0].bytes()));
    library.add("urlJoin", &[Param::Map], |a| join_url(&a[0].map()));
    // Helm looks up no name unless asked to with a flag.
    library.add("getHostByName", &[Str], |_| ok(""));
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

fn clean(path: &[u8]) -> Vec<u8> {
    let is_absolute = path.starts_with(b"/");
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split_str("/") {
        match name {
            b"" | b"." => {}
            b".." if is_absolute || names.last().is_some_and(|last| last != b"..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    let start: &[u8] = if is_absolute {
        b"/"
    } else if names.is_empty() {
        b"."
    } else {
        b""
    };
    [start, &names.join(&b'/')].concat()
}

fn parse_url(text: &[u8]) -> Outcome {
    let url = Url::parse(text).map_err(|reason| Error::new(format!("unable to parse url: {reason}")))?;
    ok(Map::from_iter([
        ("hostname", url.hostname().to_vec()),
        ("scheme", url.scheme),
        ("opaque", url.opaque),
        ("userinfo", url.userinfo),
        ("host", url.host),
        ("path", url.path),
        ("query", url.query),
        ("fragment", url.fragment),
    ]))
}

fn join_url(parts: &Map) -> Outcome {
    let part = |key: &str| match parts.get(key) {
        None => Ok(Vec::new()),
        Some(Value::Str(text)) => Ok(text.to_vec()),
        Some(other) => Err(Error::new(format!("the {key} must be a string; got {}", other.type_name()))),
    };
    let url = Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        userinfo: url::normalize_userinfo(&part("userinfo")?).map_err(Error::new)?,
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    };
    ok(url.join())
}
