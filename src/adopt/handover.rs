//! Hands some objects from one release to another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::AdoptRequest;
use crate::Result;
use crate::cluster::{Cluster, Patch, Target};
use crate::object::{Fields, ObjectId};
use crate::plan::stop::{self, Stoppage};
use crate::plan::{Action, Claim, Code, Expectation, Finding, Operation, Phase, Plan, Stake, Step};
use crate::release::manifest::{self, Placed};
use crate::release::{RESOURCE_POLICY, Record, Release, Status, is_kept, owner};
use crate::text::{count, some_of};
use crate::upgrade::{self, Donor, Standing, busy, placed_objects};

type Objects = BTreeMap<ObjectId, (Target, Value)>;

struct Facts<'a> {
    /// The release that gives, with its deployed record.
    donor: Option<(&'a Standing, &'a Record)>,
    receiver: &'a Standing,
    stoppage: &'a Stoppage,
    title: &'a str,
}

pub(super) async fn plan(
    cluster: &Cluster,
    request: &AdoptRequest,
    donor: Option<Standing>,
    mut receiver: Standing,
) -> Result<Plan> {
    let (to, options) = (&request.upgrade.release, &request.upgrade.options);
    let donor = match &donor {
        Some(donor) => Some((donor, super::deployed(cluster, donor).await?)),
        None => None,
    };
    let rendered = donor
        .map(|(donor, record)| placed_objects(record, donor.release(), &donor.discovery))
        .transpose()?
        .unwrap_or_default();
    let (namespace, discovery) = (&request.from.as_ref().unwrap_or(to).namespace, &receiver.discovery);
    let (selected, mut findings) = request.selection.find(cluster, discovery, namespace, &rendered).await?;
    let stoppage =
        Stoppage::find(cluster, discovery, &request.stop, request.stop_selector.as_deref(), namespace).await?;
    receiver.donor = Some(Donor { release: request.from.clone(), objects: rendered, ..Donor::default() });

    let mut wanted = Objects::new();
    for (target, live) in selected {
        match receiver.holds(&live) {
            true => drop(wanted.insert(target.id(), (target, live))),
            false => findings.push(foreign(&live, "is selected, but")),
        }
    }
    let third_parties = stoppage.workloads.iter().map(|it| &it.1).chain(stoppage.webhooks.iter().map(|it| &it.1));
    findings.extend(
        third_parties.filter(|live| receiver.rival(live).is_some()).map(|live| foreign(live, "would be stopped, but")),
    );
    let title =
        format!("Adopt into {to} from {}", request.from.as_ref().map_or("no release".into(), Release::to_string));
    let facts = Facts { donor, receiver: &receiver, stoppage: &stoppage, title: &title };

    let mut plan = if request.has_chart {
        let goal = goal(cluster, request, &receiver).await?;
        let amend = |plan: &mut Plan, survey: &upgrade::Survey| {
            let needed = survey.items.iter().filter_map(|item| Some((item, item.live.clone()?)));
            let needed =
                needed.filter(|(item, live)| receiver.holds(live) && !(item.in_folder && owner(live).is_none()));
            wanted.extend(needed.map(|(item, live)| (item.id(), (item.apply.current.clone(), live))));
            let own = hand_over(&facts, &wanted, plan.settings.clone())?;
            if wanted.is_empty() && request.from.is_some() && !receiver.history.is_installed() {
                let message =
                    "the chart needs none of the old release's objects, so this would only install it, with no data";
                plan.findings.push(Finding::new(
                    Code::RequirementUnmet,
                    message,
                    "--all moves a release with its volumes and passwords",
                ));
            }
            if own.stages.is_empty() && !plan.has_changes() {
                plan.stages.clear();
            }
            for change in plan.preview.changes.iter_mut().filter(|change| change.action == Action::Change) {
                change.action = own
                    .preview
                    .changes
                    .iter()
                    .find(|it| it.id == change.id && it.action == Action::Adopt)
                    .map_or(change.action, |it| it.action);
            }
            plan.preview.remarks.insert(0, plan.title.clone());
            plan.put_first(own);
            Ok(())
        };
        upgrade::plan_amended(cluster, &receiver, &goal, options, amend).await?
    } else {
        let mut plan = hand_over(&facts, &wanted, options.settings())?;
        plan.claims.push(Claim::new(&receiver.history, Stake::Watches));
        findings.extend(busy(&receiver.history));
        findings.extend(refusals(cluster, &plan).await);
        plan
    };
    (plan.operation, plan.title) = (Operation::Adopt, title);
    plan.findings.extend(findings);
    Ok(plan)
}

/// The receiver's new revision, in which the objects that exist keep their generated passwords and certificates.
async fn goal(cluster: &Cluster, request: &AdoptRequest, receiver: &Standing) -> Result<upgrade::Goal> {
    let chart = upgrade::fetch(&request.upgrade).await?;
    let render = || upgrade::goal(cluster, &request.upgrade, receiver, chart.clone());
    let (goal, again) = (render().await?, render().await?);
    let source = |object: &Value| {
        manifest::place(object.clone(), &receiver.release().namespace, &receiver.discovery).ok().map(|it| it.target)
    };
    // A certificate is of use only with the Secret that holds its key, so all are kept or none.
    let secrets =
        helmchart::manifest::objects(goal.record.manifest())?.into_iter().filter(|it| it.object.kind() == "Secret");
    let (secrets, repeated) =
        (secrets.map(|it| it.object).collect::<Vec<_>>(), helmchart::manifest::objects(again.record.manifest())?);
    let generated: Vec<_> =
        secrets.iter().filter(|secret| !repeated.iter().any(|it| it.object == **secret)).filter_map(source).collect();
    if !generated.is_empty() && cluster.get_many(&generated).await?.is_empty() {
        return Ok(goal);
    }
    let manifest =
        super::identity::keep_generated(cluster, goal.record.manifest(), again.record.manifest(), source).await?;
    Ok(upgrade::Goal { record: goal.record.with_manifest(manifest), ..goal })
}

fn foreign(live: &Value, what: &str) -> Finding {
    let (id, whose) = (ObjectId::of(live), owner(live).map_or("no release".into(), |owner| format!("release {owner}")));
    let hint = format!(
        "leave it out, or adopt it in a run of its own with --from {}",
        owner(live).as_deref().unwrap_or("none")
    );
    Finding::new(Code::ForeignOwner, format!("{id} {what} belongs to {whose}"), hint).about([id])
}

/// All but the receiver's own upgrade. `wanted` may hold objects that are the receiver's already.
fn hand_over(facts: &Facts, wanted: &Objects, settings: crate::plan::Settings) -> Result<Plan> {
    let to = facts.receiver.release();
    let mut plan = Plan::new(Operation::Adopt, facts.title.into(), facts.receiver.identity.clone(), settings);
    facts.stoppage.add_to(&mut plan);
    let is_taken_down = |id: &ObjectId| {
        facts.stoppage.webhooks.iter().any(|(target, _, others)| target.id() == *id && others.is_empty())
    };
    let (mut owners, mut keeps) = (Vec::new(), Vec::new());
    for (id, (target, live)) in wanted.iter().filter(|(id, (_, live))| !to.owns(live) && !is_taken_down(id)) {
        plan.preview.changes.retain(|change| change.id != *id);
        owners.push(stop::patch(&mut plan, target, live, to.marks(), Action::Adopt));
        plan.expectations.push(Expectation::OwnedBy { target: target.clone(), owner: owner(live) });
        if id.is_crd() {
            plan.backup_crds.push(id.name.clone());
            keeps.extend(keep(target, live));
        }
    }
    plan.preview.remarks.extend((!keeps.is_empty()).then(|| format!("{} marked `keep`", count(keeps.len(), "CRD"))));
    plan.stage(Phase::Work, "Mark CRDs to be kept", keeps);
    plan.stage(Phase::Work, "Hand over", owners);
    if let Some((donor, record)) = facts.donor {
        trim(&mut plan, donor, record, wanted)?;
    }
    Ok(plan)
}

/// Not as Helm's field, which the next apply would remove.
pub(super) fn keep(target: &Target, live: &Value) -> Option<Step> {
    let patch = json!({"metadata": {"annotations": {RESOURCE_POLICY: "keep"}}});
    (!is_kept(live)).then(|| Step::Patch { target: target.clone(), patch, as_helm: false })
}

/// Helm deletes whatever a release's manifest lists, whoever owns it by then. So the donor gets one that does not.
fn trim(plan: &mut Plan, donor: &Standing, record: &Record, given: &Objects) -> Result<()> {
    let (release, mut sources) = (donor.release(), Vec::new());
    let trimmed = manifest::rewrite(record.manifest(), |source, object| {
        match manifest::place(object.clone(), &release.namespace, &donor.discovery) {
            Ok(Placed { target, .. }) if given.contains_key(&target.id()) => {
                sources.push((source.to_owned(), target.id()))
            }
            _ => return Some(object),
        }
        None
    })?;
    plan.findings.extend(busy(&donor.history));
    if sources.is_empty() && donor.present.len() == 1 {
        plan.claims.push(Claim::new(&donor.history, Stake::Watches));
        return Ok(());
    }
    let claim = Claim::new(&donor.history, Stake::Trims);
    // A subchart's delete hooks exist to remove what it has made, which is no longer the donor's.
    let given_subcharts = subcharts(&sources);
    let mut pending = record.clone().with_manifest(trimmed);
    pending.retain_hooks(|path| subchart(path).is_none_or(|name| !given_subcharts.contains(name)));
    let deleters =
        pending.hooks()?.into_iter().filter(|hook| hook.events.iter().any(|event| event.ends_with("-delete")));
    let deleters = some_of(deleters.map(|hook| format!("{}/{}", hook.kind, hook.name)), 3);
    if !deleters.is_empty() {
        let message = format!("uninstalling {release} runs {deleters}, which may delete what it has given away");
        plan.findings.push(Finding::new(Code::StillRendered, message, "uninstall it with --no-hooks"));
    }
    plan.lock(release, pending.reissued(claim.revision, Status::PendingUpgrade, "Preparing upgrade"));
    plan.commit(release, claim.good, claim.revision, &format!("Gave away {}", count(sources.len(), "object")));
    plan.preview.remarks.push(format!(
        "{release} gets revision {}, which no longer lists {}",
        claim.revision,
        count(sources.len(), "object")
    ));
    plan.preview.record_changes = true;
    plan.claims.push(claim);
    plan.findings.extend(still_rendered(release, record, &sources));
    plan.stages.sort_by_key(|stage| stage.phase);
    Ok(())
}

fn subchart(template: &str) -> Option<&str> {
    template.split("/charts/").nth(1)?.split('/').next()
}

fn subcharts(sources: &[(String, ObjectId)]) -> BTreeSet<&str> {
    sources.iter().filter_map(|(source, _)| subchart(source)).collect()
}

fn still_rendered(release: &Release, record: &Record, sources: &[(String, ObjectId)]) -> Option<Finding> {
    let subcharts = subcharts(sources);
    let dependencies =
        record.metadata().items("/dependencies").iter().filter(|it| subcharts.contains(it.text("/name")));
    let switches: Vec<_> = dependencies
        .filter_map(|it| it["condition"].as_str()?.split(',').next())
        .map(|key| format!("--set {}=false", key.trim()))
        .collect();
    let how = if switches.is_empty() {
        "with a chart or values that leave them out".into()
    } else {
        format!("with {}", switches.join(" "))
    };
    let message = format!(
        "the chart of {release}, with its present values, would still render {}",
        some_of(sources.iter().map(|(_, id)| id), 3)
    );
    let hint = format!("upgrade it {how}, and do not roll it back past this revision with Helm");
    (!sources.is_empty())
        .then(|| Finding::new(Code::StillRendered, message, hint).about(sources.iter().map(|(_, id)| id)))
}

async fn refusals(cluster: &Cluster, plan: &Plan) -> Vec<Finding> {
    let dry_run = &cluster.dry_run();
    let attempt = async |step: &Step| {
        let Step::Patch { target, patch, .. } = step else { return None };
        let error =
            dry_run.patch(target, "", Patch::Merge(patch)).await.err().filter(|error| !error.is_webhook_down())?;
        Some(
            Finding::new(Code::Rejected, format!("the server would refuse to change {target}: {error}"), "")
                .about([target]),
        )
    };
    futures::future::join_all(plan.steps().map(attempt)).await.into_iter().flatten().collect()
}
