//! Sends one request, with a deadline and bounded retries.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use flate2::write::GzDecoder;
use helmchart::net::root_cause;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::login::Access;
use super::resource::escape;
use super::{ApiError, ApiResult, Cluster, ErrorKind, Fence};
use crate::Result;
use crate::base::json;

/// Just past the server's own limit for a request.
const DEADLINE: Duration = Duration::from_secs(65);
/// How long a server that has answered before may be away, or too busy: enough for a restart.
const OUTAGE: Duration = Duration::from_secs(60);
/// Attempts at a request that the server answers with a passing error.
const ATTEMPTS: u32 = 10;
/// Attempts to reach a server that has never answered: a wrong address should fail quickly.
const FIRST_ATTEMPTS: u32 = 6;

/// Collects the `Warning` headers of the requests that are given it.
pub type Warnings = Arc<Mutex<BTreeSet<String>>>;

#[derive(Debug, Clone)]
pub struct Request {
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    attempts: u32,
    fence: Option<Fence>,
    warnings: Option<Warnings>,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into())
    }

    pub(super) fn new(method: Method, url: String) -> Self {
        Self { method, url, accept: "application/json", body: None, attempts: ATTEMPTS, fence: None, warnings: None }
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.url.contains('?') { '&' } else { '?' };
            self.url = format!("{}{separator}{key}={}", self.url, escape(value));
        }
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// For a request whose failure is an answer too, and not worth waiting out.
    pub fn impatient(self) -> Self {
        Self { attempts: 4, ..self }
    }

    pub fn once(self) -> Self {
        Self { attempts: 1, ..self }
    }

    pub(super) fn body(self, content_type: &'static str, body: &Value) -> Self {
        Self { body: Some((content_type, body.to_string().into())), ..self }
    }

    pub(super) fn behind(self, fence: &Fence) -> Self {
        Self { fence: Some(fence.clone()), ..self }
    }

    pub(super) fn noting(self, warnings: &Warnings) -> Self {
        Self { warnings: Some(warnings.clone()), ..self }
    }
}

impl Cluster {
    pub(crate) async fn json(&self, request: Request) -> ApiResult<Value> {
        let body = self.send(&request).await?;
        json::parse(&body).map_err(|cause| self.not_kubernetes(&request, cause))
    }

    pub(super) fn not_kubernetes(&self, request: &Request, cause: serde_json::Error) -> ApiError {
        ApiError::local(
            ErrorKind::Unusable,
            format!("{}{} did not answer as an API server does: {cause}", self.0.server, request.url),
        )
    }

    pub(crate) async fn send(&self, request: &Request) -> ApiResult<Bytes> {
        let started = Instant::now();
        let (mut attempt, mut refusals) = (0, 0);
        loop {
            let (mut error, asked_to_wait) = match self.attempt(request).await {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            error.repeated = attempt > 0;
            attempt += 1;
            refusals += u32::from(error.code != 0);
            if started.elapsed() > OUTAGE + DEADLINE
                || !self.is_worth_repeating(&error, request, refusals, attempt, started)
            {
                return Err(error);
            }
            sleep(asked_to_wait.unwrap_or_default() + backoff(attempt)).await;
        }
    }

    fn is_worth_repeating(
        &self,
        error: &ApiError,
        request: &Request,
        refusals: u32,
        attempt: u32,
        started: Instant,
    ) -> bool {
        let mut seen = self.seen();
        let just_restarted = seen.last_outage.is_some_and(|outage| outage.elapsed() < Duration::from_secs(5));
        match (error.kind, error.code) {
            (ErrorKind::Unusable | ErrorKind::LeaseLost, _) => false,
            (ErrorKind::TimedOut, _) => seen.answered,
            (ErrorKind::Unreachable { .. }, _) if !seen.answered => {
                attempt < FIRST_ATTEMPTS && started.elapsed().as_secs() < 8
            }
            (ErrorKind::Unreachable { is_refused }, _) => {
                if is_refused {
                    seen.last_outage = Some(Instant::now());
                }
                started.elapsed() < OUTAGE
            }
            // A server that is starting answers before it has loaded its roles and CRDs.
            (_, 401 | 403 | 503) if just_restarted => true,
            // A credential that worked may be between two renewals.
            (ErrorKind::Unauthorized, _) => seen.accepted && self.0.login.can_renew() && refusals < request.attempts,
            (ErrorKind::SchemaMismatch | ErrorKind::BudgetRefusal, _) => false,
            (ErrorKind::Throttled, _) if request.attempts == ATTEMPTS => started.elapsed() < OUTAGE,
            (ErrorKind::ConversionDown, _) => refusals < 2,
            // The runner waits for the webhooks of its writes.
            (ErrorKind::WebhookDown, _) if request.fence.is_some() => refusals < 2,
            // Admission has lost a race for a quota's status, and nothing was written.
            (ErrorKind::Conflict, _) if error.is_about_a_quota() && !request.url.contains("/resourcequotas") => {
                refusals < request.attempts
            }
            (_, 429 | 500 | 502 | 503 | 504) => refusals < request.attempts,
            _ => false,
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Bytes, (ApiError, Option<Duration>)> {
        if let Some(fence) = &request.fence {
            fence.pass().await.map_err(|error| (error, None))?;
        }
        // A Lease's heartbeat must not queue behind the writes that it guards.
        let slot = if request.url.contains("/leases") { None } else { self.0.throttle.enter().await };
        if let Some(fence) = &request.fence {
            fence.pass().await.map_err(|error| (error, None))?;
        }
        let exchange = async {
            let (head, body) = self.open(request).await?.into_parts();
            let body = self.read_body(&head.headers, body).await?;
            Ok((head, body))
        };
        let deadline = if self.seen().answered { DEADLINE } else { Duration::from_secs(20) };
        let (head, body) = timeout(deadline, exchange)
            .await
            .unwrap_or_else(|_| {
                Err(ApiError::local(
                    ErrorKind::TimedOut,
                    format!("{} did not answer within {} s", self.0.server, deadline.as_secs()),
                ))
            })
            .map_err(|error| (error, None))?;
        self.note(&head.headers, request);
        let refusal = (!head.status.is_success()).then(|| ApiError::from_status(head.status.as_u16(), &body));
        self.seen().accepted |= refusal.is_none();
        if let Some(slot) = slot {
            self.0.throttle.leave(slot, refusal.as_ref().is_some_and(|it| it.kind == ErrorKind::Throttled));
        }
        refusal.map_or(Ok(body), |refusal| Err((refusal, asked_to_wait(&head.headers))))
    }

    /// Sends it once more if the server refuses a credential that has a successor.
    pub(super) async fn open(&self, request: &Request) -> ApiResult<http::Response<Incoming>> {
        let unusable =
            |error: crate::Error| ApiError { code: 401, ..ApiError::local(ErrorKind::Unauthorized, error.to_string()) };
        let access = self.0.login.access().await.map_err(unusable)?;
        let reply = self.open_with(&access, request).await?;
        if reply.status() == StatusCode::UNAUTHORIZED
            && let Some(access) = self.0.login.instead_of(&access).await.map_err(unusable)?
        {
            return self.open_with(&access, request).await;
        }
        Ok(reply)
    }

    async fn open_with(&self, access: &Access, request: &Request) -> ApiResult<http::Response<Incoming>> {
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(format!("{}{}", self.0.server, request.url))
            .header("accept", request.accept)
            .header("user-agent", concat!("chartup/", env!("CARGO_PKG_VERSION")));
        builder.headers_mut().into_iter().for_each(|headers| headers.extend(access.headers.clone()));
        // A watch is read as it comes.
        if self.0.compresses && !request.url.contains("watch=true") {
            builder = builder.header("accept-encoding", "gzip");
        }
        if let Some((content_type, _)) = &request.body {
            builder = builder.header("content-type", *content_type);
        }
        let body = request.body.as_ref().map(|(_, body)| body.clone()).unwrap_or_default();
        let built = builder.body(body.into());
        let built = built.map_err(|cause| {
            ApiError::local(ErrorKind::Unusable, format!("cannot request {}: {cause}", request.url))
        })?;
        let started = Instant::now();
        let reply = access.client.send(built).await.map_err(|cause| self.unreachable(&cause));
        let status = reply.as_ref().map_or_else(ToString::to_string, |reply| reply.status().as_u16().to_string());
        tracing::debug!("{} {}: {status} in {} ms", request.method, request.url, started.elapsed().as_millis());
        reply
    }

    async fn read_body(&self, headers: &HeaderMap, mut body: Incoming) -> ApiResult<Bytes> {
        let is_packed = headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip");
        let (mut plain, mut unpacked) = (Vec::new(), is_packed.then(|| GzDecoder::new(Vec::new())));
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|cause| self.unreachable(&cause))?.into_data().unwrap_or_default();
            let sink: &mut dyn Write = if let Some(unpacked) = &mut unpacked { unpacked } else { &mut plain };
            sink.write_all(&data).map_err(|cause| self.unreachable(&cause))?;
        }
        unpacked.map_or(Ok(plain), GzDecoder::finish).map(Bytes::from).map_err(|cause| self.unreachable(&cause))
    }

    fn unreachable(&self, cause: &(dyn std::error::Error + 'static)) -> ApiError {
        let text = root_cause(cause);
        let lasting = text.contains("certificate");
        let is_refused = text.contains("refused");
        let kind = if lasting { ErrorKind::Unusable } else { ErrorKind::Unreachable { is_refused } };
        ApiError::local(kind, format!("cannot reach the cluster at {}: {text}", self.0.server))
    }

    fn note(&self, headers: &HeaderMap, request: &Request) {
        let mut seen = self.seen();
        seen.answered = true;
        let date = headers.get("date").and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()) {
            // The header counts whole seconds, so a small difference says nothing.
            let ahead = date.duration_since(Timestamp::now());
            seen.clock_ahead = if ahead.as_secs().abs() < 3 { jiff::SignedDuration::ZERO } else { ahead };
        }
        let Some(warnings) = &request.warnings else { return };
        for warning in headers.get_all("warning").iter().filter_map(|warning| warning.to_str().ok()) {
            let text =
                warning.split_once('"').map_or(warning, |(_, quoted)| quoted.strip_suffix('"').unwrap_or(quoted));
            warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(text.replace("\\\"", "\""));
        }
    }
}

pub(super) fn asked_to_wait(headers: &HeaderMap) -> Option<Duration> {
    Some(Duration::from_secs(headers.get("retry-after")?.to_str().ok()?.parse().ok()?).min(OUTAGE))
}

/// Doubles from 40 ms up to 2 s, with jitter so that parallel requests do not return together.
pub(super) fn backoff(attempt: u32) -> Duration {
    let most = (20u64 << attempt.min(7)).min(2000);
    Duration::from_millis(fastrand::u64(most / 2..most))
}
