//! The checks of a plan. Each is a function of the [`Facts`] alone, and so runs as well with no cluster behind their view.

mod controllers;
mod crds;
mod data;
mod deletion;
mod drift;
mod dry_run;
mod health;
mod pods;
mod post_renderer;
mod record;
mod secrets;
mod services;
mod sharing;
mod storage;
#[cfg(test)]
mod tests;
mod versions;
mod volumes;

pub(super) use drift::drift;
pub(super) use dry_run::dry_run;
use futures::FutureExt;
use futures::future::{ready, try_join_all};
pub(super) use health::failing;
pub use health::health_of_need;
pub(super) use services::holds_own_address;
pub(super) use storage::is_retired;
pub use versions::version_step;
pub(super) use versions::versions;

use crate::Result;
use crate::ops::release::transition::Facts;
use crate::plan::Finding;

/// The checks that need no dry run, side by side.
pub(super) async fn all(facts: Facts<'_>) -> Result<Vec<Finding>> {
    let checks = [
        ready(Ok(record::check(facts))).boxed(),
        controllers::check(facts).map(Ok).boxed(),
        crds::check(facts).map(Ok).boxed(),
        data::check(facts).boxed(),
        storage::check(facts).boxed(),
        ready(Ok(health::verification(facts))).boxed(),
        deletion::check(facts).map(Ok).boxed(),
        volumes::check(facts).map(Ok).boxed(),
        services::check(facts).boxed(),
        pods::check(facts).boxed(),
        ready(Ok(secrets::check(facts))).boxed(),
        post_renderer::check(facts).map(Ok).boxed(),
        sharing::check(facts).map(Ok).boxed(),
        health::check(facts).map(Ok).boxed(),
    ];
    Ok(try_join_all(checks).await?.concat())
}
