//! A request that failed. Only this file reads the server's English, and only where its reason, code and causes do not tell.

use std::sync::LazyLock;

use serde_json::Value;

use crate::base::error::Unanswered;
use crate::base::text::shorten;
use crate::object::Fields;
use crate::{Error, Result};

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
    /// An earlier attempt may have succeeded, with its reply lost.
    pub repeated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// No connection. With `is_refused`, nothing listens, as while the server restarts.
    Unreachable {
        is_refused: bool,
    },
    TimedOut,
    /// Asking again cannot help: a certificate is not trusted, say, or the answer is no API server's.
    Unusable,
    /// The run may no longer write.
    LeaseLost,
    Unauthorized,
    /// By RBAC.
    Denied,
    NotFound,
    AlreadyExists,
    Conflict,
    /// A list's token or a watch's version is too old.
    Expired,
    Throttled,
    /// The server's cache of a kind is not filled yet.
    CacheStarting,
    /// A PodDisruptionBudget allows no eviction now.
    BudgetRefusal,
    /// Several budgets cover a pod, so that it can never be evicted.
    SeveralBudgets,
    NamespaceTerminating,
    /// An admission webhook did not answer, which says nothing about the object.
    WebhookDown,
    ConversionDown,
    /// A webhook, or the view, cannot answer a dry run.
    NoDryRun,
    /// A webhook or an admission policy refuses it, in words of its author's that prove nothing.
    PolicyRefusal,
    QuotaExceeded,
    /// A server-side apply reports an object that does not fit its schema as an internal error.
    SchemaMismatch,
    /// Under strict validation.
    UnknownFields,
    /// The server's own validation lets no update change the field.
    Immutable,
    /// Another Service has the address or the port.
    Allocated,
    Invalid,
    Other,
}

impl ErrorKind {
    fn of(code: u16, status: &Value) -> Self {
        const SCHEMA_SIGNS: [&str; 5] = [
            "failed to create typed",
            "failed to create manager",
            "failed to convert",
            "failed to prune",
            "failed to merge",
        ];
        let (message, causes) = (status.text("/message"), status.items("/details/causes"));
        let says = |words: &str| message.contains(words);
        let has_cause = |reason: &str| causes.iter().any(|cause| cause["reason"] == reason);
        let is_by_webhook = message.starts_with("admission webhook \"");
        match code {
            _ if is_by_webhook && message.ends_with("does not support dry run") && !says(" denied the request") => {
                Self::NoDryRun
            }
            _ if is_by_webhook || (says("ValidatingAdmissionPolicy '") && says("denied request")) => {
                Self::PolicyRefusal
            }
            401 => Self::Unauthorized,
            403 if has_cause("NamespaceTerminating") => Self::NamespaceTerminating,
            403 if says("User \"") && says(" cannot ") => Self::Denied,
            403 if says("exceeded quota") => Self::QuotaExceeded,
            404 => Self::NotFound,
            409 if status["reason"] == "AlreadyExists" => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            422 if causes.iter().map(verdict).any(is_about_immutability) => Self::Immutable,
            422 if causes.iter().map(verdict).any(|verdict| verdict.contains("already allocated")) => Self::Allocated,
            400 | 422 if says(STRICT) => Self::UnknownFields,
            400 | 422 => Self::Invalid,
            429 if has_cause("DisruptionBudget") => Self::BudgetRefusal,
            429 | 500.. if says("conversion webhook for") && !says(" returned invalid ") => Self::ConversionDown,
            429 | 500.. if says("storage is (re)initializing") => Self::CacheStarting,
            429 => Self::Throttled,
            500.. if says("failed calling webhook") => Self::WebhookDown,
            500 if says("more than one PodDisruptionBudget") => Self::SeveralBudgets,
            500 if SCHEMA_SIGNS.into_iter().any(says) => Self::SchemaMismatch,
            _ => Self::Other,
        }
    }
}

/// Whether a `Warning` header is worth a finding. Unknown fields have their own, and nearly every CRD has a format such as `int64`.
pub(super) fn is_telling(warning: &str) -> bool {
    !["unknown field ", "unrecognized format "].iter().any(|start| warning.starts_with(start))
}

const STRICT: &str = "strict decoding error";

/// What validation says about a field, without the value that it quotes, which is the user's text.
fn verdict(cause: &Value) -> &str {
    match (cause.text("/reason"), cause.text("/message")) {
        ("FieldValueForbidden", message) => message.lines().next().unwrap_or_default(),
        ("FieldValueInvalid", message) => message.rsplit(": ").next().unwrap_or_default(),
        _ => "",
    }
}

fn is_about_immutability(verdict: &str) -> bool {
    const SIGNS: [&str; 5] =
        ["immutable", "updates to statefulset spec", "may not change", "cannot change roleRef", "may not be changed"];
    SIGNS.iter().any(|sign| verdict.contains(sign))
        || (verdict.contains("updates to ") && verdict.contains(" are forbidden"))
}

impl ApiError {
    pub(super) fn local(kind: ErrorKind, message: String) -> Self {
        Self { kind, code: 0, message, repeated: false }
    }

    pub(super) fn from_status(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status.text("/message") {
            "" => format!("HTTP {code}: {}", shorten(String::from_utf8_lossy(body).trim(), 200)),
            message => message.to_owned(),
        };
        Self { kind: ErrorKind::of(code, &status), code, message, repeated: false }
    }

    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    pub fn is_denied(&self) -> bool {
        self.kind == ErrorKind::Denied
    }

    pub fn already_exists(&self) -> bool {
        self.kind == ErrorKind::AlreadyExists
    }

    pub fn is_conflict(&self) -> bool {
        self.kind == ErrorKind::Conflict
    }

    pub(super) fn is_about_a_quota(&self) -> bool {
        self.message.contains("cannot be fulfilled on resourcequotas")
    }

    /// Nothing can be asked of the server now, or not with these credentials.
    pub fn is_cut_off(&self) -> bool {
        use ErrorKind::*;
        matches!(self.kind, Unreachable { .. } | TimedOut | Unusable | LeaseLost | Unauthorized)
    }

    pub fn is_webhook_down(&self) -> bool {
        matches!(self.kind, ErrorKind::WebhookDown | ErrorKind::ConversionDown)
    }

    /// The server has understood the object, and will not have it.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 422) || self.kind == ErrorKind::SchemaMismatch
    }

    /// Whether the same request may do better in a while.
    pub fn may_pass(&self) -> bool {
        use ErrorKind::*;
        matches!(self.code, 0 | 409 | 410 | 429 | 500..) && !matches!(self.kind, SeveralBudgets | SchemaMismatch)
    }

    /// A delete's precondition named an object that has gone, and another has its name.
    pub(super) fn is_other_uid(&self) -> bool {
        self.is_conflict() && self.message.contains("UID")
    }

    /// The admission webhook that refused, or did not answer.
    pub fn webhook(&self) -> Option<&str> {
        self.message.split_once("webhook \"")?.1.split('"').next()
    }

    /// The webhook that did not answer. The server names its Service only if it got no reply at all.
    pub(crate) fn unanswered(&self) -> Option<Unanswered> {
        let host = self.message.split_once("\"https://").and_then(|(_, url)| url.split([':', '/']).next());
        let service = host.and_then(|host| host.strip_suffix(".svc")?.split_once('.'));
        self.is_webhook_down().then(|| Unanswered {
            name: self.webhook().filter(|_| self.kind == ErrorKind::WebhookDown).map(Into::into),
            service: service.map(|(name, namespace)| (namespace.into(), name.into())),
        })
    }

    /// Whether a webhook's failure is about the way to it, and so not about the request.
    pub fn has_reached_no_handler(&self) -> bool {
        [
            "could not find the requested resource",
            "x509: ",
            "no endpoints available",
            "connection refused",
            "\" not found",
        ]
        .iter()
        .any(|sign| self.message.contains(sign))
    }

    /// The server's cache of a kind cannot start without its conversion webhook, and says only that.
    pub fn may_lack_conversion(&self) -> bool {
        matches!(self.kind, ErrorKind::ConversionDown | ErrorKind::CacheStarting)
    }

    /// The names of the objects for want of which the server refuses.
    pub fn missing(&self) -> impl Iterator<Item = &str> {
        let is_for_want = self.message.contains("not found") || self.message.contains("was found");
        let quoted = self.message.split('"').skip(1).step_by(2);
        let bare = self.message.split(" name ").skip(1).filter_map(|rest| rest.split(' ').next());
        quoted.chain(bare).filter(move |_| is_for_want)
    }

    /// For a quota's refusal, each resource with the amounts that are requested, used and allowed.
    pub fn quota_excess(&self) -> Vec<(&str, [&str; 3])> {
        let amounts = |label: &str| {
            let listed =
                self.message.split_once(label).and_then(|(_, rest)| rest.split(", ").next()).unwrap_or_default();
            listed.split(',').filter_map(|pair| pair.split_once('=')).collect::<std::collections::BTreeMap<_, _>>()
        };
        let [requested, used, limited] = ["requested: ", "used: ", "limited: "].map(amounts);
        requested
            .iter()
            .filter_map(|(key, amount)| Some((*key, [*amount, used.get(key)?, limited.get(key)?])))
            .collect()
    }

    pub fn misses_namespace(&self) -> bool {
        self.is_not_found() && self.message.starts_with("namespaces")
    }

    /// The fields that strict validation does not know.
    pub fn unknown_fields(&self) -> Vec<&str> {
        let listed = self.message.rsplit_once(STRICT).map_or("", |(_, listed)| listed);
        listed.split("unknown field ").skip(1).filter_map(|field| field.split('"').nth(1)).collect()
    }

    /// The message without the name at its start, and without whole objects quoted in it.
    pub fn cause(&self) -> String {
        static QUOTED: LazyLock<regex::Regex> = LazyLock::new(|| {
            regex::Regex::new(r#"Invalid value: "?(?:[\w.*\[\]]*\{.*?\}|\[.*?\])"?: "#).expect("the pattern is valid")
        });
        let causes = self.message.split_once(" is invalid: ").map_or(&*self.message, |(_, causes)| causes);
        shorten(QUOTED.replace_all(causes, "").lines().next().unwrap_or_default(), 400)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let unanswered = error.unanswered();
        let hint = match error.kind {
            ErrorKind::WebhookDown => "bring that webhook up, then try again",
            ErrorKind::LeaseLost => "another run has taken the release over; see `chartup history`",
            ErrorKind::Unauthorized => {
                "the cluster does not accept these credentials; log in again, or choose another --kube-context"
            }
            ErrorKind::Denied => "ask for that permission, or choose another --kube-context",
            ErrorKind::ConversionDown => "bring the CRD's conversion webhook up, then try again",
            _ if error.is_cut_off() => {
                "check that the cluster is up and in reach, and that --kubeconfig and --kube-context name the right one"
            }
            _ => return Error::new(error.message),
        };
        Error::new(error.message).with_hint(hint).with_unanswered(unanswered)
    }
}

/// For requests whose object may not be there.
pub trait Absent<T> {
    fn or_absent(self) -> ApiResult<Option<T>>;
}

impl<T> Absent<T> for ApiResult<T> {
    fn or_absent(self) -> ApiResult<Option<T>> {
        match self {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ErrorKind::*;
    use super::*;

    fn refusal(code: u16, message: &str, cause: &str) -> ApiError {
        let status = json!({"message": message, "details": {"causes": [{"reason": cause, "message": message}]}});
        ApiError::from_status(code, status.to_string().as_bytes())
    }

    #[test]
    fn only_the_servers_own_verdict_decides_the_kind() {
        let policy =
            "deployments.apps \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request:";
        let webhook = "admission webhook \"w.example.io\" denied the request:";
        for (code, message, cause, kind) in [
            (422, "Invalid value: {\"a\": 1}: field is immutable", "FieldValueInvalid", Immutable),
            (422, "Forbidden: field is immutable when `immutable` is set", "FieldValueForbidden", Immutable),
            (422, "Invalid value: \"x: immutable\": must be a DNS label", "FieldValueInvalid", Invalid),
            (422, "Not found: \"immutable\"", "FieldValueNotFound", Invalid),
            (422, &format!("{policy} use an immutable tag"), "", PolicyRefusal),
            (422, &format!("{webhook} field is immutable"), "FieldValueInvalid", PolicyRefusal),
            (403, &format!("{webhook} User \"a\" cannot do that"), "", PolicyRefusal),
            (404, &format!("{webhook} not found"), "", PolicyRefusal),
            (500, &format!("{webhook} failed calling webhook"), "", PolicyRefusal),
            (400, "admission webhook \"w\" does not support dry run", "", NoDryRun),
            (403, "pods is forbidden: User \"a\" cannot list resource", "", Denied),
            (403, "forbidden: exceeded quota: q", "", QuotaExceeded),
            (422, "Invalid value: 30000: provided port is already allocated", "FieldValueInvalid", Allocated),
            (429, "Cannot evict pod", "DisruptionBudget", BudgetRefusal),
            (429, "storage is (re)initializing", "", CacheStarting),
            (429, "Too many requests", "", Throttled),
            (500, "Internal error occurred: failed calling webhook \"w\": EOF", "", WebhookDown),
            (500, "failed to create typed patch object", "", SchemaMismatch),
            (500, "failed to prune fields: conversion webhook for a/v1, Kind=A failed: EOF", "", ConversionDown),
            (
                500,
                "failed to prune fields: conversion webhook for a/v1, Kind=A returned invalid metadata",
                "",
                SchemaMismatch,
            ),
        ] {
            assert_eq!(refusal(code, message, cause).kind, kind, "{message}");
        }
    }

    #[test]
    fn a_quoted_object_is_left_out_of_the_cause() {
        let message = r#"Deployment.apps "a" is invalid: spec.selector: Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#;
        assert_eq!(refusal(422, message, "").cause(), "spec.selector: field is immutable");
    }

    #[test]
    fn an_error_tells_which_webhook_did_not_answer() {
        let no_endpoints = r#"Post "https://hook.shop.svc:443/x?timeout=10s": no endpoints available"#;
        for (message, name, has_service) in [
            (format!("failed calling webhook \"w.io\": {no_endpoints}"), Some("w.io"), true),
            (
                "failed calling webhook \"w.io\": the server could not find the requested resource".into(),
                Some("w.io"),
                false,
            ),
            ("failed calling webhook \"w.io\": Post \"https://hook.example.io/x\": EOF".into(), Some("w.io"), false),
            (format!("conversion webhook for a.io/v1, Kind=A failed: {no_endpoints}"), None, true),
        ] {
            let service = has_service.then(|| ("shop".into(), "hook".into()));
            assert_eq!(
                refusal(500, &message, "").unanswered(),
                Some(Unanswered { name: name.map(Into::into), service })
            );
        }
    }
}
