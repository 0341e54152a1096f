//! What a plan relies on, and whether that still holds.

use std::collections::HashMap;

use serde_json::Value;

use super::{Code, Finding, Plan, PlannedRelease, Step};
use crate::cluster::{Identity, Target};
use crate::helm::{History, owner};
use crate::object::{Fields, ObjectId};

const PLAN_AGAIN: &str = "plan again; nothing has been changed";

/// A fact about an object that the plan relies on.
#[derive(Debug, Clone)]
pub enum Expectation {
    Absent {
        target: Target,
    },
    /// The same object with the same spec.
    Unchanged {
        target: Target,
        uid: String,
        generation: i64,
    },
    /// Gone, or belonging to the same release as before, or like before to none.
    OwnedBy {
        target: Target,
        owner: Option<String>,
    },
    /// Applying it overwrites nothing but these, which are from [`Apply::overwrites`].
    Overwrites {
        target: Target,
        fields: Vec<String>,
    },
}

impl Expectation {
    pub fn unchanged(target: Target, live: &serde_json::Value) -> Self {
        Self::Unchanged { target, uid: live.uid().into(), generation: live.int("/metadata/generation") }
    }

    pub fn target(&self) -> &Target {
        let (Self::Absent { target }
        | Self::Unchanged { target, .. }
        | Self::OwnedBy { target, .. }
        | Self::Overwrites { target, .. }) = self;
        target
    }
}

impl Plan {
    pub(crate) fn expect_unchanged(&mut self, target: &Target, live: &serde_json::Value) {
        self.expectations.push(Expectation::unchanged(target.clone(), live));
    }

    /// The expectations that these live objects break.
    pub(crate) fn outdated(&self, state: &HashMap<ObjectId, Value>) -> Vec<Finding> {
        let applies: HashMap<_, _> = self.steps().filter_map(Step::manifest).map(|it| (it.target.id(), it)).collect();
        let broken = |expectation: &Expectation| {
            let live = state.get(&expectation.target().id());
            let what = match (expectation, live) {
                (Expectation::Absent { .. }, Some(_)) => "has been created",
                (Expectation::Unchanged { .. }, None) => "has been deleted",
                (Expectation::Unchanged { uid, generation, .. }, Some(live))
                    if live.uid() != uid
                        || live.int("/metadata/generation") != *generation
                        || live.is_terminating() =>
                {
                    "has changed"
                }
                (Expectation::OwnedBy { owner: expected, .. }, Some(live)) if owner(live) != *expected => {
                    "has changed hands"
                }
                (Expectation::Overwrites { target, fields }, Some(live))
                    if applies.get(&target.id())?.overwrites(live).iter().any(|field| !fields.contains(field)) =>
                {
                    "has been edited, in a field that would be overwritten,"
                }
                _ => return None,
            };
            let target = expectation.target();
            Some(
                Finding::new(Code::PlanOutdated, format!("{target} {what} since the plan was made"), PLAN_AGAIN)
                    .about([target]),
            )
        };
        self.expectations.iter().filter_map(broken).collect()
    }

    pub(crate) fn elsewhere(&self, identity: &Identity) -> Option<Finding> {
        let message = format!("the plan was made for another cluster, at {}", self.cluster.server);
        (!identity.is_same(&self.cluster))
            .then(|| Finding::new(Code::PlanOutdated, message, "choose that one with --kube-context"))
    }
}

impl PlannedRelease {
    /// Why the plan is out of date, if the release has another newest revision than it had.
    pub fn overtaken(&self, history: &History) -> Option<Finding> {
        let release = &self.release;
        (history.newest() != self.newest.as_ref()).then(|| match history.newest() {
            Some(newest) if newest.status.is_pending() => Finding::new(
                Code::ReleaseLocked,
                format!("another run has taken release {release}: its revision {} is {}", newest.number, newest.status),
                "wait for it to end, then plan again",
            ),
            Some(newest) => Finding::new(
                Code::PlanOutdated,
                format!(
                    "release {release} has changed since the plan was made: its revision {} is {}",
                    newest.number, newest.status
                ),
                PLAN_AGAIN,
            ),
            None => Finding::new(
                Code::PlanOutdated,
                format!("release {release} has been uninstalled since the plan was made"),
                PLAN_AGAIN,
            ),
        })
    }
}
