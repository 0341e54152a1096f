//! One verdict on whether a cluster is ready for a version. Reads only.

use super::fleet::ledger::Ledger;
use super::fleet::{Fleet, Part};
use super::obstacles::{self, Purpose};
use super::{Destination, Layout, Member, downtime, layout, releases, room, skew, unhealthy};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::object::KubeVersion;
use crate::plan::node::DrainPolicy;
use crate::plan::{Code, Finding, Severity};

pub struct Check {
    pub target: KubeVersion,
    pub layout: Layout,
    /// Without the right to list them, the layout has none.
    pub has_read_nodes: bool,
    pub releases: usize,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// Whether each check that could not run has been waived.
    pub accepts_unchecked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckVerdict {
    Ready,
    /// No blocker was found, but a check could not run.
    NotChecked,
    Blocked,
}

impl Check {
    pub fn verdict(&self) -> CheckVerdict {
        match () {
            () if self.findings.iter().any(Finding::blocks) => CheckVerdict::Blocked,
            () if self.findings.iter().any(|finding| finding.code == Code::NotChecked) => CheckVerdict::NotChecked,
            () => CheckVerdict::Ready,
        }
    }

    /// The versions still to go through, the target last.
    pub fn path(&self) -> Vec<String> {
        let Self { layout, target, .. } = self;
        let is_there = layout.members.iter().all(|member| member.is_done(target)) && layout.has_server_reached(target);
        let stops = layout.minors_before(target).map(|minor| format!("1.{minor}"));
        stops.chain((!is_there).then(|| target.to_string())).collect()
    }
}

/// `policy` is how the nodes would be drained.
pub async fn check(view: &View, destination: &Destination, policy: &DrainPolicy) -> Result<Check> {
    let (fleet, layout, releases, mut findings) = observe(view, destination).await?;
    let (target, has_read_nodes) = (&destination.version, fleet.has(Part::Nodes));
    let is_sure = |finding: &Finding| has_read_nodes || finding.code != Code::VersionDowngrade;
    findings.extend(skew::for_check(&layout, target, &destination.via).into_iter().filter(is_sure));
    findings.extend(unhealthy::lost_nodes(&layout, destination, |_| false));
    findings.extend(unhealthy::shortfalls(&fleet, &layout, destination, Severity::Blocker));
    findings.extend(unhealthy::unfinished(&layout).into_iter().chain(set_aside(&layout, destination)));

    let is_due =
        |member: &&Member| !member.is_control_plane() && (!member.has_reached(target) || member.is_unconfirmed);
    let (due, spared): (Vec<_>, Vec<_>) = layout.members.iter().partition(is_due);
    let [due, spared] = [due, spared].map(|members| members.into_iter().map(Member::name).collect::<Vec<_>>());
    let survey = |nodes: &[&str]| obstacles::survey(&fleet, &fleet.pods_leaving(nodes), policy, Purpose::Check);
    let obstacles = survey(&due);
    findings.extend(obstacles.findings.iter().cloned());
    // A managed upgrade adds a node before it drains one, and an upgrade in place gives the node back.
    let alone: Vec<_> = due.iter().map(|node| vec![*node]).collect();
    let soften = |finding: Finding| Finding { severity: finding.severity.max(Severity::Warning), ..finding };
    // But a roll does not end until its new pods run.
    let rolled: Vec<_> = obstacles.rolled.keys().map(ToString::to_string).collect();
    let reopened: Vec<_> = layout.members.iter().filter(|it| it.is_left_over).map(Member::name).collect();
    for finding in room::check(&fleet, &alone, &reopened, &obstacles) {
        let is_rolled = finding.objects.last().is_some_and(|owner| rolled.contains(owner));
        findings.push(if is_rolled { finding } else { soften(finding) });
    }
    findings.extend(downtime::check(&fleet, &alone, &obstacles, policy));
    // A Job is likely to have ended by the time of a later drain.
    for mut finding in survey(&spared).findings.into_iter().filter(|it| it.code != Code::JobRunning) {
        finding.message.insert_str(0, "on nodes that need no drain now, ");
        findings.push(soften(finding));
    }

    policy.waivers.mark(&mut findings);
    findings.sort_by_key(|finding| finding.severity);
    let unchecked = findings.iter().filter(|finding| finding.code == Code::NotChecked);
    let mut unchecked: Vec<_> = unchecked.map(|finding| finding.clone().at(Severity::Blocker)).collect();
    policy.waivers.mark(&mut unchecked);
    let accepts_unchecked = !unchecked.iter().any(Finding::blocks);
    Ok(Check { target: target.clone(), layout, has_read_nodes, releases, findings, accepts_unchecked })
}

/// Also gives the number of releases, and the findings that do not depend on how the nodes are upgraded.
pub(super) async fn observe(view: &View, destination: &Destination) -> Result<(Fleet, Layout, usize, Vec<Finding>)> {
    let ((server, emulated), fleet) = futures::try_join!(view.server_emulation(), Fleet::read(view, &Part::ALL))?;
    let (releases, mut findings) = releases::check(view, destination).await?;
    let pool_label = destination.pool_label.as_deref();
    findings.extend(destination.findings.iter().cloned());
    findings.extend(super::unread(&fleet).chain(layout::unused_label(&fleet.nodes, pool_label)));
    let ledger = match Ledger::read(view).await {
        Err(error) if error.is_denied() => {
            if fleet.has(Part::Nodes) {
                findings.push(Finding::not_checked("what an earlier upgrade has left", error));
            }
            None
        }
        ledger => ledger?.filter(|_| fleet.has(Part::Nodes)),
    };
    let layout = Layout { emulated, components: fleet.components(), ..Layout::new(server, &fleet.nodes, pool_label) };
    let layout = layout.with_ledger(ledger);
    Ok((fleet, layout, releases, findings))
}

/// Nodes that are down, but that the gate passes over since they are cordoned.
fn set_aside(layout: &Layout, destination: &Destination) -> Option<Finding> {
    let down: Vec<_> = layout
        .members
        .iter()
        .filter(|it| !it.is_ready && it.is_cordoned && !it.is_lost(&destination.version))
        .collect();
    let severity = destination.health_gate.severity().filter(|_| !down.is_empty())?;
    let message = format!("nodes are not ready: {}", some_of(down.iter().map(|member| member.name()), 5));
    let hint = "their pods cannot stop, so a drain would not end; fix or delete them";
    Some(Finding::new(Code::Unhealthy, message, hint).at(severity).about(down.iter().map(|member| &member.id)))
}
