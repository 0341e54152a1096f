//! Plans a backup: a plan with no step, which the runner backs up for like any other.

mod subcharts;

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;
use subcharts::Verdict;

use crate::base::text::some_of;
use crate::cluster::{Discovery, Target, View};
use crate::crd::{names_in_groups, policy};
use crate::gitops::{Managers, argo, flux};
use crate::graph::{Gap, Reach};
use crate::helm::Release;
use crate::helm::manifest::{self, crd_names};
use crate::object::{Fields, ObjectId, ObjectRef};
use crate::plan::{Code, Finding, OnFailure, Operation, Plan, Settings, Severity, Waiver};
use crate::{Error, Result};

/// What to back up.
#[derive(Debug, Default)]
pub struct Subject {
    pub releases: Vec<Release>,
    pub groups: Vec<String>,
    /// Groups that may have no CRD yet.
    pub further_groups: Vec<String>,
    pub all_crds: bool,
    pub included: Vec<ObjectRef>,
    /// For those of them that name none.
    pub namespace: String,
}

pub async fn plan_backup(view: &View, subject: &Subject) -> Result<Plan> {
    let mut names: Vec<_> = subject
        .releases
        .iter()
        .map(|release| format!("release {release}"))
        .chain(subject.groups.iter().cloned())
        .collect();
    if subject.all_crds {
        names.push("all CRDs".into());
    }
    let (identity, discovery) = futures::try_join!(view.identity(), async { Ok(view.discover().await?) })?;
    let included = included(view, &discovery, subject).await?;
    names.extend(included.iter().map(Target::to_string));
    let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
    let mut plan = Plan::new(Operation::Backup, format!("Back up {}", some_of(names, 5)), identity, settings);
    plan.backup_reach = Some(Reach::Whole);
    plan.backup_crds = names_in_groups(view, Some(&subject.groups[..]).filter(|_| !subject.all_crds)).await?;
    let has_crd = |group: &&String| {
        plan.backup_crds.iter().any(|name| name.split_once('.').is_some_and(|(_, its)| its == *group))
    };
    if let Some(empty) = subject.groups.iter().find(|group| !has_crd(group)) {
        return Err(Error::new(format!("the cluster has no CRD in API group {empty:?}"))
            .with_hint("`kubectl get crd` shows them, as PLURAL.GROUP"));
    }
    plan.backup_objects = included;
    plan.backup_crds.extend(names_in_groups(view, Some(&subject.further_groups)).await?);
    for release in &subject.releases {
        add_release(view, &discovery, release, &mut plan).await?;
    }
    let crds = plan.backup_objects.extract_if(.., |target| target.id().is_crd());
    plan.backup_crds.extend(crds.map(|crd| crd.name));
    plan.backup_crds.sort();
    plan.backup_crds.dedup();
    leave_out_the_unreadable(view, &mut plan).await?;
    Ok(plan)
}

async fn included(view: &View, discovery: &Discovery, subject: &Subject) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for reference in &subject.included {
        let namespace = reference.namespace.as_deref().unwrap_or(&subject.namespace);
        let target = discovery.meant(&reference.kind, "--include")?.target(namespace, &reference.name);
        if matches!(view.get_metadata(&target).await, Ok(None)) {
            return Err(Error::new(format!("--include: there is no {target}"))
                .with_hint("name one in another namespace as KIND/NAMESPACE/NAME"));
        }
        targets.push(target);
    }
    Ok(targets)
}

async fn add_release(view: &View, discovery: &Discovery, release: &Release, plan: &mut Plan) -> Result<()> {
    let mut history = release.history(view).await?;
    let mut groups = Vec::new();
    let mut newest = None;
    if history.newest().is_none() {
        let managers = Managers::read(view, discovery).await;
        match managers.named(&release.namespace, &release.name).or(managers.of(release)) {
            Some(manager) if manager.kind() == argo::KIND => {
                return add_application(view, discovery, release, manager, plan).await;
            }
            Some(manager) => history = flux::release(manager).existing_history(view).await?,
            None => return Err(release.not_found(view, "").await),
        }
        plan.backup_releases.push(release.clone());
    }
    let release = &history.release;
    plan.findings.extend(
        crate::plan::busy(&history)
            .map(|it| it.at(Severity::Warning).with_hint("the backup may show the release half changed")),
    );
    plan.backup_objects.extend(history.revisions.iter().map(|revision| release.record_target(revision.number)));
    for revision in history.present() {
        let record = release.record(view, revision.number).await?;
        let hooks = record.hooks()?.into_iter().filter(|hook| !manifest::is_test(hook));
        // What a hook has left, such as a password that it drew once, is in no manifest.
        let left = hooks
            .flat_map(|hook| manifest::parse(&hook.manifest, &hook.path).unwrap_or_default())
            .filter(|it| !ObjectId::of(it).runs_once());
        for object in manifest::parse(record.manifest(), &format!("the manifest of revision {}", revision.number))?
            .into_iter()
            .chain(left)
        {
            match manifest::place(object, release.as_in(&record).home(), discovery) {
                Ok(placed) => plan.backup_objects.push(placed.target),
                Err(object) if discovery.unavailable.contains(object.api_version()) => {
                    let id = ObjectId::of(&object);
                    let why = Error::new(format!("{} does not answer", object.api_version()));
                    plan.findings.push(Finding::unread(&Gap {
                        what: id.to_string(),
                        why,
                        is_namespaced: true,
                        ids: vec![id],
                    }));
                }
                Err(_) => {}
            }
        }
        plan.backup_crds.extend(crd_names(&record));
        groups.extend(
            policy::known(record.chart_name()).iter().flat_map(|known| known.groups).map(|group| (*group).to_owned()),
        );
        newest = Some(record);
    }
    plan.backup_crds.extend(names_in_groups(view, Some(&groups)).await?);
    let Some(record) = newest else { return Ok(()) };
    match subcharts::find(view, release, &record, &plan.backup_crds).await {
        Ok(found) if found.is_empty() => {}
        Ok(found) => {
            let why = format!(
                "Helm's record does not name them all; by what the cluster tells, the backup also holds {}",
                some_of(found.iter().map(|it| &it.0), 10)
            );
            plan.findings
                .push(Finding::not_checked("which CRDs are the release's", why).with_hint("--group adds others"));
            // One that may well be another's is not worth stopping for.
            let doubtful = found.iter().filter(|(_, verdict)| *verdict == Verdict::Perhaps);
            plan.settings
                .waivers
                .extend(doubtful.map(|(name, _)| Waiver::of(Code::BackupIncomplete, &ObjectId::crd(name))));
            plan.backup_crds.extend(found.into_iter().map(|(name, _)| name));
        }
        Err(error) if error.is_cut_off() => return Err(error.into()),
        Err(error) if record.has_subcharts() && !record.knows_its_crds() => {
            let gap = Gap {
                what: "the CRDs of its subcharts".into(),
                why: error.into(),
                is_namespaced: false,
                ids: Vec::new(),
            };
            plan.findings.push(Finding::unread(&gap));
        }
        Err(_) => {}
    }
    Ok(())
}

/// Argo CD keeps no record, and lists the objects itself.
async fn add_application(
    view: &View,
    discovery: &Discovery,
    release: &Release,
    application: &Value,
    plan: &mut Plan,
) -> Result<()> {
    let (id, targets) = (ObjectId::of(application), argo::targets(application, discovery));
    if !argo::is_local(application) || targets.is_empty() {
        return Err(
            Error::new(format!("{id} lists no objects in this cluster")).with_hint("--group and --include name them")
        );
    }
    let charts = argo::sources(application).iter().filter_map(|source| policy::known(source.text("/chart")));
    let groups: Vec<_> = charts.flat_map(|known| known.groups).map(|group| (*group).to_owned()).collect();
    plan.backup_crds.extend(names_in_groups(view, Some(&groups)).await?);
    plan.backup_objects.extend(targets);
    plan.backup_releases.push(release.clone());
    Ok(())
}

/// Rights go by kind and namespace, so one object of each tells.
async fn leave_out_the_unreadable(view: &View, plan: &mut Plan) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for target in plan.backup_objects.iter().cloned().chain(plan.backup_crds.iter().map(|name| Target::crd(name))) {
        groups.entry((target.resource.clone(), target.namespace.clone())).or_default().push(target);
    }
    let reads = join_all(Vec::from_iter(groups.values().map(|targets| view.get_metadata(&targets[0])))).await;
    for (targets, error) in groups.values().zip(reads).filter_map(|(targets, read)| Some((targets, read.err()?))) {
        if error.is_cut_off() {
            return Err(error.into());
        }
        plan.backup_objects.retain(|target| !targets.contains(target));
        plan.backup_crds.retain(|name| !targets.contains(&Target::crd(name)));
        let ids: Vec<_> = targets.iter().map(Target::id).collect();
        plan.findings.push(Finding::unread(&Gap {
            what: some_of(&ids, 3),
            why: error.into(),
            is_namespaced: true,
            ids,
        }));
    }
    Ok(())
}
