//! Connections to one server, through its proxy if it has one.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use helmchart::net::{self, Trust, Url};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::kubeconfig::content;
use crate::object::Fields;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their connections.
#[derive(Clone)]
pub(super) struct Client(Arc<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>);

pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Client {
    /// `cluster` has a kubeconfig's keys, and `identity` is a certificate with its key.
    pub fn new(server: &Url, cluster: &Value, identity: Option<(&[u8], &[u8])>) -> Result<Self> {
        let authorities = if server.scheme() == "https" { content(cluster, "certificate-authority")? } else { None };
        let trust = match &authorities {
            _ if cluster.flag("/insecure-skip-tls-verify") => Trust::Anybody,
            Some(pem) => Trust::Authorities(pem),
            None => Trust::System,
        };
        let config = net::client_config(trust, identity)?;
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = cluster["tls-server-name"].as_str() {
            let name = name.to_owned().try_into().map_err(|_| Error::new(format!("{name:?} is no server's name")))?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        // Each kind of connector gives a client of another type.
        macro_rules! over {
            ($connector:expr) => {{
                let connector = tls.enable_http1().wrap_connector($connector);
                let client =
                    legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
                Ok(Self(Arc::new(move |request| client.request(request))))
            }};
        }
        let unusable = || Error::new("its proxy is not an http, https or socks5 URL");
        let own = cluster["proxy-url"].as_str().map(|url| net::parse_proxy(url).ok_or_else(unusable)).transpose()?;
        let Some(proxy) = own.or_else(|| net::proxy_for(server)) else { return over!(tcp) };
        let port = proxy.port_or_known_default().unwrap_or(1080);
        let address = format!("{}://{}:{port}", proxy.scheme(), proxy.host_str().unwrap_or_default());
        let address: Uri = address.parse().map_err(|_| unusable())?;
        let [user, password] = [proxy.username(), proxy.password().unwrap_or_default()]
            .map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        match proxy.scheme() {
            "socks5" | "socks5h" => {
                let socks = SocksV5::new(address, tcp);
                over!(if user.is_empty() { socks } else { socks.with_auth(user, password) })
            }
            "http" | "https" => {
                let config = net::client_config(if proxy.scheme() == "https" { trust } else { Trust::Anybody }, None)?;
                let way = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http().enable_http1();
                let tunnel = Tunnel::new(address, way.wrap_connector(tcp));
                let login = HeaderValue::try_from(basic(&user, &password)).ok().filter(|_| !user.is_empty());
                over!(login.into_iter().fold(tunnel, Tunnel::with_auth))
            }
            _ => Err(unusable()),
        }
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, legacy::Error> {
        (self.0)(request).await
    }
}
