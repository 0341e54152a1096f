//! What leaves the chart while something that stays needs it is not pruned.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::Survey;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::graph::{self, Graph, can_be_needed};
use crate::object::workload::keeps_old_pods;
use crate::object::{Fields, ObjectId};
use crate::ops::release::ReleaseState;
use crate::plan::{Code, Finding, Severity};

impl Survey {
    pub(super) async fn keep_needed(&mut self, view: &View, state: &ReleaseState) -> Result<()> {
        let is_hook = |id: &ObjectId| self.hooks.iter().any(|hook| hook.target.id() == *id);
        let mut leaving: BTreeSet<_> =
            self.pruned.iter().map(|it| it.target.id()).filter(|id| can_be_needed(id) && !is_hook(id)).collect();
        if leaving.is_empty() {
            return Ok(());
        }
        let mut neighbours = graph::dependents(view, &state.discovery, &leaving).await?;
        if !neighbours.unlisted.is_empty() {
            let why = format!("no right to list {}", some_of(&neighbours.unlisted, 4));
            let finding = Finding::not_checked(format!("whether others need {}", some_of(&leaving, 3)), &why);
            let misses_pods =
                neighbours.unlisted.contains("deployments.apps") || neighbours.unlisted.contains("statefulsets.apps");
            self.findings
                .push(finding.at(if misses_pods { Severity::Warning } else { Severity::Note }).about(&leaving));
            if misses_pods && state.controller.is_none() {
                for id in Vec::from_iter(leaving.extract_if(.., |id| id.kind != "Service")) {
                    let message = format!("{id} leaves the release and stays, since pods may need it");
                    let finding = Finding::new(Code::ObjectKept, message, "delete it by hand if it is not needed");
                    self.findings.push(finding.at(Severity::Note).about([&id]));
                    self.leave(&id);
                }
            }
        }
        let pruned: HashSet<_> = self.pruned.iter().map(|it| it.live.uid()).collect();
        neighbours.found.retain(|live| !pruned.contains(live.uid()) && !self.speaks_for(live, &leaving));
        loop {
            let planned = self.items.iter().map(|item| &item.planned).chain(self.hooks.iter().map(|hook| &hook.object));
            let staying = planned.chain(&neighbours.found).filter(|it| !state.spares(&ObjectId::of(it)));
            let mut users = Graph::from_iter(staying).users_of(|id| leaving.contains(id));
            let old_pods =
                self.items.iter().filter(|item| keeps_old_pods(&item.planned)).filter_map(|item| item.live.as_ref());
            for (id, more) in Graph::from_iter(old_pods).users_of(|id| leaving.contains(id)) {
                users.entry(id).or_default().extend(more);
            }
            if users.is_empty() {
                return Ok(());
            }
            for (id, users) in users {
                leaving.remove(&id);
                if let Some(controller) = &state.controller {
                    let finding =
                        Finding::still_in_use(&id, &users, &format!("would be pruned by {}", controller.name()));
                    let finding = finding.with_hint("to keep it, annotate it with helm.sh/resource-policy=keep");
                    self.findings.push(finding.at(Severity::Blocker).or_waive("lets it go", state.release().home()));
                    continue;
                }
                // It would have no pods behind it.
                if state.is_moving() && id.kind == "Service" {
                    let hint = "point those at its new place, or take them along with --include";
                    self.findings.push(Finding::still_in_use(&id, &users, "goes with the move").with_hint(hint));
                    continue;
                }
                self.findings.push(Finding::still_in_use(&id, &users, "leaves the release and stays"));
                // An account that stays needs its pull secrets in turn.
                neighbours.found.extend(self.leave(&id));
            }
        }
    }

    /// Takes an object off those that are pruned, and gives it.
    fn leave(&mut self, id: &ObjectId) -> Option<Value> {
        let kept = self.pruned.remove(self.pruned.iter().position(|pruned| pruned.target.id() == *id)?).live;
        self.left.push(kept.clone());
        Some(kept)
    }

    /// Whether the plan tells what a live object will need: it is the release's, or an operator makes it from one that is.
    fn speaks_for(&self, live: &Value, leaving: &BTreeSet<ObjectId>) -> bool {
        let id = ObjectId::of(live);
        let drops_name = |owner: &Value, planned: &Value| {
            let names = |object: &Value, name: &str| object["spec"].to_string().contains(&format!("\"{name}\""));
            Graph::from_iter([live])
                .users_of(|id| leaving.contains(id))
                .keys()
                .all(|id| names(owner, &id.name) && !names(planned, &id.name))
        };
        let is_owner = |object: &Value| live.owners().iter().any(|owner| owner["uid"] == object.uid());
        self.pruned.iter().any(|pruned| pruned.target.id() == id || is_owner(&pruned.live))
            || self.hooks.iter().any(|hook| hook.target.id() == id)
            || self.items.iter().any(|item| {
                item.id() == id
                    || item.live.as_ref().is_some_and(|owner| is_owner(owner) && drops_name(owner, &item.planned))
            })
    }
}
