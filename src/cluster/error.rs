//! A request that failed.

use serde_json::Value;

use crate::Error;
use crate::object::Fields;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// An earlier attempt may have succeeded, with its reply lost.
    pub repeated: bool,
}

impl ApiError {
    pub(super) const FENCED: &str = "LeaseLost";

    pub(super) fn local(reason: &str, message: String) -> Self {
        Self { code: 0, reason: reason.into(), message, repeated: false }
    }

    pub(super) fn from_status(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status.text("/message") {
            "" => format!("HTTP {code}: {}", crate::text::shorten(String::from_utf8_lossy(body).trim(), 200)),
            message => message.to_owned(),
        };
        Self { code, reason: status.text("/reason").into(), message, repeated: false }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Denied by RBAC, as opposed to by admission, which answers 403 too.
    pub fn is_denied(&self) -> bool {
        self.code == 403 && self.message.contains("User \"") && self.message.contains(" cannot ")
    }

    pub fn already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409 && !self.already_exists()
    }

    pub fn is_expired(&self) -> bool {
        self.code == 410
    }

    /// The server is too busy. An eviction's refusal has the same status, and so has a kind whose cache cannot start.
    pub(super) fn is_throttling(&self) -> bool {
        self.code == 429
            && !self.is_budget_refusal()
            && !self.message.contains("initializing")
            && !self.is_conversion_failure()
    }

    pub(super) fn is_budget_refusal(&self) -> bool {
        self.message.contains("disruption budget")
    }

    pub fn is_conversion_failure(&self) -> bool {
        self.message.contains("conversion webhook for")
    }

    /// A webhook did not answer, which says nothing about the object.
    pub fn is_webhook_down(&self) -> bool {
        self.is_conversion_failure() || self.message.contains("failed calling webhook")
    }

    /// The object does not fit its schema, which a server-side apply reports as an internal error.
    pub fn is_schema_mismatch(&self) -> bool {
        const SIGNS: [&str; 5] = [
            "failed to create typed",
            "failed to create manager",
            "failed to convert",
            "failed to prune",
            "failed to merge",
        ];
        self.code == 500 && SIGNS.iter().any(|sign| self.message.contains(sign))
    }

    /// The server has understood the object, and will not have it.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 422) || self.is_schema_mismatch()
    }

    pub fn is_immutable(&self) -> bool {
        const SIGNS: [&str; 7] = [
            "immutable",
            "updates to statefulset spec",
            "may not change",
            "cannot change roleRef",
            "may not be changed",
            "updates to parameters are forbidden",
            "updates to provisioner are forbidden",
        ];
        self.code == 422 && SIGNS.iter().any(|sign| self.message.contains(sign))
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let hint = match error.code {
            0 if error.reason == ApiError::FENCED => "another run has taken the release over; see `chartup history`",
            0 => {
                "check that the cluster is up and in reach, and that --kubeconfig and --kube-context name the right one"
            }
            401 => "the cluster does not accept these credentials; log in again, or choose another --kube-context",
            403 if error.is_denied() => "ask for that permission, or choose another --kube-context",
            _ if error.is_conversion_failure() => "bring the CRD's conversion webhook up, then try again",
            _ => return Error::new(error.message),
        };
        Error::new(error.message).with_hint(hint)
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
