//! Which CRDs are the release's, and which of those in `crds/` are applied.

use crate::graph;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Survey;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::crd::diff::diff;
use crate::crd::policy::{self, CrdPolicy};
use crate::crd::{Crd, names_in_groups};
use crate::helm::Record;
use crate::helm::manifest::{crd_names, root_crd_names};
use crate::object::{Fields, ObjectId};
use crate::ops::release::{ChangeOptions, Goal, ReleaseState};
use crate::plan::{Code, CrdChoice, Finding, Operation};

/// The CRDs that the present revisions have had in `crds/`.
pub(super) fn in_old_folder(state: &ReleaseState, goal: &Goal) -> BTreeSet<String> {
    state.present.iter().flat_map(crd_names).chain(goal.recall.added_crds.clone()).collect()
}

fn is_crd(object: &&Value) -> bool {
    ObjectId::of(object).is_crd()
}

pub(super) fn policy(goal: &Goal, rendered: &[Value], options: &ChangeOptions) -> CrdChoice {
    let [in_folder, in_templates] =
        [&goal.folder_crds[..], rendered].map(|objects| objects.iter().filter(is_crd).count());
    let (policy, reason) = match options.crd_policy {
        CrdPolicy::Auto => policy::choose(goal.record.chart_name(), in_folder, in_templates),
        chosen => (chosen, "as asked".into()),
    };
    CrdChoice { policy, reason }
}

impl Survey {
    /// Reads the release's CRDs, counts the kinds that the run brings as served, and gives what is applied of `crds/`.
    pub(super) async fn read_crds<'a>(
        &mut self,
        view: &View,
        state: &ReleaseState,
        goal: &'a Goal,
        options: &ChangeOptions,
        rendered: impl Iterator<Item = &'a Value>,
    ) -> Result<Vec<Value>> {
        let templated: Vec<_> = rendered.filter(is_crd).collect();
        let mut old = in_old_folder(state, goal);
        old.extend(
            self.earlier
                .iter()
                .flatten()
                .filter(|placed| placed.target.id().is_crd())
                .map(|placed| placed.target.name.clone()),
        );
        let mut new = crd_names(&goal.record);
        new.extend(goal.folder_crds.iter().filter(is_crd).chain(templated.clone()).map(|crd| crd.name().to_owned()));

        if !goal.record.knows_its_crds() {
            // Helm's record does not tell what its subcharts had in crds/, so that is taken to be what they have now.
            let of_root: BTreeSet<_> = state.present.iter().flat_map(root_crd_names).collect();
            let noted = state.present.iter().flat_map(Record::crd_names).map(str::to_owned);
            new.extend(noted.filter(|name| !of_root.contains(name) && !goal.recall.added_crds.contains(name)));
        }

        let known = goal.charts.iter().filter_map(|chart| policy::known(chart)).flat_map(|known| known.groups);
        let groups: Vec<_> = options.crd_groups.iter().cloned().chain(known.map(|group| (*group).to_owned())).collect();
        let mut names: BTreeSet<_> = names_in_groups(view, Some(&groups)).await?.into_iter().collect();
        names.extend(old.iter().chain(&new).cloned());
        let empty = options.crd_groups.iter().filter(|group| !names.iter().any(|name| name.ends_with(*group)));
        self.findings.extend(
            empty.map(|group| {
                Finding::not_checked(format!("--crd-group {group}"), "the cluster has no CRD in that group")
            }),
        );
        self.read(view, &state.discovery, names.iter().map(|name| Target::crd(name)).collect()).await?;
        self.crds = names.into_iter().filter(|name| self.live.contains_key(&ObjectId::crd(name))).collect();
        self.dropped_crds = old.into_iter().filter(|name| !new.contains(name) && self.crds.contains(name)).collect();

        self.findings.extend(self.skipped(goal));
        let mut folder = goal.folder_crds.clone();
        folder.retain(|object| self.takes_from_folder(object, state, goal, options));
        folder.iter().filter(is_crd).chain(templated).for_each(|crd| Crd(crd).announce(&mut self.discovery));
        Ok(folder)
    }

    pub(super) async fn find_shared_crds(&mut self, view: &View, state: &ReleaseState, goal: &Goal) {
        let crds: Vec<_> =
            self.dropped_crds.iter().filter_map(|name| self.live.get(&ObjectId::crd(name))).map(Crd).collect();
        if goal.operation == Operation::Rollback && !crds.is_empty() {
            let others = graph::interests(view, state.release().driver, &crds, &state.own_releases()).await;
            for crd in crds.iter().filter(|crd| others.unknown_since(crd.0).is_some()) {
                self.shared_crds.insert(crd.name().into(), "other releases, which cannot be read, may need it".into());
            }
            self.shared_crds
                .extend(others.found.into_iter().map(|it| (it.crd, format!("release {} needs it", it.release))));
        }
    }

    /// Under these policies nobody is said to update `crds/`, which is easily left standing when a chart gains one.
    fn skipped(&self, goal: &Goal) -> Option<Finding> {
        let is_stale =
            |crd: &&Value| self.live.get(&ObjectId::of(crd)).is_none_or(|live| !diff(Crd(live), Crd(crd)).is_empty());
        let is_idle = matches!(self.policy.policy, CrdPolicy::None | CrdPolicy::Chart);
        let ids: Vec<_> =
            goal.folder_crds.iter().filter(|_| is_idle).filter(is_crd).filter(is_stale).map(ObjectId::of).collect();
        let names = some_of(ids.iter().map(|id| &id.name), 3);
        let message =
            format!("under policy {}, CRDs of the chart's crds/ stay absent or stale: {names}", self.policy.policy);
        (!ids.is_empty())
            .then(|| Finding::new(Code::CrdSkipped, message, "policy `apply` would update them").about(ids))
    }

    /// Whether an object of `crds/` is applied.
    fn takes_from_folder(
        &mut self,
        object: &Value,
        state: &ReleaseState,
        goal: &Goal,
        options: &ChangeOptions,
    ) -> bool {
        let (id, policy) = (ObjectId::of(object), self.policy.policy);
        let Some(live) = self.live.get(&id) else { return matches!(policy, CrdPolicy::Apply | CrdPolicy::Create) };
        if policy != CrdPolicy::Apply || options.crd_policy == CrdPolicy::Apply || goal.operation == Operation::Rollback
        {
            return policy == CrdPolicy::Apply;
        }
        let is_downgrade = goal.findings.iter().any(|finding| finding.code == Code::VersionDowngrade);
        let [ours, theirs] = [object, live].map(|crd| crd.annotation("gateway.networking.k8s.io/channel"));
        let why = match (state.rival(live), policy::is_older(object, live)) {
            (Some(rival), _) => format!("it belongs to release {rival}"),
            (None, _) if !ours.is_empty() && !theirs.is_empty() && ours != theirs => {
                format!("the cluster's is of the {theirs} channel, and the chart's of the {ours}")
            }
            (None, Some((ours, theirs))) if !is_downgrade => {
                format!("the cluster's is newer ({theirs}) than the chart's ({ours})")
            }
            _ => return true,
        };
        if live["spec"]["versions"] != object["spec"]["versions"] {
            let message = format!("CRD {} is left as it is: {why}", id.name);
            self.findings
                .push(Finding::new(Code::CrdShared, message, "--crd-policy apply would replace it").about([id]));
        }
        false
    }
}
