//! TLS and proxies as Helm has them, for repositories, registries and clusters alike.

mod proxy;
mod tls;

pub use proxy::{Url, parse_proxy, proxy_for};
pub use tls::{Tls, Trust, client_config};
