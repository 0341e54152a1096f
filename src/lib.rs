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

mod adopt;
mod backup;
mod cli;
mod cluster;
mod crd;
mod document;
mod error;
mod files;
mod fleet;
mod migrate;
mod nodes;
mod object;
mod plan;
mod release;
mod restore;
mod rules;
mod run;
mod stack;
mod text;
mod upgrade;

#[doc(hidden)]
pub use cli::main;
pub use cluster::{Cluster, ConnectOptions};
pub use crd::policy::CrdPolicy;
pub use error::{Error, Result};
pub use plan::{Code, Finding, Plan, Severity};
pub use release::{Driver, Release};
pub use run::{Event, Outcome, RunOptions, Verdict, execute};
pub use upgrade::{ChangeOptions, UpgradeRequest, plan_rollback, plan_upgrade, recheck};
