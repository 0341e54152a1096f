//! `net/url`: splitting, joining and escaping.

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

/// The parts of a URL. The host, path and fragment are unescaped.
#[derive(Default)]
pub struct Url {
    pub scheme: Vec<u8>,
    pub opaque: Vec<u8>,
    pub userinfo: Vec<u8>,
    pub host: Vec<u8>,
    pub path: Vec<u8>,
    pub query: Vec<u8>,
    pub fragment: Vec<u8>,
}

const HOST_MARKS: &[u8] = b"!$&'()*+,;=:[]<>\"";

const IN_HOST: &AsciiSet = &escaping_all_but(HOST_MARKS);
const IN_PATH: &AsciiSet = &escaping_all_but(b"$&+,/:;=@");
const IN_USERINFO: &AsciiSet = &escaping_all_but(b"$&+,;=");
const IN_QUERY: &AsciiSet = &escaping_all_but(b" ");
const IN_FRAGMENT: &AsciiSet = &escaping_all_but(b"$&+,/:;=?@!()*");

type Failure = &'static str;

/// No part escapes letters, digits or `-_.~`.
const fn escaping_all_but(mut marks: &[u8]) -> AsciiSet {
    let mut set = NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    while let [mark, rest @ ..] = marks {
        (set, marks) = (set.remove(*mark), rest);
    }
    set
}

fn is_kept(byte: u8, allowed: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || allowed.contains(&byte)
}

fn escape(text: &[u8], set: &'static AsciiSet) -> Vec<u8> {
    percent_encode(text, set).to_string().into()
}

pub fn escape_query(text: &[u8]) -> Vec<u8> {
    escape(text, IN_QUERY).replace(" ", "+")
}

/// Go refuses a stray `%`, which browsers keep.
fn unescape(text: &[u8]) -> Result<Vec<u8>, Failure> {
    let is_escape = |piece: &[u8]| piece.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if text.split_str("%").skip(1).all(is_escape) {
        Ok(percent_decode(text).collect())
    } else {
        Err("invalid URL escape")
    }
}

fn cut<'a>(text: &'a [u8], separator: &str) -> (&'a [u8], &'a [u8]) {
    text.split_once_str(separator).unwrap_or((text, b""))
}

/// Checks `user:password`, and escapes it the usual way.
pub fn normalize_userinfo(userinfo: &[u8]) -> Result<Vec<u8>, Failure> {
    if !userinfo.iter().all(|&byte| is_kept(byte, b":!$&'()*+,;=%@")) {
        return Err("invalid userinfo");
    }
    let parts = userinfo.splitn_str(2, ":").map(|part| Ok(escape(&unescape(part)?, IN_USERINFO)));
    Ok(parts.collect::<Result<Vec<_>, Failure>>()?.join(&b':'))
}

fn is_port(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

fn parse_host(host: &[u8]) -> Result<Vec<u8>, Failure> {
    let after_name = match host.strip_prefix(b"[") {
        Some(bracketed) => bracketed.rsplit_once_str("]").ok_or("missing ']' in host")?.1,
        None => &host[host.rfind_byte(b':').unwrap_or(host.len())..],
    };
    if !after_name.is_empty() && !after_name.strip_prefix(b":").is_some_and(is_port) {
        return Err("invalid port after host");
    }
    if !host.iter().all(|&byte| !byte.is_ascii() || byte == b'%' || is_kept(byte, HOST_MARKS)) {
        return Err("invalid character in host name");
    }
    if host.split_str("%").skip(1).any(|piece| matches!(piece, [b'0'..=b'7', ..]) && !piece.starts_with(b"25")) {
        return Err("invalid URL escape");
    }
    unescape(host)
}

impl Url {
    pub fn parse(text: &[u8]) -> Result<Self, Failure> {
        let (mut rest, fragment) = cut(text, "#");
        if rest.iter().any(u8::is_ascii_control) {
            return Err("invalid control character in URL");
        }
        let mut url = Self { fragment: unescape(fragment)?, ..Self::default() };
        if let Some((scheme, after)) = rest.split_once_str(":")
            && scheme.first().ok_or("missing protocol scheme")?.is_ascii_alphabetic()
            && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
        {
            (url.scheme, rest) = (scheme.to_ascii_lowercase(), after);
        }
        let (mut rest, query) = cut(rest, "?");
        url.query = query.to_vec();
        if !url.scheme.is_empty() && !rest.starts_with(b"/") {
            return Ok(Self { opaque: rest.to_vec(), ..url });
        }
        if cut(rest, "/").0.contains(&b':') {
            return Err("first path segment in URL cannot contain colon");
        }
        if let Some(after) = rest.strip_prefix(b"//").filter(|after| !url.scheme.is_empty() || !after.starts_with(b"/"))
        {
            let authority = cut(after, "/").0;
            let (userinfo, host) = authority.rsplit_once_str("@").unwrap_or((b"", authority));
            (url.userinfo, url.host) = (normalize_userinfo(userinfo)?, parse_host(host)?);
            rest = &after[authority.len()..];
        }
        Ok(Self { path: unescape(rest)?, ..url })
    }

    /// The host without port or brackets.
    pub fn hostname(&self) -> &[u8] {
        let name = self.host.rsplit_once_str(":").filter(|split| is_port(split.1)).map_or(&*self.host, |split| split.0);
        name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
    }

    pub fn join(&self) -> Vec<u8> {
        let before = |part: &[u8], mark: &[u8]| if part.is_empty() { Vec::new() } else { [part, mark].concat() };
        let after = |mark: &[u8], part: &[u8]| if part.is_empty() { Vec::new() } else { [mark, part].concat() };
        let mut out = before(&self.scheme, b":");
        if self.opaque.is_empty() {
            let authority = [before(&self.userinfo, b"@"), escape(&self.host, IN_HOST)].concat();
            if !authority.is_empty() || (!out.is_empty() && !self.path.is_empty()) {
                out.extend([b"//", &*authority].concat());
            }
            let path = if self.path == b"*" { self.path.clone() } else { escape(&self.path, IN_PATH) };
            if !self.host.is_empty() && !path.is_empty() && !path.starts_with(b"/") {
                out.push(b'/');
            } else if out.is_empty() && cut(&path, "/").0.contains(&b':') {
                out.extend(b"./");
            }
            out.extend(path);
        }
        [out, self.opaque.clone(), after(b"?", &self.query), after(b"#", &escape(&self.fragment, IN_FRAGMENT))].concat()
    }
}
