//! Addresses and URLs, as Go reads them.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use crate::pattern::is_match;

/// Allows leading zeros, as the formats `ipv4` and `cidr` do.
pub fn lenient_ip(text: &str) -> Option<IpAddr> {
    let trim = |part: &str| {
        let number = part.trim_end_matches([':', '.']);
        let zeros = (number.len() - number.trim_start_matches('0').len()).min(number.len().saturating_sub(1));
        part[zeros..].to_owned()
    };
    text.split_inclusive([':', '.']).map(trim).collect::<String>().parse().ok()
}

pub fn is_lenient_cidr(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, bits)| {
        let length = bits.parse::<u8>().ok().filter(|_| !bits.starts_with('+'));
        lenient_ip(address)
            .zip(length)
            .is_some_and(|(address, length)| length <= if address.is_ipv4() { 32 } else { 128 })
    })
}

pub fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit()))
            && matches!(text.split(separator).count() * width / 2, 6 | 8 | 20)
    })
}

pub fn is_hostname(text: &str) -> bool {
    let has_shape = match text.rsplit_once('.') {
        // A name without a dot may have a dash in second place only.
        None => is_match!(r"^[0-9\pS\pL]-?[0-9\pS\pL]*$", text),
        Some((labels, top)) => {
            is_match!(r"^\pL{2,}$", top)
                && labels.split('.').all(|label| is_match!(r"^[0-9\pS\pL]([-0-9\pS\pL]*[0-9\pS\pL])?$", label))
        }
    };
    has_shape && text.len() <= 255 && text.split('.').all(|label| label.len() <= 63)
}

#[derive(Clone, Default, PartialEq)]
pub struct Url {
    pub scheme: String,
    user: String,
    pub host: String,
    /// As written.
    pub path: String,
    opaque: String,
    pub query: String,
    fragment: String,
}

pub fn has_sound_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_request(text)?;
        let (request, fragment) = text.split_once('#').unwrap_or((text, ""));
        let has_bare_host = request.starts_with("//") && !request.starts_with("///");
        let url = if has_bare_host {
            Self { scheme: String::new(), ..Self::parse_request(&format!("any:{request}"))? }
        } else {
            Self::parse_request(request)?
        };
        has_sound_escapes(fragment).then(|| Self { fragment: fragment.into(), ..url })
    }

    /// An absolute URL or an absolute path, in which `#` means nothing.
    pub fn parse_request(text: &str) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let has_scheme = is_match!("^[A-Za-z][-+.A-Za-z0-9]*:", text);
        let (scheme, rest) = if has_scheme { text.split_once(':')? } else { ("", text) };
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query: query.into(), ..Self::default() };
        if !path.starts_with('/') && text != "*" {
            return has_scheme.then(|| Self { opaque: path.into(), ..url });
        }
        if let Some(rest) = path.strip_prefix("//").filter(|_| has_scheme) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            if !is_match!(r"^[-\w.:~!$&'()*+,;=%@]*$", user) || !has_sound_escapes(authority) || !is_host(host) {
                return None;
            }
            (url.user, url.host) = (user.into(), percent_decode_str(host).decode_utf8_lossy().into());
        }
        has_sound_escapes(path).then(|| Self { path: path.into(), ..url })
    }

    pub fn hostname_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
        let (name, port) = split.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }
}

fn is_host(host: &str) -> bool {
    if let Some(rest) = host.strip_prefix('[') {
        let address = rest.split([']', '%']).next().unwrap_or_default();
        return is_match!(r"^\[[^%\]]*(%25[^\]]+)?\](:\d*)?$", host) && address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    host.rsplit_once(':').is_none_or(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        && is_match!(r#"^([-\w.~!$&'()*+,;=:\[\]<>"\x{80}-\x{10ffff}]|%25|%[89a-fA-F])*$"#, host)
}
