//! A cluster's verdict, and the strategy of its upgrade.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::findings::findings;
use super::plan::{cluster, plan_json};
use super::text::{BOLD, GREEN, RED, Text, YELLOW};
use super::{Exit, Report};
use crate::base::text::{count, some_of};
use crate::object::{Fields, KubeVersion};
use crate::ops::nodes::{Check, CheckVerdict, Layout, Member, NodeUpgrade};
use crate::plan::{Code, Finding, Severity};

pub fn check(check: &Check) -> Report {
    let Check { target, layout, has_read_nodes, .. } = check;
    let mut text = Text::heading(format!("Check the cluster for {target}"));
    text.section(pools(layout, target));
    text.gap();
    text.row("Server", &if *has_read_nodes { server(layout) } else { layout.describe_server() });
    let path = check.path();
    text.row("Path", &if path.is_empty() { "no step is left".into() } else { path.join(" → ") });
    text.row("Helm", &format!("{} read", count(check.releases, "release")));
    text.section(findings(&check.findings));
    text.gap();

    let number = |wanted: fn(&Finding) -> bool| check.findings.iter().filter(|finding| wanted(finding)).count();
    let warnings = match number(|finding| finding.severity == Severity::Warning || finding.allowed) {
        0 => String::new(),
        warnings => format!(", with {}", count(warnings, "warning")),
    };
    let (style, exit, verdict) = match check.verdict() {
        CheckVerdict::Ready => (GREEN, Exit::Done, format!("Ready for {target}{warnings}.")),
        CheckVerdict::NotChecked => {
            let unchecked = count(number(|finding| finding.code == Code::NotChecked), "check");
            let verdict = format!("No blocker found for {target}{warnings}, but {unchecked} could not run");
            match check.accepts_unchecked {
                true => (YELLOW, Exit::Done, format!("{verdict}.")),
                false => (YELLOW, Exit::Blocked, format!("{verdict}; --allow not-checked accepts that.")),
            }
        }
        CheckVerdict::Blocked => {
            (RED, Exit::Blocked, format!("Not ready for {target}: {}.", count(number(Finding::blocks), "blocker")))
        }
    };
    text.styled(style.bold(), verdict);
    let mut json =
        json!({"verdict": check.verdict(), "path": path, "releases": check.releases, "findings": check.findings});
    describe_layout(&mut json, layout, target);
    if !has_read_nodes {
        json["managed"] = Value::Null;
    }
    Report { exit, ..Report::new(text, json) }
}

pub fn strategy(NodeUpgrade { plan, layout, batches }: &NodeUpgrade, target: &KubeVersion) -> Report {
    let mut text = Text::heading(&plan.title);
    text.append(cluster(&plan.cluster));
    text.section(pools(layout, target));
    let mut rows = Vec::new();
    for group in batches.chunk_by(|a, b| a.version == b.version && a.pool == b.pool) {
        let (first, order) = (&group[0], some_of(group.iter().map(|batch| batch.nodes.join(" + ")), 50));
        rows.push(vec![
            first.version.to_string(),
            first.pool.name.clone(),
            if first.drains { "yes" } else { "no" }.into(),
            order,
        ]);
    }
    if !rows.is_empty() {
        text.section(Text::table(&["TO", "POOL", "DRAIN", "NODES, IN ORDER"], rows));
    }
    text.gap();
    text.row("Server", &server(layout));
    let rolled: Vec<_> =
        plan.preview.changes.iter().filter(|change| change.restarts).map(|change| change.id.clone()).collect();
    if !rolled.is_empty() {
        text.row("Roll", &some_of(rolled, 12));
    }
    plan.preview.remarks.iter().for_each(|remark| text.row("Also", remark));
    plan.preview.irreversible.iter().filter(|_| !batches.is_empty()).for_each(|what| text.row("Undo", what));
    text.section(findings(&plan.findings));
    text.gap();

    let nodes: BTreeSet<_> = batches.iter().flat_map(|batch| &batch.nodes).collect();
    let blockers = plan.findings.iter().filter(|finding| finding.blocks()).count();
    let is_done = |member: &&Member| member.is_done(target) && !nodes.contains(&member.id.name);
    let done = layout.members.iter().filter(is_done).count();
    let tally = format!("Plan: {} to upgrade, {done} done.", count(nodes.len(), "node"));
    match blockers {
        0 if plan.stages.is_empty() => text.styled(BOLD, format!("Nothing to do: every node has reached {target}.")),
        0 => text.styled(BOLD, tally),
        _ => {
            text.styled(RED.bold(), format!("{tally} Stopped by {}; nothing was changed.", count(blockers, "blocker")))
        }
    }
    let mut json = plan_json(plan);
    describe_layout(&mut json, layout, target);
    json["strategy"] = (batches.iter())
        .map(|batch| {
            json!({
                "version": batch.version, "pool": batch.pool.name, "role": batch.pool.role,
                "nodes": batch.nodes, "drain": batch.drains,
            })
        })
        .collect();
    Report { exit: if blockers > 0 { Exit::Blocked } else { Exit::Done }, ..Report::new(text, json) }
}

/// A run that has lifted its cordons tells each node's state too.
pub fn with_states(mut report: Report) -> Report {
    if matches!(report.exit, Exit::RolledBack | Exit::Error) && !report.json.items("/remains").is_empty() {
        for state in report.json.items("/remains") {
            report.complaint.labelled(YELLOW, "  - ", 4, state.text(""));
        }
        report.complaint.labelled(BOLD, "Next: ", 6, "fix the cause, then run the same command again");
    }
    report
}

fn server(layout: &Layout) -> String {
    match layout.is_managed() {
        true => {
            format!(
                "{}; the control plane is managed: the provider upgrades it, and the pools follow",
                layout.describe_server()
            )
        }
        false => layout.describe_server(),
    }
}

fn pools(layout: &Layout, target: &KubeVersion) -> Text {
    let describe = |members: &[Member]| {
        let versions: BTreeSet<_> = members.iter().map(|member| &member.version).collect();
        let due: Vec<_> = members.iter().filter(|member| !member.is_done(target)).map(Member::name).collect();
        let done = format!("{}/{}", members.len() - due.len(), members.len());
        vec![members[0].pool.name.clone(), some_of(versions, 3), done, some_of(due, 5)]
    };
    let rows: Vec<_> = layout.pools().map(describe).collect();
    if rows.is_empty() { Text::default() } else { Text::table(&["POOL", "VERSIONS", "DONE", "TO DO"], rows) }
}

pub fn describe_layout(json: &mut Value, layout: &Layout, target: &KubeVersion) {
    let node = |it: &Member| {
        json!({
            "name": it.name(), "pool": it.pool.name, "role": it.pool.role, "version": it.version,
            "ready": it.is_ready, "cordoned": it.is_cordoned, "done": it.is_done(target),
            "unconfirmed": it.is_unconfirmed, "left_cordoned": it.is_left_over,
        })
    };
    json["target"] = json!(target);
    json["server_version"] = layout.server.as_str().into();
    json["emulated_version"] = layout.emulated.map(|minor| format!("1.{minor}")).into();
    json["managed"] = layout.is_managed().into();
    json["gone"] = layout.gone().map(|(node, it)| json!({"name": node, "pool": it.pool.name})).collect();
    json["nodes"] = layout.members.iter().map(node).collect();
}
