//! How a run over nodes stops. It cannot be undone, only tidied.

use std::time::Duration;

use crate::cluster::{Listing, Resource};
use crate::fleet::ledger::Ledger;
use crate::fleet::topology::{describe, is_left_over};
use crate::object::Fields;
use crate::plan::node::NodeStep;
use crate::plan::{Plan, Step};

use crate::run::context::Run;
use crate::run::journal::{Ending, Entry};

use crate::Error;
use crate::run::steps::node::Seat;
use crate::run::{Event, Outcome, Verdict};

/// How far the run has got with a node, on the way to the last version that it began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reached {
    Command,
    Drain,
    Version,
    Nothing,
}

struct Course<'a> {
    node: &'a str,
    reached: Reached,
    /// The step that lifts a cordon which the run may have set.
    uncordon: Option<NodeStep>,
}

impl Run {
    /// Lifts the run's cordons, except from a node that its command may have left half upgraded.
    pub(super) async fn halt(&self, plan: &Plan, error: Error) -> Outcome {
        let _ = self.journal.commit(Entry::Undoing { reason: error.to_string() }).await;
        if self.is_overtaken(plan).await {
            self.emit(Event::Warning("a later run has finished this upgrade".into()));
            self.end(Ending::Overtaken);
            return Outcome::error(error);
        }
        let was_rolling = (self.journal.progress().begun(plan))
            .any(|(step, result)| matches!(node_step(step), Some(NodeStep::Roll { .. })) && result.is_none());
        let mut is_tidy = self.tidy(was_rolling.then(|| NodeStep::CallOffRolls.into())).await;
        let courses = self.courses(plan);
        let is_doubtful = |course: &Course| match course.reached {
            Reached::Drain if upgrades(plan) => {
                let seat = Seat::of(self, course.node);
                seat.node == seat.planned && seat.before(self).is_some_and(is_left_over)
            }
            reached => reached == Reached::Command,
        };
        let uncordons: Vec<Step> =
            courses.iter().filter(|it| !is_doubtful(it)).filter_map(|it| Some(it.uncordon.clone()?.into())).collect();
        let has_cordoned = !uncordons.is_empty();
        if has_cordoned {
            self.emit(Event::Started { title: "Uncordon".into(), steps: 1 });
            is_tidy &= self.tidy(uncordons).await;
            self.emit(Event::Ended { ok: is_tidy, detail: String::new() });
        }
        let has_upgraded = courses.iter().any(is_doubtful)
            || self.journal.progress().begun(plan).any(|(step, _)| {
                matches!(node_step(step), Some(NodeStep::AwaitNodes { .. } | NodeStep::AwaitHealth { .. }))
            });
        let mut remains = self.states(plan, courses).await;
        if has_upgraded {
            remains.insert(0, "an upgraded node is not rolled back; a second run skips the nodes that are done".into());
        }
        if is_tidy {
            self.end(if has_upgraded { Ending::Failed } else { Ending::Undone });
        }
        let verdict = match () {
            () if has_upgraded || !is_tidy => Verdict::Incomplete,
            () if has_cordoned => Verdict::RolledBack,
            () => Verdict::Error,
        };
        let next = (!is_tidy).then(|| "chartup recover".into());
        Outcome { error: Some(error), remains, next, ..Outcome::new(verdict) }
    }

    /// Whether the ledger that this run opened has been closed, with every node at the version.
    async fn is_overtaken(&self, plan: &Plan) -> bool {
        let has_opened = (self.journal.progress().begun(plan))
            .any(|(step, result)| matches!(node_step(step), Some(NodeStep::OpenLedger { .. })) && result.is_some());
        let stops = plan.steps().filter_map(|step| match node_step(step)? {
            NodeStep::VerifyVersion { version } => Some(version),
            _ => None,
        });
        let Some(version) = stops.last().filter(|_| has_opened) else { return false };
        let listing = Listing::of(&Resource::nodes());
        let read = async { futures::try_join!(Ledger::read(&self.cluster), self.cluster.list(&listing)) };
        let Ok(Ok((None, nodes))) = tokio::time::timeout(Duration::from_secs(10), read).await else { return false };
        nodes.iter().all(|node| version.is_reached_by(node) && !is_left_over(node))
    }

    fn courses<'a>(&self, plan: &'a Plan) -> Vec<Course<'a>> {
        let mut courses = Vec::<Course>::new();
        for step in plan.steps().filter_map(node_step) {
            if let NodeStep::Cordon { node, .. } | NodeStep::Command { node, .. } | NodeStep::Uncordon { node, .. } =
                step
                && courses.iter().all(|course| course.node != node)
            {
                courses.push(Course { node, reached: Reached::Nothing, uncordon: None });
            }
        }
        for (step, result) in self.journal.progress().begun(plan) {
            let Some(step) = node_step(step) else { continue };
            for course in &mut courses {
                match step {
                    NodeStep::Cordon { node, field_manager, .. } if node == course.node => {
                        course.reached = Reached::Drain;
                        course.uncordon =
                            Some(NodeStep::Uncordon { node: node.clone(), field_manager: field_manager.clone() });
                    }
                    NodeStep::Command { node, .. } if node == course.node => course.reached = Reached::Command,
                    NodeStep::AwaitNodes { nodes, .. } if nodes.iter().any(|node| node == course.node) => {
                        course.reached = if result.is_some() { Reached::Version } else { Reached::Command };
                    }
                    NodeStep::Uncordon { node, .. } if node == course.node => {
                        course.uncordon = result.is_none().then(|| step.clone());
                    }
                    _ => {}
                }
            }
        }
        courses
    }

    /// A line for each node, those in need of care first.
    async fn states(&self, plan: &Plan, mut courses: Vec<Course<'_>>) -> Vec<String> {
        let listing = Listing::of(&Resource::nodes());
        let nodes = tokio::time::timeout(Duration::from_secs(10), self.cluster.list(&listing)).await;
        let nodes = nodes.ok().and_then(Result::ok);
        courses.sort_by_key(|course| course.reached);
        let line = |course: &Course| {
            let seat = Seat::of(self, course.node);
            let now = match nodes.as_ref().map(|nodes| nodes.iter().find(|node| node.name() == seat.node)) {
                Some(Some(node)) => describe(node),
                Some(None) => "gone from the cluster".into(),
                None => "cannot be read now".into(),
            };
            let story = match course.reached {
                Reached::Command => "its upgrade was begun, and is not confirmed",
                Reached::Drain if !upgrades(plan) => "not drained in full",
                Reached::Drain => "stopped before its command",
                Reached::Version => "upgraded",
                Reached::Nothing => "not begun by this run",
            };
            let replaces =
                if seat.node == seat.planned { String::new() } else { format!(" (replaces {})", seat.planned) };
            format!("{}{replaces}: {story}; {now}", seat.node)
        };
        courses.iter().map(line).collect()
    }
}

/// Otherwise it only drains.
fn upgrades(plan: &Plan) -> bool {
    plan.steps().filter_map(node_step).any(|step| matches!(step, NodeStep::AwaitNodes { .. }))
}

fn node_step(step: &Step) -> Option<&NodeStep> {
    if let Step::Node(step) = step { Some(step) } else { None }
}
