//! HelmReleases and Applications as one more input to the planner. Their plans are only for reading.

mod argo;
mod flux;
mod input;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use helmchart::Chart;
use helmchart::source::ChartRef;
pub use input::read;
use input::{Lookup, id};
use serde_json::Value;

use super::planner::{Prepared, plan_in_order};
use super::recipe::{Recipe, Upgrade};
use super::{Member, ReleasePlan, StackPlan, VersionStep, order};
use crate::base::text::some_of;
use crate::cluster::{Identity, View};
use crate::gitops::{self, Controller, Managers};
use crate::helm::{History, Release};
use crate::object::{Fields, ObjectId, set};
use crate::ops::release::{ReleaseState, UpgradeRequest};
use crate::plan::{Code, Finding, OnFailure, Operation, Plan, Settings, Severity};
use crate::{Error, Result};

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const RESOLVED_AT_ONCE: usize = 16;

pub struct GitOps<'a> {
    pub objects: Vec<Value>,
    /// For those that name none, unless the cluster has just one of their name.
    pub namespace: String,
    /// The names of those to plan, or none for all.
    pub only: &'a [String],
    /// Lays the command's flags over a request.
    pub adjust: &'a (dyn Fn(&mut UpgradeRequest) + Sync),
}

enum Resolution {
    Unchanged {
        release: Release,
        version: String,
        findings: Vec<Finding>,
    },
    Upgrade(Box<Prepared>),
    /// The controller would fail too.
    Refused(Release, Error),
    NotHelm,
}

struct Planner<'a> {
    lookup: Lookup<'a>,
    identity: Identity,
    adjust: &'a (dyn Fn(&mut UpgradeRequest) + Sync),
}

fn is_helm_release(object: &Value) -> bool {
    (object.group(), object.kind()) == (gitops::flux::GROUP, gitops::flux::KIND)
}

fn is_application(object: &Value) -> bool {
    (object.group(), object.kind()) == (gitops::argo::GROUP, gitops::argo::KIND)
}

fn release_of(subject: &Value) -> Release {
    match is_helm_release(subject) {
        true => gitops::flux::release(subject),
        false => gitops::argo::release(subject, gitops::argo::sources(subject).first().unwrap_or(&Value::Null)),
    }
}

pub async fn plan_gitops(view: &View, asked: &GitOps<'_>) -> Result<StackPlan> {
    let (identity, discovery) = futures::try_join!(view.identity(), async { Ok(view.discover().await?) })?;
    let (managers, lookup) =
        (Managers::read(view, &discovery).await, Lookup { view, discovery: &discovery, input: &asked.objects });
    let live: Vec<_> = managers.helm_releases.iter().chain(&managers.applications).flatten().collect();
    let (subjects, mut findings) = subjects(asked, lookup, &live)?;
    if let Err(error) = &managers.helm_releases {
        findings.push(Finding::not_checked("HelmReleases outside the input that read its sources or values", error));
    }
    let planner = &Planner { lookup, identity, adjust: asked.adjust };
    let resolve = async |subject: &Value| {
        let id = ObjectId::of(subject);
        let listed = live.iter().find(|it| ObjectId::of(it) == id).map(|it| Ok(Some((*it).clone())));
        planner.resolve(subject, if let Some(found) = listed { found } else { lookup.live(&id).await }).await
    };
    let results: Vec<_> = stream::iter(&subjects).map(&resolve).buffered(RESOLVED_AT_ONCE).collect().await;

    let (mut rest, mut upgrades, mut others) = (StackPlan::default(), Vec::new(), Vec::new());
    for (subject, result) in subjects.iter().zip(results) {
        match result {
            Ok(Resolution::Unchanged { release, version, findings }) => {
                rest.releases.push(planner.unchanged(release, version, findings))
            }
            Ok(Resolution::Upgrade(prepared)) => {
                upgrades.push((subject, Prepared { place: Some(ObjectId::of(subject).to_string()), ..*prepared }))
            }
            Ok(Resolution::Refused(release, error)) => {
                rest.refuse(&release, Some(&ObjectId::of(subject).to_string()), error)
            }
            Ok(Resolution::NotHelm) => others.push(ObjectId::of(subject)),
            Err(finding) => {
                rest.unchecked.push(release_of(subject));
                findings.push(finding);
            }
        }
    }
    findings.extend(
        (!others.is_empty())
            .then(|| Finding::not_checked(some_of(&others, 10), "no source is a Helm chart").about(&others)),
    );
    let controllers: Vec<_> =
        upgrades.iter().map(|(_, it)| (it.release().clone(), it.state.controller.clone())).collect();
    let mut stack = plan_in_order(view, in_order(upgrades)).await;
    for planned in &mut stack.releases {
        let controller =
            controllers.iter().find(|(release, _)| *release == planned.release).and_then(|(_, it)| it.as_ref());
        controller.into_iter().zip(&mut planned.steps).for_each(|(controller, step)| as_its_own(step, controller));
    }
    stack.releases.extend(rest.releases);
    stack.refused.extend(rest.refused);
    planner
        .request(Release::at("", "", Default::default()), ChartRef::default())
        .options
        .waivers()
        .within(&asked.namespace)
        .mark(&mut findings);
    findings.sort_by_key(|finding| finding.severity);
    Ok(StackPlan { unchecked: rest.unchecked, findings, ..stack })
}

/// The input's HelmReleases and Applications, and the cluster's HelmReleases that read from the input.
fn subjects(asked: &GitOps, lookup: Lookup, live: &[&Value]) -> Result<(Vec<Value>, Vec<Finding>)> {
    let (mut all, mut findings) = (Vec::<Value>::new(), Vec::new());
    for mut subject in asked.objects.iter().filter(|it| is_helm_release(it) || is_application(it)).cloned() {
        if subject.namespace().is_empty() {
            let namesakes: Vec<_> = live
                .iter()
                .filter(|it| (it.kind(), it.name()) == (subject.kind(), subject.name()))
                .map(|it| it.namespace())
                .collect();
            let namespace = match namesakes[..] {
                [only] => only,
                _ if namesakes.is_empty() || namesakes.contains(&&*asked.namespace) => &asked.namespace,
                _ => {
                    return Err(Error::new(format!(
                        "{} has no namespace, and several have one of its name",
                        ObjectId::of(&subject)
                    ))
                    .with_hint("name it with -n"));
                }
            };
            set(&mut subject, &["metadata", "namespace"], namespace);
        }
        if all.iter().any(|other| ObjectId::of(other) == ObjectId::of(&subject) && other["spec"] != subject["spec"]) {
            return Err(Error::new(format!("the input has two different {}", ObjectId::of(&subject)))
                .with_hint("give the build of one cluster"));
        }
        all.retain(|other| ObjectId::of(other) != ObjectId::of(&subject));
        all.push(subject);
    }
    let given: BTreeSet<_> = all.iter().map(ObjectId::of).collect();
    let (inside, outside): (Vec<&&Value>, Vec<_>) = live.iter().partition(|it| given.contains(&ObjectId::of(it)));
    // `flux build` marks all that it gives, which is the whole of its Kustomization.
    let whole: BTreeSet<_> =
        asked.objects.iter().filter_map(parent).filter(|(namespace, _)| !namespace.is_empty()).collect();
    let is_pruned = |it: &Value| {
        let is_spared = it.flag("/spec/suspend") || [it.label(PRUNE), it.annotation(PRUNE)].contains(&"disabled");
        is_helm_release(it) && !is_spared && parent(it).is_some_and(|it| whole.contains(&it))
    };
    let (deleted, outside): (Vec<&&Value>, Vec<&&Value>) = outside.into_iter().partition(|it| is_pruned(it));
    let parents: BTreeSet<_> = inside.iter().filter_map(|it| parent(it)).collect();
    let newcomers = Vec::from_iter(given.iter().filter(|id| inside.iter().all(|it| ObjectId::of(it) != **id)));
    let may_be_gone = |it: &Value| {
        parent(it).is_some_and(|it| parents.contains(&it))
            || newcomers.iter().any(|id| id.name == it.name() && id.kind == it.kind())
    };
    let gone: Vec<_> = outside.iter().filter(|it| may_be_gone(it)).map(|it| ObjectId::of(it)).collect();
    for mut subject in deleted.into_iter().map(|it| (*it).clone()) {
        set(&mut subject, &["metadata", "deletionTimestamp"], jiff::Timestamp::now().to_string());
        all.push(subject);
    }
    if !gone.is_empty() && asked.only.is_empty() {
        let why =
            "the input lacks them, though it has a sibling or a namesake; if they are deleted, so are their objects";
        findings.push(Finding::not_checked(some_of(&gone, 10), why).at(Severity::Warning).about(gone));
    }
    let reads_input =
        |it: &Value| is_helm_release(it) && flux::references(it).iter().any(|id| lookup.given(id).is_some());
    all.extend(outside.into_iter().filter(|it| reads_input(it)).map(|it| (*it).clone()));
    let sets: Vec<_> = asked.objects.iter().filter(|it| it.kind() == "ApplicationSet").map(ObjectId::of).collect();
    if !sets.is_empty() {
        let finding =
            Finding::not_checked(some_of(&sets, 10), "only Argo CD runs the generators").at(Severity::Warning);
        findings.push(finding.with_hint("give the output of `argocd appset generate -o yaml`").about(sets));
    } else if all.is_empty() {
        findings.push(
            Finding::not_checked("the input", "it has no HelmRelease or Application, and none reads from it")
                .at(Severity::Warning),
        );
    }
    let is_named = |subject: &Value, word: &String| {
        [subject.name(), &release_of(subject).name, &release_of(subject).to_string()].contains(&word.as_str())
    };
    if let Some(word) = asked.only.iter().find(|word| !all.iter().any(|subject| is_named(subject, word))) {
        return Err(Error::new(format!("--only {word}: the input has nothing of that name")));
    }
    all.retain(|subject| asked.only.is_empty() || asked.only.iter().any(|word| is_named(subject, word)));
    Ok((all, findings))
}

/// The Kustomization or Application that applies it.
fn parent(live: &Value) -> Option<(&str, &str)> {
    let of_flux = ["namespace", "name"].map(|key| live.label(&format!("kustomize.toolkit.fluxcd.io/{key}")));
    gitops::argo::tracker(live).map(|name| ("", name)).or(Some(of_flux.into())).filter(|(_, name)| !name.is_empty())
}

/// By `dependsOn`, and by sync wave.
fn in_order(mut all: Vec<(&Value, Prepared)>) -> Vec<Prepared> {
    all.sort_by_key(|(subject, _)| subject.annotation("argocd.argoproj.io/sync-wave").parse::<i64>().unwrap_or(0));
    let ids: Vec<_> = all.iter().map(|(subject, _)| ObjectId::of(subject)).collect();
    let awaited = |(subject, _): &(&Value, Prepared)| {
        let named = |it: &Value| {
            id(
                subject.group(),
                subject.kind(),
                it["namespace"].as_str().unwrap_or(subject.namespace()),
                it.text("/name"),
            )
        };
        order::positions(&ids, &Vec::from_iter(subject.items("/spec/dependsOn").iter().map(named)))
    };
    let waits_for: Vec<_> = all.iter().map(awaited).collect();
    let releases: Vec<_> = all.iter().map(|(_, it)| it.release().clone()).collect();
    let order = order::sorted(&waits_for).unwrap_or_else(|_| (0..all.len()).collect());
    let with_needs = |(at, (_, prepared)): (usize, (&Value, Prepared))| {
        (
            at,
            Prepared {
                after: Vec::from_iter(waits_for[at].iter().map(|it: &usize| releases[*it].clone())),
                ..prepared
            },
        )
    };
    let mut all: Vec<(usize, _)> = all.into_iter().enumerate().map(with_needs).collect();
    all.sort_by_key(|(at, _)| order.iter().position(|it| it == at));
    all.into_iter().map(|(_, prepared)| prepared).collect()
}

/// Takes out of a plan what only a run of chartup's would do, or stop at.
fn as_its_own(step: &mut VersionStep, controller: &Controller) {
    let (plan, is_argo) = (&mut step.plan, controller.argo().is_some());
    step.later = None;
    (plan.settings.on_failure, plan.backup_crds, plan.preview.irreversible) = (OnFailure::GoOn, Vec::new(), Vec::new());
    plan.title += &format!(", by {}", controller.name());
    plan.preview.record_changes &= !is_argo;
    plan.preview.crd_policy.iter_mut().for_each(|choice| choice.reason = format!("as {} would", controller.name()));
    plan.findings.retain(|it| !(is_argo && matches!(it.code, Code::ReleaseTooLarge | Code::Drift)));
    for finding in &mut plan.findings {
        match finding.code {
            Code::VersionDowngrade | Code::ReleaseLocked => {
                (finding.severity, finding.hint) = (Severity::Warning, String::new())
            }
            Code::ForeignOwner if controller.takes_ownership() => {
                (finding.severity, finding.hint) = (Severity::Warning, format!("{} would take it", controller.name()))
            }
            Code::ImmutableField if finding.hint.contains("--recreate") => {
                finding.hint = "keep the old value, or delete the object once this is merged".into()
            }
            Code::CrdStoredVersion => {
                finding.hint = "`chartup migrate --storage` rewrites them; do that before the merge".into()
            }
            Code::DataDeleted if finding.message.contains("would be recreated") => {
                let waiver = finding.hint.split_once("; ").unwrap_or_default().1;
                finding.hint = format!("let it be neither a hook nor replaced by force; {waiver}")
            }
            Code::CrdSkipped => finding.hint.clear(),
            _ if is_argo => {
                finding.hint =
                    finding.hint.replace("helm.sh/resource-policy=keep", "argocd.argoproj.io/sync-options=Prune=false")
            }
            _ => {}
        }
    }
    plan.findings.sort_by_key(|finding| finding.severity);
}

impl Planner<'_> {
    /// One that cannot be resolved stops the merge only if the input changes it.
    async fn resolve(&self, subject: &Value, live: Result<Option<Value>>) -> Result<Resolution, Finding> {
        let (error, is_changed) = match (&live, is_helm_release(subject)) {
            (Err(error), _) => (error.clone(), true),
            (Ok(live), true) => match flux::resolve(self, subject, live.as_ref()).await {
                Ok(resolution) => return Ok(resolution),
                Err(error) => (
                    error,
                    if let Some(live) = live { flux::is_changed(self.lookup, subject, live).await } else { false },
                ),
            },
            (Ok(live), false) => match argo::resolve(self, subject, live.as_ref()).await {
                Ok(resolution) => return Ok(resolution),
                Err(error) => (error, live.as_ref().is_some_and(|live| argo::is_changed(subject, live))),
            },
        };
        let id = ObjectId::of(subject);
        let finding = Finding::not_checked(&id, error).about([&id]).at(Severity::Warning);
        Err(if is_changed {
            finding.with_hint("the input changes it").at(Severity::Blocker).or_waive("lets it pass", "")
        } else {
            finding
        })
    }

    fn request(&self, release: Release, chart: ChartRef) -> UpgradeRequest {
        let is_given = |it: &Value| it.kind() == "Namespace" && it.name() == release.home();
        let create_namespace = self.lookup.input.iter().any(is_given);
        let mut request = UpgradeRequest {
            chart,
            install: true,
            reset_values: true,
            create_namespace,
            ..UpgradeRequest::new(release, "")
        };
        (self.adjust)(&mut request);
        request.options.wait = false;
        request
    }

    /// That of a release with no revision.
    fn state(&self, release: &Release, controller: Controller) -> ReleaseState {
        let history = History::new(release.clone(), Vec::new());
        ReleaseState {
            controller: Some(controller),
            ..ReleaseState::new(self.identity.clone(), self.lookup.discovery.clone(), history, Vec::new())
        }
    }

    fn upgrade(
        &self,
        request: UpgradeRequest,
        state: ReleaseState,
        chart: Chart,
        findings: Vec<Finding>,
    ) -> Resolution {
        let member = Member::new(request.clone());
        let recipe = Recipe::Upgrade(
            Upgrade { chart: chart.into(), request, refuses_jumps: false, skips_restart: false }.into(),
        );
        Resolution::Upgrade(Prepared { findings, ..Prepared::new(&member, state, vec![recipe]) }.into())
    }

    fn unchanged(&self, release: Release, version: String, findings: Vec<Finding>) -> ReleasePlan {
        let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
        let plan = Plan {
            findings,
            ..Plan::new(Operation::Upgrade, format!("Release {release}"), self.identity.clone(), settings)
        };
        let (after, requires, waivers, passes) = Default::default();
        ReleasePlan {
            release,
            from: Some(version.clone()),
            after,
            requires,
            waivers,
            passes,
            steps: vec![VersionStep { version, plan, later: None }],
        }
    }
}
