//! A relay before the real API server, or a real bucket, that can delay, refuse and drop requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::blocking::Client;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Certificate, Method};
use serde_json::{Value, json};

use crate::lab::{Bucket, Lab};

/// A request as it arrives.
pub struct Request {
    pub method: String,
    /// With its query.
    pub url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(its, _)| its == name)
    }

    /// Whether it would change the cluster.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.url.contains("dryRun=All")
    }
}

/// What the proxy does with a request.
pub enum Fault {
    None,
    /// Answers with this status; the server never sees the request.
    Refuse(u16),
    /// Closes the connection; the server never sees the request.
    Drop,
    /// Lets the server do it, calls this, and closes the connection without the reply.
    LoseReply(Box<dyn FnOnce()>),
}

pub struct Proxy {
    shared: Arc<Shared>,
    port: u16,
    kubeconfig: PathBuf,
}

struct Shared {
    client: Client,
    server: String,
    decide: Box<dyn Fn(&Request) -> Fault + Send + Sync>,
    writing: AtomicUsize,
    closed: AtomicBool,
}

impl Proxy {
    /// `decide` may also sleep, which delays that request alone. No client sends a token without TLS, so the proxy adds the admin's.
    pub fn start(lab: &Lab, decide: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Result<Proxy> {
        let authority = Certificate::from_pem(&std::fs::read(lab.ca_file())?)?;
        let login = HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {}", lab.token("admin")).parse()?)]);
        let client = Client::builder()
            .no_proxy()
            .http1_only()
            .tls_certs_only([authority])
            .default_headers(login)
            .timeout(None)
            .build()?;
        let mut proxy = Self::before(lab.url(), client, decide)?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(lab.kubeconfig())?)?;
        config["clusters"][0]["cluster"] = json!({"server": proxy.url()});
        proxy.kubeconfig = lab.dir().join(format!("proxy-{}.kubeconfig", proxy.port));
        std::fs::write(&proxy.kubeconfig, config.to_string())?;
        Ok(proxy)
    }

    pub fn of_bucket(bucket: &Bucket, decide: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Result<Proxy> {
        Self::before(bucket.endpoint(), Client::builder().no_proxy().http1_only().build()?, decide)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn before(
        server: String,
        client: Client,
        decide: impl Fn(&Request) -> Fault + Send + Sync + 'static,
    ) -> Result<Proxy> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let port = listener.local_addr()?.port();
        let shared =
            Arc::new(Shared { client, server, decide: Box::new(decide), writing: 0.into(), closed: false.into() });
        let state = shared.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten().take_while(|_| !state.closed.load(Ordering::SeqCst)) {
                let state = state.clone();
                thread::spawn(move || state.serve(connection));
            }
        });
        Ok(Proxy { shared, port, kubeconfig: PathBuf::new() })
    }

    /// The lab's kubeconfig, with the proxy as its server.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Returns once the server has dealt with every write that has arrived.
    pub fn drain(&self) {
        thread::sleep(Duration::from_millis(50));
        while self.shared.writing.load(Ordering::SeqCst) > 0 {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        // Wakes the listener, which then sees that it is closed.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn serve(&self, connection: TcpStream) -> Result<()> {
        connection.set_nodelay(true)?;
        let (mut reader, mut writer) = (BufReader::new(connection.try_clone()?), connection);
        loop {
            let request = read_request(&mut reader)?;
            let weight = usize::from(request.is_write());
            self.writing.fetch_add(weight, Ordering::SeqCst);
            let stays_open = self.answer(request, &mut writer);
            self.writing.fetch_sub(weight, Ordering::SeqCst);
            if !stays_open? {
                return Ok(());
            }
        }
    }

    fn answer(&self, request: Request, writer: &mut TcpStream) -> Result<bool> {
        let after = match (self.decide)(&request) {
            Fault::None => None,
            Fault::LoseReply(after) => Some(after),
            Fault::Drop => return Ok(false),
            Fault::Refuse(code) => {
                let status =
                    json!({"kind": "Status", "status": "Failure", "code": code, "message": "the proxy has refused it"})
                        .to_string();
                let head = format!(
                    "HTTP/1.1 {code} Refused\r\netag: \"proxy\"\r\ncontent-type: application/json\r\ncontent-length: {}",
                    status.len()
                );
                writer.write_all(format!("{head}\r\n\r\n{status}").as_bytes())?;
                return Ok(true);
            }
        };
        let mut forward = self
            .client
            .request(Method::from_bytes(request.method.as_bytes())?, format!("{}{}", self.server, request.url));
        // A bucket's client has signed the host.
        let is_plain = self.server.starts_with("http:");
        for (name, value) in
            request.headers.iter().filter(|(name, _)| !is_per_hop(name) || (is_plain && name == "host"))
        {
            forward = forward.header(name, value);
        }
        let mut response = forward.body(request.body).send()?;
        if let Some(after) = after {
            after();
            return Ok(false);
        }
        let mut head = format!("HTTP/1.1 {}\r\n", response.status());
        for (name, value) in response.headers().iter().filter(|(name, _)| !is_per_hop(name.as_str())) {
            head.push_str(&format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes())));
        }
        if is_plain {
            let body = response.bytes()?;
            writer.write_all(&[format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat())?;
            return Ok(true);
        }
        writer.write_all(format!("{head}transfer-encoding: chunked\r\n\r\n").as_bytes())?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = response.read(&mut buffer)?;
            writer.write_all(&[format!("{length:x}\r\n").as_bytes(), &buffer[..length], b"\r\n"].concat())?;
            if length == 0 {
                return Ok(true);
            }
        }
    }
}

fn is_per_hop(header: &str) -> bool {
    matches!(header, "host" | "connection" | "content-length" | "transfer-encoding")
}

fn read_request(reader: &mut impl BufRead) -> Result<Request> {
    let mut lines = reader.lines();
    let start = lines.next().context("the client has gone")??;
    let [method, url, _] = start.split(' ').collect::<Vec<_>>()[..] else { anyhow::bail!("not a request: {start}") };
    let mut headers = Vec::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.push((name.to_lowercase(), value.trim().to_owned()));
    }
    let length =
        headers.iter().find(|(name, _)| name == "content-length").map_or(Ok(0), |(_, length)| length.parse())?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(Request { method: method.into(), url: url.into(), headers, body })
}
