//! The control plane and the pools, with their versions.

use serde_json::Value;

use super::fleet::component::{API_SERVER, Component};
use super::fleet::ledger::{Attempt, Ledger};
use super::fleet::topology::{is_cordoned, is_left_over};
use super::fleet::{Fleet, Part};
use crate::cluster::{ApiResult, View};
use crate::object::{Fields, KubeVersion, ObjectId};
use crate::plan::node::{NodeRole, Pool};
use crate::plan::{Finding, Severity};

pub struct Layout {
    /// As the API server spells it.
    pub server: String,
    /// The older minor version that it behaves as.
    pub emulated: Option<u32>,
    pub components: Vec<Component>,
    /// The control plane first, then by pool and name.
    pub members: Vec<Member>,
    /// Of an upgrade that has not finished.
    pub ledger: Option<Ledger>,
}

pub struct Member {
    pub id: ObjectId,
    pub pool: Pool,
    /// As the kubelet spells it.
    pub version: String,
    pub kubelet: Option<KubeVersion>,
    pub is_ready: bool,
    pub is_cordoned: bool,
    /// An upgrade that failed has left it cordoned.
    pub is_left_over: bool,
    /// Its command has not succeeded, whatever its version says.
    pub is_unconfirmed: bool,
}

impl Member {
    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub fn has_reached(&self, version: &KubeVersion) -> bool {
        self.kubelet.as_ref().is_some_and(|kubelet| kubelet.against(version).is_ge())
    }

    /// At the version but not ready, and not set aside by somebody's cordon.
    pub fn is_lost(&self, version: &KubeVersion) -> bool {
        self.has_reached(version) && !self.is_ready && (self.is_left_over || !self.is_cordoned)
    }

    pub fn is_done(&self, version: &KubeVersion) -> bool {
        self.has_reached(version) && !self.is_lost(version) && !self.is_unconfirmed
    }

    pub fn is_unfinished(&self) -> bool {
        self.is_left_over || self.is_unconfirmed
    }

    pub fn is_control_plane(&self) -> bool {
        self.pool.role == NodeRole::ControlPlane
    }
}

impl Layout {
    pub fn new(server: String, nodes: &[Value], pool_label: Option<&str>) -> Self {
        let member = |node: &Value| Member {
            id: ObjectId::of(node),
            pool: Pool::of(node, pool_label),
            version: node.text("/status/nodeInfo/kubeletVersion").into(),
            kubelet: KubeVersion::of_kubelet(node),
            is_ready: node.holds("Ready"),
            is_cordoned: is_cordoned(node),
            is_left_over: is_left_over(node),
            is_unconfirmed: false,
        };
        let mut members: Vec<_> = nodes.iter().map(member).collect();
        members.sort_by(|a, b| (&a.pool, &a.id).cmp(&(&b.pool, &b.id)));
        Self { server, emulated: None, components: Vec::new(), members, ledger: None }
    }

    pub async fn read(view: &View, pool_label: Option<&str>) -> ApiResult<Self> {
        let ((server, emulated), fleet, ledger) =
            futures::try_join!(view.server_emulation(), Fleet::read(view, &[Part::Nodes]), Ledger::read(view))?;
        Ok(Self { emulated, ..Self::new(server, &fleet.with(&[Part::Nodes])?.nodes, pool_label) }.with_ledger(ledger))
    }

    pub fn with_ledger(mut self, ledger: Option<Ledger>) -> Self {
        for member in &mut self.members {
            let attempt = ledger.as_ref().and_then(|ledger| ledger.attempts.get(member.name()));
            member.is_unconfirmed = attempt.is_some_and(|it| it.is_owed && (member.is_cordoned || !it.cordoned));
        }
        Self { ledger, ..self }
    }

    /// The nodes that have left after their command began, with no replacement confirmed.
    pub fn gone(&self) -> impl Iterator<Item = (&String, &Attempt)> {
        let attempts = self.ledger.iter().flat_map(|ledger| &ledger.attempts);
        attempts.filter(|(node, _)| self.members.iter().all(|member| member.name() != *node))
    }

    /// The one that it behaves as.
    pub fn server_version(&self) -> Option<KubeVersion> {
        self.emulated.map_or_else(|| self.server.parse(), |minor| format!("1.{minor}").parse()).ok()
    }

    /// As in `v1.34.3, emulating 1.33`.
    pub fn describe_server(&self) -> String {
        self.emulated.map_or_else(|| self.server.clone(), |minor| format!("{}, emulating 1.{minor}", self.server))
    }

    /// The oldest and the newest minor version of the API servers. Only one answers; their pods tell of the others.
    pub fn server_minors(&self) -> Option<(u32, u32)> {
        let answering = self.server_version()?.minor;
        let others = self.components.iter().filter(|it| it.name == API_SERVER).filter_map(|it| it.minor);
        Some(others.fold((answering, answering), |(oldest, newest), minor| (oldest.min(minor), newest.max(minor))))
    }

    pub fn has_server_reached(&self, version: &KubeVersion) -> bool {
        self.server.parse::<KubeVersion>().is_ok_and(|binary| binary.against(version).is_ge())
            && self.server_minors().is_some_and(|(oldest, _)| oldest >= version.minor)
    }

    /// Whether the control plane is a provider's, and so has no nodes here.
    pub fn is_managed(&self) -> bool {
        !self.members.iter().any(Member::is_control_plane)
    }

    pub fn pools(&self) -> impl Iterator<Item = &[Member]> {
        self.members.chunk_by(|a, b| a.pool == b.pool)
    }

    /// The minor versions that lie between the oldest part of the cluster and the target.
    pub fn minors_before(&self, target: &KubeVersion) -> std::ops::Range<u32> {
        let kubelets = self.members.iter().filter_map(|member| member.kubelet.as_ref());
        let oldest = kubelets.map(|kubelet| kubelet.minor).chain(self.server_minors().map(|it| it.0)).min();
        oldest.unwrap_or(target.minor) + 1..target.minor
    }
}

/// A label that no node has is likely a typing mistake, and would make one pool of all.
pub fn unused_label(nodes: &[Value], label: Option<&str>) -> Option<Finding> {
    let label = label.filter(|label| !nodes.is_empty() && nodes.iter().all(|node| node.label(label).is_empty()))?;
    Some(Finding::not_checked("the pools", format!("no node has the label {label}")).at(Severity::Warning))
}
