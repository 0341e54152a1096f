//! chartup upgrades Helm releases without losing data.
//!
//! A planner reads the cluster and gives a [`Plan`], which is plain data. [`execute`] backs up what the plan touches,
//! carries it out, and undoes it if it fails. The library prints nothing.
//!
//! ```no_run
//! use chartup::{Cluster, ConnectOptions, Driver, Release, RunOptions, UpgradeRequest, Verdict};
//!
//! # async fn upgrade() -> chartup::Result<()> {
//! let cluster = Cluster::connect(&ConnectOptions::default()).await?;
//! let release = Release::new("shop", "web", Driver::Secret)?;
//! let request = UpgradeRequest::new(release, "./charts/web").set("replicas=3");
//! let plan = chartup::plan_upgrade(&cluster, &request).await?;
//! for finding in plan.findings() {
//!     println!("{}: {}", finding.code, finding.message);
//! }
//! let outcome = chartup::execute(&cluster, &plan, &RunOptions::new("backups")).await;
//! assert_eq!(outcome.verdict, Verdict::Done);
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod base;
mod cli;
mod cluster;
mod crd;
mod gitops;
mod graph;
mod helm;
mod object;
mod ops;
mod plan;
mod report;
mod runner;
mod stack;
mod steps;
mod store;

pub use base::error::{Error, Result};
#[doc(hidden)]
pub use cli::main;
pub use cluster::{Cluster, ConnectOptions};
pub use crd::policy::CrdPolicy;
pub use helm::{Driver, Release};
pub use ops::release::{ChangeOptions, UpgradeRequest};
pub use ops::{execute, plan_rollback, plan_upgrade, recheck};
pub use plan::{Code, Finding, Plan, Severity};
pub use runner::{Event, Outcome, RunOptions, Verdict};
