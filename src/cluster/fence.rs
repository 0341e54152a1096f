//! Stops a run from writing once it cannot be sure that it still holds its lock.

use tokio::sync::watch;
use tokio::time::Instant;

use super::{ApiError, ApiResult, ErrorKind};

#[derive(Debug, Clone, PartialEq)]
pub enum Permit {
    Until(Instant),
    Revoked(String),
}

/// The permits of all the locks that a run holds.
#[derive(Debug, Clone, Default)]
pub struct Fence(Vec<watch::Receiver<Permit>>);

impl Fence {
    pub fn add(&mut self, permit: watch::Receiver<Permit>) {
        self.0.push(permit);
    }

    /// Returns once every permit is valid. One that has run out is awaited: its renewal may only be late.
    pub async fn pass(&self) -> ApiResult<()> {
        for mut permit in self.0.iter().cloned() {
            let settled =
                permit.wait_for(|permit| !matches!(permit, Permit::Until(end) if *end <= Instant::now())).await;
            match settled.map(|permit| permit.clone()) {
                Ok(Permit::Until(_)) => {}
                Ok(Permit::Revoked(why)) => return Err(ApiError::local(ErrorKind::LeaseLost, why)),
                Err(_) => return Err(ApiError::local(ErrorKind::LeaseLost, "the run's Lease has lapsed".into())),
            }
        }
        Ok(())
    }

    /// Returns when a permit is revoked, with the reason.
    pub async fn revoked(&self) -> String {
        let watches = self.0.iter().cloned().map(|mut permit| async move {
            match permit.wait_for(|permit| matches!(permit, Permit::Revoked(_))).await.map(|permit| permit.clone()) {
                Ok(Permit::Revoked(why)) => why,
                _ => "the run's Lease has lapsed".into(),
            }
        });
        match futures::StreamExt::next(&mut watches.collect::<futures::stream::FuturesUnordered<_>>()).await {
            Some(why) => why,
            None => std::future::pending().await,
        }
    }

    pub fn is_revoked(&self) -> bool {
        self.0.iter().any(|permit| matches!(*permit.borrow(), Permit::Revoked(_)))
    }
}
