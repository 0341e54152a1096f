//! Downloads with retries and a size limit. Redirects are followed by hand, so that a login stays with its host.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use reqwest::blocking::{Client, Response};
use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Proxy, StatusCode, Url, redirect};

use super::{Progress, Reporter, Tls};
use crate::net::proxy_for;
use crate::net::root_cause;
use crate::{Error, Result, limits};

const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_millis(600), Duration::from_secs(2)];
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For each read, not for the whole download.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Login {
    Basic { username: String, password: String },
    Bearer(String),
}

pub(super) struct Request<'a> {
    pub url: Url,
    /// Goes to the host of `url` alone.
    pub login: Option<&'a Login>,
    pub headers: Vec<(HeaderName, &'a str)>,
    /// A form to post. It may be secret, so it follows no redirect.
    pub form: Option<String>,
    pub limit: u64,
}

impl Request<'_> {
    pub fn get(url: Url, limit: u64) -> Self {
        Self { url, login: None, headers: Vec::new(), form: None, limit }
    }
}

pub(super) struct Reply {
    /// Where the redirects led.
    pub url: Url,
    pub status: StatusCode,
    headers: HeaderMap,
    /// Empty unless the request succeeded.
    body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn body(self) -> Result<Vec<u8>> {
        let error = Error::new(format!("{} answered {}", without_secrets(self.url.as_str()), self.status));
        match self.status.as_u16() {
            200..300 => Ok(self.body),
            401 | 403 => Err(error.with_hint("check the login: pass --username and --password, or save one with `helm repo add` or `helm registry login`")),
            404 => Err(error.with_hint("check the address")),
            _ => Err(error),
        }
    }
}

/// Why one attempt came to nothing.
enum Failure {
    Passing(Error),
    Lasting(Error),
}

pub(super) struct Http<'a> {
    /// The only host that is shown the client certificate.
    home: Url,
    tls: Tls,
    progress: Reporter<'a>,
    /// By whether the host is home.
    clients: [OnceCell<Result<Client>>; 2],
}

impl<'a> Http<'a> {
    pub fn new(home: Url, tls: Tls, progress: Reporter<'a>) -> Self {
        Self { home, tls, progress, clients: Default::default() }
    }

    /// Any status is a reply, though one that promises better is tried again first.
    pub fn send(&self, request: &Request<'_>) -> Result<Reply> {
        let url = without_secrets(request.url.as_str());
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let (reason, pause) = match (self.attempt(request), pauses.next()) {
                (Ok(reply), Some(pause)) if matches!(reply.status.as_u16(), 408 | 429 | 500 | 502..=504) => {
                    let asked = reply.header(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
                    (reply.status.to_string(), asked.map_or(pause, Duration::from_secs).min(LONGEST_PAUSE))
                }
                (Err(Failure::Passing(error)), Some(pause)) => (error.to_string(), pause),
                (Ok(reply), _) => return Ok(reply),
                (Err(Failure::Passing(error) | Failure::Lasting(error)), _) => {
                    return Err(error.within(format_args!("cannot download {url}")));
                }
            };
            (self.progress)(Progress::Retrying { url: url.clone(), reason });
            std::thread::sleep(pause);
        }
    }

    fn attempt(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(request, &url)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let location = headers.get(header::LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            match location.filter(|_| status.is_redirection() && request.form.is_none()) {
                Some(next) => url = next,
                None if status.is_success() => {
                    return Ok(Reply { url, status, headers, body: self.read(response, request)? });
                }
                None => return Ok(Reply { url, status, headers, body: Vec::new() }),
            }
        }
        Err(Failure::Lasting(Error::new(format!("it redirects more than {MAX_REDIRECTS} times"))))
    }

    fn send_once(&self, request: &Request<'_>, url: &Url) -> Result<Response, Failure> {
        let client = self.client(url).map_err(Failure::Lasting)?;
        let mut builder = match &request.form {
            None => client.get(url.clone()),
            Some(form) => client
                .post(url.clone())
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.clone()),
        };
        for (name, value) in &request.headers {
            builder = builder.header(name, *value);
        }
        builder = match request.login.filter(|_| same_host(&request.url, url)) {
            Some(Login::Basic { username, password }) => builder.basic_auth(username, Some(password)),
            Some(Login::Bearer(token)) => builder.bearer_auth(token),
            None => builder,
        };
        builder.send().map_err(|error| {
            let is_malformed = error.is_builder();
            let cause = root_cause(&error.without_url());
            let error = Error::new(&cause);
            if cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity") {
                let error = Error::new("the server's certificate is not from a trusted authority");
                Failure::Lasting(error.with_hint("give its authority with --ca-file"))
            } else if cause.contains("certificate") || cause.contains("fatal alert") {
                Failure::Lasting(
                    error.with_hint("give the server's authority with --ca-file, and yours with --cert-file"),
                )
            } else if cause.contains("corrupt message") {
                Failure::Lasting(
                    Error::new("the server does not speak TLS").with_hint("use http://, or --plain-http for oci://"),
                )
            } else if is_malformed {
                Failure::Lasting(error)
            } else {
                Failure::Passing(error.with_hint("check the address, the network, and HTTPS_PROXY if one is needed"))
            }
        })
    }

    fn read(&self, response: Response, request: &Request<'_>) -> Result<Vec<u8>, Failure> {
        // Some servers label a .tgz as gzip-encoded, so the label counts only where it was asked for.
        let is_packed = request.headers.iter().any(|(name, _)| name == header::ACCEPT_ENCODING)
            && response.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
        let (url, total) = (without_secrets(request.url.as_str()), response.content_length());
        let report = |received| (self.progress)(Progress::Downloading { url: url.clone(), received, total });
        report(0);
        let counted = Counted { response, received: 0, report };
        let body: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(counted)) } else { Box::new(counted) };
        limits::read_at_most(body, request.limit).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Failure::Lasting(Error::new(error)),
            _ => Failure::Passing(Error::new(root_cause(&error))),
        })
    }

    fn client(&self, url: &Url) -> Result<Client> {
        let is_home = same_host(&self.home, url);
        let build = || {
            let builder = Client::builder().user_agent(concat!("chartup/", env!("CARGO_PKG_VERSION")));
            let builder =
                builder.redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT).timeout(SILENCE_TIMEOUT);
            let builder = builder.proxy(Proxy::custom(proxy_for)).tls_backend_preconfigured(self.tls.config(is_home)?);
            builder.build().map_err(|error| Error::new(root_cause(&error)))
        };
        self.clients[usize::from(is_home)].get_or_init(build).clone()
    }
}

struct Counted<F> {
    response: Response,
    received: u64,
    report: F,
}

impl<F: Fn(u64)> Read for Counted<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.response.read(buffer)?;
        self.received += count as u64;
        (self.report)(self.received);
        Ok(count)
    }
}

/// Whether a login for `home` may go to `other`: the same scheme, host and port, or the same host upgraded to TLS.
pub(super) fn same_host(home: &Url, other: &Url) -> bool {
    let is_upgrade = other.scheme() == "https" && home.port().is_none() && other.port().is_none();
    home.origin() == other.origin() || (is_upgrade && home.host() == other.host())
}

/// Parses an HTTP URL, and takes a `user:password@` out of it.
pub(super) fn parse_url(text: &str) -> Result<(Url, Option<Login>)> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| Error::new(format!("{:?} is not an http or https URL", without_secrets(text))))?;
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (username, password) = (decode(url.username()), decode(url.password().unwrap_or_default()));
    let _ = (url.set_username(""), url.set_password(None));
    Ok((url, (!username.is_empty() || !password.is_empty()).then_some(Login::Basic { username, password })))
}

pub(crate) fn is_http(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// A URL, well-formed or not, without the login and the query, where tokens are kept. Other text stays as it is.
pub(crate) fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
    let end_of_login =
        rest.rmatch_indices('@').map(|(at, _)| at + 1).find(|&next| !rest[next..].starts_with("sha256:"));
    let rest = &rest[end_of_login.unwrap_or(0)..];
    format!("{scheme}://{}", rest.split(['?', '#']).next().unwrap_or_default())
}

/// Fetches one URL with no saved settings.
pub(crate) fn download(url: &str, limit: u64) -> Result<Vec<u8>> {
    let (url, login) = parse_url(url)?;
    let http = Http::new(url.clone(), Tls::default(), &|_| ());
    http.send(&Request { login: login.as_ref(), ..Request::get(url, limit) })?.body()
}
