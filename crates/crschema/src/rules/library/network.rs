//! URLs, IP addresses and CIDR ranges.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::mismatch;
use crate::formats::network::{self, has_sound_escapes};
use crate::pattern::is_match;
use crate::rules::value::Map;
use crate::rules::value::Val::{self, Bool, Cidr, Int, Ip, Text, Url};
use crate::rules::{Fault, Outcome};

pub const NAMES: &str = "url isURL getScheme getHost getHostname getPort getEscapedPath getQuery \
    ip isIP ip.isCanonical family isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast \
    cidr isCIDR containsIP containsCIDR masked prefixLength";

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("url", [Text(text)]) => Url(network::Url::parse(text).ok_or(Fault::Error("a text is no URL"))?.into()),
        ("isURL", [Text(text)]) => Bool(network::Url::parse_request(text).is_some()),
        ("getScheme", [Url(url)]) => Val::text(&url.scheme),
        ("getHost", [Url(url)]) => Val::text(&url.host),
        ("getHostname", [Url(url)]) => Val::text(url.hostname_and_port().0),
        ("getPort", [Url(url)]) => Val::text(url.hostname_and_port().1),
        ("getEscapedPath", [Url(url)]) => Val::text(escaped_path(&url.path)),
        ("getQuery", [Url(url)]) => query(&url.query),
        ("ip", [Text(text)]) => Ip(address(text)?),
        ("isIP", [Text(text)]) => Bool(address(text).is_ok()),
        ("ip.isCanonical", [Text(text)]) => Bool(address(text)?.to_string() == *text),
        ("family", [Ip(address)]) => Int(if address.is_ipv4() { 4 } else { 6 }),
        ("isUnspecified", [Ip(address)]) => Bool(address.is_unspecified()),
        ("isLoopback", [Ip(address)]) => Bool(address.is_loopback()),
        ("isLinkLocalMulticast", [Ip(IpAddr::V4(address))]) => Bool(matches!(address.octets(), [224, 0, 0, _])),
        ("isLinkLocalMulticast", [Ip(IpAddr::V6(address))]) => Bool(address.segments()[0] & 0xff0f == 0xff02),
        ("isLinkLocalUnicast", [Ip(address)]) => Bool(is_link_local(address)),
        ("isGlobalUnicast", [Ip(address)]) => {
            let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
            Bool(
                !(is_broadcast
                    || address.is_unspecified()
                    || address.is_loopback()
                    || address.is_multicast()
                    || is_link_local(address)),
            )
        }
        ("cidr", [Text(text)]) => Cidr(range(text)?),
        ("isCIDR", [Text(text)]) => Bool(range(text).is_ok()),
        ("containsIP", [Cidr(outer), Ip(address)]) => Bool(outer.contains(address)),
        ("containsIP", [Cidr(outer), Text(text)]) => Bool(outer.contains(&address(text)?)),
        ("containsCIDR", [Cidr(outer), Cidr(inner)]) => Bool(outer.contains(inner)),
        ("containsCIDR", [Cidr(outer), Text(text)]) => Bool(outer.contains(&range(text)?)),
        ("ip", [Cidr(range)]) => Ip(range.addr()),
        ("masked", [Cidr(range)]) => Cidr(range.trunc()),
        ("prefixLength", [Cidr(range)]) => Int(range.prefix_len().into()),
        _ => return Err(mismatch(args)),
    })
}

/// Kubernetes refuses an IPv4 address that is mapped into IPv6.
fn address(text: &str) -> Outcome<IpAddr> {
    text.parse()
        .ok()
        .filter(|address: &IpAddr| address.to_canonical() == *address)
        .ok_or(Fault::Error("a text is no IP address"))
}

fn range(text: &str) -> Outcome<IpNet> {
    let parts = text.split_once('/').filter(|(_, bits)| is_match!(r"^(0|[1-9]\d*)$", bits));
    parts
        .and_then(|(start, bits)| IpNet::new(address(start).ok()?, bits.parse().ok()?).ok())
        .ok_or(Fault::Error("a text is no CIDR range"))
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// A path that is well escaped stays as it was written.
fn escaped_path(path: &str) -> String {
    const ESCAPED: AsciiSet = {
        let (mut set, mut kept) = (NON_ALPHANUMERIC.union(AsciiSet::EMPTY), b"-_.~$&+,/:;=@".as_slice());
        while let [byte, rest @ ..] = kept {
            (set, kept) = (set.remove(*byte), rest);
        }
        set
    };
    if is_match!(r"^[-\w.~$&+,/:;=@!'()*\[\]%]*$", path) {
        return path.into();
    }
    percent_encode(&percent_decode_str(path).collect::<Vec<_>>(), &ESCAPED).to_string()
}

fn query<'a>(query: &str) -> Val<'a> {
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';') && has_sound_escapes(pair)) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values.entry(decode(key)).or_default().push(Val::text(decode(value)));
    }
    Val::Map(Map::Built(values.into_iter().map(|(key, values)| (Val::text(key), Val::list(values))).collect()))
}
