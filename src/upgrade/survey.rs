//! Sets each object of the old and the new manifests beside its live state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use serde_json::Value;

use super::ChangeOptions;
use super::transition::{Goal, Standing};
use crate::cluster::{Cluster, Discovery, Resource, Target};
use crate::crd::policy::{self, CrdPolicy};
use crate::crd::{Crd, names_in_groups};
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId, intent};
use crate::plan::{Apply, Code, CrdChoice, Finding, Operation, Severity};
use crate::release::manifest::{self, Placed};
use crate::release::{Record, is_kept, owner};
use crate::text::some_of;
use crate::{Error, Result};

/// An object that the new revision has.
pub(crate) struct Item {
    pub apply: Apply,
    /// From `crds/`, and so nobody's.
    pub in_folder: bool,
    pub live: Option<Value>,
    /// What `live` becomes.
    pub planned: Value,
    /// The server has said so, in a dry run.
    pub confirmed: bool,
}

impl Item {
    pub fn id(&self) -> ObjectId {
        self.apply.target.id()
    }

    pub fn changes_live(&self) -> bool {
        let differs = |live: &Value| *live != self.planned && intent(live) != intent(&self.planned);
        self.apply.recreate || self.live.as_ref().is_none_or(differs)
    }

    /// An apply that changes no value may still change which fields are Helm's.
    pub fn is_applied(&self) -> bool {
        self.changes_live() || (!self.in_folder && !self.manifest_is_same())
    }

    pub fn manifest_is_same(&self) -> bool {
        !self.apply.previous.is_empty() && self.apply.previous.iter().all(|previous| *previous == self.apply.object)
    }
}

/// A live object that the new revision no longer has, and that goes.
pub(crate) struct Pruned {
    pub target: Target,
    pub live: Value,
}

pub(crate) struct Survey {
    pub items: Vec<Item>,
    pub pruned: Vec<Pruned>,
    /// The objects of each present revision.
    pub earlier: Vec<Vec<Placed>>,
    /// The objects of the hooks that will run.
    pub hooks: Vec<Placed>,
    /// Everything that was read and exists.
    pub live: HashMap<ObjectId, Value>,
    /// Kinds that the user may not read, with the namespace.
    pub unreadable: BTreeSet<(Resource, String)>,
    /// The release's live CRDs.
    pub crds: BTreeSet<String>,
    /// Those of them that the old chart had and the new one lacks.
    pub dropped_crds: Vec<String>,
    /// The kinds as they will be served.
    pub discovery: Discovery,
    pub policy: CrdChoice,
    pub findings: Vec<Finding>,
}

/// The objects of a stored manifest. Those of kinds that the cluster no longer has cannot exist, and are left out.
pub(crate) fn placed_objects(
    record: &Record,
    release: &crate::release::Release,
    discovery: &Discovery,
) -> Result<Vec<Placed>> {
    let objects = manifest::parse(record.manifest(), &format!("the manifest of revision {}", record.revision()))?;
    let mut placed: Vec<_> =
        objects.into_iter().filter_map(|object| manifest::place(object, &release.namespace, discovery).ok()).collect();
    placed.iter_mut().for_each(|placed| release.stamp(&mut placed.object));
    Ok(placed)
}

/// The CRDs in a stored chart's `crds/`, as far as its record tells.
pub(crate) fn crd_names(record: &Record) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = record.crd_names().map(str::to_owned).collect();
    if names.is_empty() {
        let objects = record.crd_files().flat_map(|(path, text)| manifest::parse(&text, path).unwrap_or_default());
        names.extend(objects.filter(|object| ObjectId::of(object).is_crd()).map(|crd| crd.name().to_owned()));
    }
    names
}

impl Survey {
    pub async fn take(cluster: &Cluster, standing: &Standing, goal: &Goal, options: &ChangeOptions) -> Result<Self> {
        let release = standing.release();
        let rendered = manifest::parse(goal.record.manifest(), "the rendered chart")?;
        let mut hooks = Vec::new();
        for hook in
            goal.record.hooks()?.iter().filter(|hook| {
                options.hooks && goal.events().iter().any(|event| hook.events.iter().any(|it| it == event))
            })
        {
            hooks.extend(manifest::parse(&hook.manifest, &hook.path)?);
        }
        let is_crd = |object: &&Value| ObjectId::of(object).is_crd();
        let (in_folder, in_templates) =
            (goal.folder_crds.iter().filter(is_crd).count(), rendered.iter().filter(is_crd).count());
        let (policy, reason) = match options.crd_policy {
            CrdPolicy::Auto => policy::choose(goal.record.chart_name(), in_folder, in_templates),
            chosen => (chosen, "as asked".into()),
        };
        let mut survey = Self {
            items: Vec::new(),
            pruned: Vec::new(),
            earlier: standing
                .present
                .iter()
                .map(|record| placed_objects(record, standing.origin(), &standing.discovery))
                .collect::<Result<_>>()?,
            hooks: Vec::new(),
            live: HashMap::new(),
            unreadable: BTreeSet::new(),
            crds: BTreeSet::new(),
            dropped_crds: Vec::new(),
            discovery: standing.discovery.clone(),
            policy: CrdChoice { policy, reason },
            findings: Vec::new(),
        };

        let old_folder: BTreeSet<_> =
            standing.present.iter().flat_map(crd_names).chain(goal.recall.added_crds.clone()).collect();
        let old_templates = survey.earlier.iter().flatten().filter(|placed| placed.target.id().is_crd());
        let old_crds: BTreeSet<_> =
            old_templates.map(|placed| placed.target.name.clone()).chain(old_folder.iter().cloned()).collect();
        let mut new_crds: BTreeSet<_> = goal
            .folder_crds
            .iter()
            .chain(&rendered)
            .chain(&hooks)
            .filter(is_crd)
            .map(|crd| crd.name().to_owned())
            .collect();
        new_crds.extend(crd_names(&goal.record));
        let known = goal.charts.iter().filter_map(|chart| policy::known(chart)).flat_map(|known| known.groups);
        let groups: Vec<_> = options.crd_groups.iter().cloned().chain(known.map(|group| (*group).to_owned())).collect();
        let mut names: BTreeSet<_> = names_in_groups(cluster, Some(&groups)).await?.into_iter().collect();
        for group in
            options.crd_groups.iter().filter(|group| !names.iter().chain(&new_crds).any(|name| name.ends_with(*group)))
        {
            survey
                .findings
                .push(Finding::not_checked(format!("--crd-group {group}"), "the cluster has no CRD in that group"));
        }
        names.extend(old_crds.iter().chain(&new_crds).cloned());
        survey.read(cluster, names.iter().map(|name| Target::crd(name)).collect()).await?;
        survey.crds = names.into_iter().filter(|name| survey.live.contains_key(&ObjectId::crd(name))).collect();
        survey.dropped_crds =
            old_crds.into_iter().filter(|name| !new_crds.contains(name) && survey.crds.contains(name)).collect();

        let folder: Vec<_> = goal
            .folder_crds
            .iter()
            .filter(|object| survey.takes_from_folder(object, standing, goal, options))
            .cloned()
            .collect();
        folder
            .iter()
            .chain(&rendered)
            .chain(&hooks)
            .filter(is_crd)
            .for_each(|crd| Crd(crd).announce(&mut survey.discovery));
        survey.hooks = survey.place(hooks, &release.namespace);
        let mut wanted = BTreeMap::new();
        for (in_folder, objects) in [(true, folder), (false, rendered)] {
            for mut placed in survey.place(objects, &release.namespace) {
                // A CRD that moves from the templates to crds/ stays the release's, so that it can move back.
                if !in_folder
                    || survey
                        .live
                        .get(&placed.target.id())
                        .is_some_and(|live| standing.holds(live) && owner(live).is_some())
                {
                    release.stamp(&mut placed.object);
                }
                wanted.insert(placed.target.id(), (in_folder, placed));
            }
        }

        let readable =
            |target: &Target| standing.discovery.nearest(&target.resource.api_version(), &target.resource.kind);
        let current = |target: &Target| {
            readable(target).map_or_else(|| target.clone(), |resource| resource.target(&target.namespace, &target.name))
        };
        let old = survey.earlier.iter().flatten().filter(|placed| !wanted.contains_key(&placed.target.id()));
        let others =
            wanted.values().map(|(_, placed)| placed).chain(old).chain(&survey.hooks).map(|placed| &placed.target);
        let mut targets: Vec<_> =
            others.filter(|target| !target.id().is_crd() && readable(target).is_some()).map(current).collect();
        targets.extend(goal.create_namespace.then(|| Resource::namespaces().target("", &release.namespace)));
        survey.read(cluster, targets).await?;

        let mut previous = HashMap::<_, Vec<Value>>::new();
        survey
            .earlier
            .iter()
            .flatten()
            .for_each(|placed| previous.entry(placed.target.id()).or_default().push(placed.object.clone()));
        for placed in standing.donor.iter().flat_map(|donor| &donor.objects) {
            if standing.donor.iter().zip(survey.live.get(&placed.target.id())).any(|(donor, live)| donor.gives(live)) {
                previous.entry(placed.target.id()).or_insert_with(|| vec![placed.object.clone()]);
            }
        }
        survey.find_pruned(standing, |id| wanted.contains_key(id));
        for (id, (in_folder, Placed { target, object })) in wanted {
            let recreate =
                options.recreate.iter().any(|meant| survey.discovery.is_meant(&target, meant, &release.namespace));
            let apply = Apply {
                current: current(&target),
                target,
                object,
                previous: previous.remove(&id).unwrap_or_default(),
                recreate,
            };
            let was_its =
                !apply.previous.is_empty() || (id.is_crd() && old_folder.contains(&id.name)) || was_hook(standing, &id);
            survey.add(apply, in_folder, was_its, standing, goal);
        }
        survey.check_recreations(options, &release.namespace)?;
        Ok(survey)
    }

    async fn read(&mut self, cluster: &Cluster, targets: Vec<Target>) -> Result<()> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        targets.iter().for_each(|target| {
            groups.entry((target.resource.clone(), target.namespace.clone())).or_default().push(target)
        });
        let read = groups.into_iter().map(|(group, targets)| async move {
            match cluster.get_many(targets).await {
                Err(error) if !error.is_denied() => {
                    Err(Error::from(error).context(format!("cannot read {}", group.0.qualified())))
                }
                found => Ok((group, found.ok())),
            }
        });
        for (group, found) in try_join_all(read.collect::<Vec<_>>()).await? {
            match found {
                Some(found) => self.live.extend(found),
                None => drop(self.unreadable.insert(group)),
            }
        }
        Ok(())
    }

    pub fn is_unreadable(&self, target: &Target) -> bool {
        self.unreadable
            .iter()
            .any(|(resource, namespace)| *resource == target.resource && *namespace == target.namespace)
    }

    /// Whether an object of `crds/` is applied.
    fn takes_from_folder(&mut self, object: &Value, standing: &Standing, goal: &Goal, options: &ChangeOptions) -> bool {
        let (id, policy) = (ObjectId::of(object), self.policy.policy);
        let Some(live) = self.live.get(&id) else { return matches!(policy, CrdPolicy::Apply | CrdPolicy::Create) };
        if policy != CrdPolicy::Apply || options.crd_policy == CrdPolicy::Apply || goal.operation == Operation::Rollback
        {
            return policy == CrdPolicy::Apply;
        }
        let is_downgrade = goal.findings.iter().any(|finding| finding.code == Code::VersionDowngrade);
        let why = match (standing.rival(live), policy::is_older(object, live)) {
            (Some(rival), _) => format!("it belongs to release {rival}"),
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

    fn place(&mut self, objects: Vec<Value>, namespace: &str) -> Vec<Placed> {
        let (mut placed, mut unserved) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for object in objects {
            match self.discovery.find(object.api_version(), object.kind()) {
                Some(_) => placed.extend(manifest::place(object, namespace, &self.discovery)),
                None => {
                    let id = manifest::place(object.clone(), namespace, &self.discovery)
                        .map_or_else(|it| ObjectId::of(&it), |it| it.target.id());
                    unserved.entry((object.api_version().to_owned(), object.kind().to_owned())).or_default().push(id);
                }
            }
        }
        for ((api_version, kind), ids) in unserved {
            let hint = match self.discovery.nearest(&api_version, &kind) {
                _ if self.discovery.unavailable.contains(&api_version) => {
                    "its APIService does not answer; mend that first".into()
                }
                Some(served) => {
                    format!("it serves {kind} in {}; use a chart, or values, that render that", served.api_version())
                }
                None => "install its CRD first, or switch off what renders it".into(),
            };
            let message =
                format!("the cluster does not serve {kind} in {api_version}, which {} needs", some_of(&ids, 3));
            self.findings.push(Finding::new(Code::RemovedApi, message, hint).about(ids));
        }
        placed
    }

    fn add(&mut self, mut apply: Apply, in_folder: bool, was_its: bool, standing: &Standing, goal: &Goal) {
        let id = apply.target.id();
        // Where the object cannot be read, its last manifest is the best guess.
        let live = self.live.get(&id).or(apply.previous.last().filter(|_| self.is_unreadable(&apply.current))).cloned();
        if let Some(live) = &live {
            let holder = match standing.rival(live) {
                Some(rival) => Some((format!("belongs to release {rival}"), rival)),
                None if standing.holds(live) || was_its || in_folder => None,
                None => Some(("belongs to no release".into(), "none".into())),
            };
            match holder {
                Some((whose, _)) if goal.operation == Operation::Rollback => {
                    self.findings.push(
                        Finding::new(Code::NotRestored, format!("{id} is left as it is: it {whose} now"), "")
                            .about([id]),
                    );
                    return;
                }
                Some((whose, from)) => {
                    let (to, kind, name) = (standing.release(), &id.kind, &id.name);
                    let hint =
                        format!("hand it over with `chartup adopt --from {from} --to {to} --select {kind}/{name}`");
                    self.findings
                        .push(Finding::new(Code::ForeignOwner, format!("{id} exists, and {whose}"), hint).about([id]));
                }
                None => {}
            }
        }
        apply.recreate &= live.is_some();
        let planned =
            live.as_ref().map_or_else(|| apply.object.clone(), |live| preview(live, &apply.previous, &apply.object));
        self.items.push(Item { apply, in_folder, live, planned, confirmed: false });
    }

    fn find_pruned(&mut self, standing: &Standing, is_wanted: impl Fn(&ObjectId) -> bool) {
        let dropped = self.earlier.iter().flatten().map(|placed| (placed.target.id(), placed));
        for (id, placed) in
            dropped.filter(|(id, _)| !id.is_crd() && !is_wanted(id) && !standing.spares(id)).collect::<BTreeMap<_, _>>()
        {
            let Some(live) = self.live.get(&id).or(Some(&placed.object).filter(|_| self.is_unreadable(&placed.target)))
            else {
                continue;
            };
            let (why, severity) = match standing.origin().rival(live) {
                Some(rival) => (format!("it belongs to release {rival} now"), Severity::Note),
                None if !standing.origin().owns(live) => {
                    ("it is no longer marked as this release's".into(), Severity::Warning)
                }
                None if is_kept(live) || is_kept(&placed.object) => ("it is marked `keep`".into(), Severity::Note),
                None => {
                    self.pruned.push(Pruned { target: placed.target.clone(), live: live.clone() });
                    continue;
                }
            };
            let message = format!("{id} leaves the release and stays: {why}");
            self.findings.push(Finding::new(Code::ObjectKept, message, "").at(severity).about([id]));
        }
    }

    fn check_recreations(&self, options: &ChangeOptions, namespace: &str) -> Result<()> {
        for meant in &options.recreate {
            match self.items.iter().find(|item| self.discovery.is_meant(&item.apply.target, meant, namespace)) {
                None => {
                    return Err(Error::new(format!("--recreate {meant}: the chart renders no such object"))
                        .with_hint("name it as the plan does"));
                }
                Some(item) if item.id().is_crd() => {
                    return Err(Error::new(format!(
                        "--recreate {meant}: deleting a CRD would delete all of its objects"
                    ))
                    .with_hint("back them up with `chartup backup create`, and delete it yourself"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Takes the server's word for what the items become, by their position.
    pub fn learn(&mut self, results: Vec<(usize, Value)>) {
        for (position, result) in results {
            (self.items[position].planned, self.items[position].confirmed) = (result, true);
        }
    }

    pub fn crd_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.apply.target.resource.kind == crate::object::CRD_KIND)
    }

    /// The CRD of this kind, if the run creates it or changes its versions.
    pub fn changing_crd(&self, resource: &Resource) -> Option<&Item> {
        let changes = |item: &&Item| {
            item.live.as_ref().is_none_or(|live| live["spec"]["versions"] != item.planned["spec"]["versions"])
        };
        self.crd_items().find(|item| Crd(&item.planned).defines(&resource.group, &resource.kind)).filter(changes)
    }
}

fn was_hook(standing: &Standing, id: &ObjectId) -> bool {
    let mut hooks = standing.present.iter().flat_map(|record| record.hooks().unwrap_or_default());
    hooks.any(|hook| hook.kind == id.kind && hook.name == id.name)
}
