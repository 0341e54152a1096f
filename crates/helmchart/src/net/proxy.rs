//! The proxy variables, read as Go reads them. `ALL_PROXY` is not one of them.

use std::net::IpAddr;

use ipnet::IpNet;
pub use reqwest::Url;

/// The proxy that the environment names for a URL.
pub fn proxy_for(url: &Url) -> Option<Url> {
    let variable = |name: &str| {
        [name.to_uppercase(), name.into()].iter().filter_map(|it| std::env::var(it).ok()).find(|it| !it.is_empty())
    };
    let proxy = variable(&format!("{}_proxy", url.scheme()))?;
    parse_proxy(&proxy).filter(|_| !is_direct(url, &variable("no_proxy").unwrap_or_default()))
}

/// One without a scheme speaks HTTP.
pub fn parse_proxy(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(Url::has_host).or_else(|| Url::parse(&format!("http://{text}")).ok())
}

fn is_direct(url: &Url, exceptions: &str) -> bool {
    let (host, port) = (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port_or_known_default());
    let address = host.parse::<IpAddr>().ok();
    let covers = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let (name, only_port) = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
            Some((name, port)) => (name.trim_matches(['[', ']']), Some(port)),
            None => (entry, None),
        };
        let is_host = match (name.parse::<IpAddr>(), name.strip_prefix("*.").or(name.strip_prefix('.'))) {
            (Ok(named), _) => address == Some(named),
            _ if address.is_some() => false,
            (_, Some(domain)) => host.ends_with(&format!(".{domain}")),
            (_, None) => host == name || host.ends_with(&format!(".{name}")),
        };
        entry == "*" || (is_host && only_port.is_none_or(|only| only.parse().ok() == port))
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || exceptions.to_lowercase().split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_covers_what_it_does_in_go() {
        for (url, exceptions, expected) in [
            ("https://localhost:6443", "", true),
            ("https://[::1]", "", true),
            ("https://a.example", "localhost,, ", false),
            ("https://a.example", "b.example, *", true),
            ("https://a.example", "A.example", true),
            ("https://x.a.example", "a.example", true),
            ("https://xa.example", "a.example", false),
            ("https://a.example", ".a.example,*.a.example", false),
            ("https://x.a.example", "*.a.example", true),
            ("https://a.example", "a.example:443", true),
            ("https://a.example:6443", "a.example:443", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:443,2.7", false),
            ("https://[2001:db8::1]", "2001:db8::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            assert_eq!(is_direct(&url.parse().unwrap(), exceptions), expected, "{url} under {exceptions}");
        }
        assert_eq!(parse_proxy("proxy.example:3128").unwrap().as_str(), "http://proxy.example:3128/");
    }
}
