//! TLS and proxies as Helm has them, for repositories, registries and clusters alike.

mod proxy;
mod tls;

pub use proxy::{Url, parse_proxy, proxy_for};
pub use tls::{Tls, Trust, client_config};

/// The innermost cause: the outer ones name only the layers of the client.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
