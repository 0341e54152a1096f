//! A small HTTP server on loopback, which records what it is asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::source::ChartRef;

use crate::support::Fixture;

#[derive(Clone, Debug)]
pub struct Seen {
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn has_login(&self, pair: &str) -> bool {
        self.header("authorization") == Some(&format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}

/// A whole response. `headers` are lines that end in CRLF.
pub fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

pub struct Server {
    pub address: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub fn start(answer: impl FnMut(&Seen) -> Vec<u8> + Send + 'static) -> Self {
        Self::start_with(None, answer)
    }

    pub fn start_with(
        tls: Option<rustls::ServerConfig>,
        mut answer: impl FnMut(&Seen) -> Vec<u8> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (seen, tls) = (Arc::clone(&server.seen), tls.map(Arc::new));
        let mut answer = move |request: Seen| {
            seen.lock().unwrap().push(request.clone());
            answer(&request)
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that refuses the certificate hangs up, which is for its test to judge.
                let _ = match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(session) => serve(rustls::StreamOwned::new(session, stream), &mut answer),
                    None => serve(stream, &mut answer),
                };
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since the last call.
    pub fn seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn serve(stream: impl Read + Write, answer: &mut impl FnMut(Seen) -> Vec<u8>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head = stream.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head: Vec<String> = head.collect::<io::Result<_>>()?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?.to_owned();
    let headers = head.iter().filter_map(|line| line.split_once(": ")).map(|(k, v)| (k.into(), v.into())).collect();
    let mut request = Seen { path, headers, body: String::new() };
    let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
    stream.by_ref().take(length).read_to_string(&mut request.body)?;
    stream.get_mut().write_all(&answer(request))?;
    stream.get_mut().flush()
}

/// A reference whose cache and Helm configuration are the fixture's own.
pub fn reference(fixture: &Fixture, chart: &str) -> ChartRef {
    ChartRef {
        chart: chart.to_owned(),
        cache_dir: Some(fixture.home().join("cache")),
        repository_config: Some(fixture.home().join("helm/config/repositories.yaml")),
        registry_config: Some(fixture.home().join("helm/config/registry/config.json")),
        ..ChartRef::default()
    }
}
