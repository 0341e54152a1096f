//! What an unfinished upgrade leaves for the next run. It is kept in the cluster, since that run may be on another machine.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::keys::keys;
use crate::cluster::{ApiResult, View};
use crate::object::{Fields, ObjectId};
use crate::plan::node::{Pool, ledger_target};

/// The other keys are names of nodes, which have no underscore.
pub const BASELINE: &str = "_failing";
pub const FORGET: &str = "kubectl -n kube-system delete configmap chartup-cluster-upgrade";

#[derive(Default)]
pub struct Ledger {
    /// What was failing before the first run.
    pub tolerated: Vec<(ObjectId, i64)>,
    /// By node, until that is back at the version.
    pub attempts: BTreeMap<String, Attempt>,
}

/// A node's command that has begun.
#[derive(Clone)]
pub struct Attempt {
    pub pool: Pool,
    pub pool_size: usize,
    /// The run has cordoned the node, so whoever uncordons it declares it done.
    pub cordoned: bool,
    /// The command has not succeeded, and the kubelet's version may not tell so.
    pub is_owed: bool,
}

keys!(struct Attempt { pool: "pool", pool_size: "pool_size", cordoned: "cordoned", is_owed: "is_owed" });

impl Ledger {
    pub async fn read(view: &View) -> ApiResult<Option<Self>> {
        Ok(view.get(&ledger_target()).await?.as_ref().map(Self::of))
    }

    pub fn of(map: &Value) -> Self {
        let attempt = |(node, text): (&String, &Value)| Some((node.clone(), serde_json::from_str(text.text("")).ok()?));
        Self {
            tolerated: serde_json::from_str(map["data"][BASELINE].text("")).unwrap_or_default(),
            attempts: map.entries("/data").filter_map(attempt).collect(),
        }
    }
}
