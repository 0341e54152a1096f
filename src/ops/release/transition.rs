//! From the revision that is there to the one that is wanted: survey, check, build.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use helmchart::Chart;
use serde_json::Value;

use super::render::Renderer;
use super::survey::Survey;
use super::values::{self, Resolved, Verdicts};
use super::{ChangeOptions, build, checks};
use crate::base::text::some_of;
use crate::cluster::{Discovery, Identity, Resource, View};
use crate::crd::Crd;
use crate::gitops::Controller;
use crate::gitops::argo::Argo;
use crate::helm::manifest::{self, Placed};
use crate::helm::{History, Record, Release, owner};
use crate::object::ObjectId;
use crate::plan::{Code, Finding, Operation, Plan, Severity, Stage, Waivers};
use crate::steps::rights;
use crate::{Error, Result};

/// The cluster and the release as they are.
#[derive(Clone)]
pub struct ReleaseState {
    pub identity: Identity,
    pub discovery: Discovery,
    pub history: History,
    /// The records of [`History::present`].
    pub present: Vec<Record>,
    pub donor: Option<Donor>,
    /// Those that it gives or takes, in the order of their IDs.
    pub passes: Vec<Pass>,
    /// The base revision's chart with its subcharts, which no record has.
    pub chart: Option<Arc<Chart>>,
    /// The one whose upgrade is planned, in place of chartup's own.
    pub controller: Option<Controller>,
    /// The user is known to have every right, so none needs to be asked for.
    pub may_do_all: bool,
}

/// An object that one release of a stack stops rendering and another starts to. The first leaves it, and the second takes it.
#[derive(Clone)]
pub struct Pass {
    pub id: ObjectId,
    pub from: Release,
    pub to: Release,
    /// What `from` has rendered it as.
    pub manifest: Option<Value>,
}

/// Whom the release may take objects from.
#[derive(Clone, Default)]
pub struct Donor {
    /// `None` for objects that belong to no release.
    pub release: Option<Release>,
    /// What it renders them as.
    pub objects: Vec<Placed>,
    /// The release is the donor itself under a new name: the history and the present records are the donor's.
    pub moves: bool,
    /// Objects that are no concern of the upgrade, because other steps deal with them.
    pub spared: HashSet<ObjectId>,
    /// Objects that are judged as if they were pruned, and that other steps copy and then delete.
    pub carried: HashSet<ObjectId>,
    /// Objects that other steps make ahead of the upgrade, and that undoing takes back.
    pub arriving: HashSet<ObjectId>,
    /// The labels and annotations for a namespace that has to be made.
    pub namespace: Value,
}

impl Donor {
    /// A CRD from a `crds/` is nobody's, so any donor may give it.
    pub fn gives(&self, live: &Value) -> bool {
        match (&self.release, owner(live)) {
            (Some(release), Some(_)) => release.owns(live),
            (Some(_), None) => ObjectId::of(live).is_crd(),
            (None, owner) => owner.is_none(),
        }
    }
}

impl ReleaseState {
    pub fn release(&self) -> &Release {
        &self.history.release
    }

    /// The release whose objects the present records describe.
    pub fn origin(&self) -> &Release {
        self.donor.iter().filter(|donor| donor.moves).find_map(|donor| donor.release.as_ref()).unwrap_or(self.release())
    }

    pub fn argo(&self) -> Option<&Argo> {
        self.controller.as_ref()?.argo()
    }

    /// A present record's objects, as they were applied.
    pub fn placed(&self, record: &Record) -> Result<Vec<Placed>> {
        if self.argo().is_none() {
            return manifest::placed_objects(record, self.origin(), &self.discovery);
        }
        let objects = manifest::parse(record.manifest(), "what Argo CD has applied")?;
        Ok(objects
            .into_iter()
            .filter_map(|it| manifest::place(it, self.release().home(), &self.discovery).ok())
            .collect())
    }

    pub fn is_moving(&self) -> bool {
        self.origin() != self.release()
    }

    /// It and its donor, each as `namespace/name`.
    pub fn own_releases(&self) -> Vec<String> {
        self.donor
            .iter()
            .filter_map(|donor| donor.release.as_ref())
            .chain([self.release()])
            .map(Release::to_string)
            .collect()
    }

    pub fn spares(&self, id: &ObjectId) -> bool {
        self.donor.as_ref().is_some_and(|donor| donor.spared.contains(id))
            || self.pass(id).is_some_and(|pass| pass.from == *self.release())
    }

    fn pass(&self, id: &ObjectId) -> Option<&Pass> {
        self.passes.binary_search_by(|pass| pass.id.cmp(id)).ok().map(|at| &self.passes[at])
    }

    /// The pass that makes an object the release's.
    pub fn arrival(&self, id: &ObjectId) -> Option<&Pass> {
        self.pass(id).filter(|pass| pass.to == *self.release())
    }

    /// Whether an object is the release's, or is given to it.
    pub fn holds(&self, live: &Value) -> bool {
        self.release().owns(live)
            || self.argo().is_some_and(|argo| argo.owns(live))
            || self.donor.as_ref().is_some_and(|donor| donor.gives(live))
            || self.arrival(&ObjectId::of(live)).is_some_and(|pass| pass.from.owns(live))
    }

    /// The third release that an object belongs to.
    pub fn rival(&self, live: &Value) -> Option<String> {
        owner(live).filter(|_| !self.holds(live))
    }

    pub fn base(&self) -> Option<&Record> {
        let base = self.history.base()?.number;
        self.present.iter().find(|record| record.revision() == base)
    }

    /// The revision that undoing goes back to.
    pub fn good(&self) -> Option<&Record> {
        self.present.first().filter(|record| record.was_good())
    }
}

/// The revision that is wanted.
pub struct Goal {
    pub operation: Operation,
    /// Pending.
    pub record: Record,
    /// The CRDs that are no part of the manifest.
    pub folder_crds: Vec<Value>,
    /// For the record once it is deployed.
    pub description: Option<String>,
    pub create_namespace: bool,
    /// The names of the chart and its enabled subcharts.
    pub charts: Vec<String>,
    /// Pending revisions of dead runs, to be marked as failed.
    pub abandon_pending: bool,
    pub recall: FromBackups,
    /// By the CRD's name and the object's uid, each custom resource that gets fields back: as it was pruned, and whole.
    pub refills: Refills,
    pub findings: Vec<Finding>,
    pub remarks: Vec<String>,
    /// The Secrets that get new generated values in place of their live ones.
    pub regenerated: BTreeSet<ObjectId>,
    /// By Secret, the generated keys that a controller does not keep.
    pub regenerated_keys: BTreeMap<ObjectId, Vec<String>>,
    /// What has rendered it, unless it is a stored revision.
    pub renderer: Option<Renderer>,
    /// Where its values are from, in the same case.
    pub values: Option<Resolved>,
}

pub type Refills = HashMap<String, HashMap<String, Vec<(Value, Value)>>>;

/// What a rollback takes from the backups of the runs that it reverses.
#[derive(Default)]
pub struct FromBackups {
    /// Each backup with a CRD that its run applied, newest first.
    pub prunings: Vec<(String, Value)>,
    /// CRDs that those runs added.
    pub added_crds: Vec<String>,
    /// The backups of those that failed, with no success since.
    pub failed: Vec<String>,
    /// The custom resources in these that have gone.
    pub vanished: Vec<ObjectId>,
}

impl Goal {
    pub fn new(operation: Operation, record: Record, folder_crds: Vec<Value>) -> Self {
        let charts = vec![record.chart_name().to_owned()];
        let (description, create_namespace, abandon_pending, recall, refills, findings, remarks) = Default::default();
        Self {
            operation,
            record,
            folder_crds,
            description,
            create_namespace,
            charts,
            abandon_pending,
            recall,
            refills,
            findings,
            remarks,
            regenerated: BTreeSet::new(),
            regenerated_keys: BTreeMap::new(),
            renderer: None,
            values: None,
        }
    }

    /// The hook events before and after the objects are applied.
    pub fn events(&self) -> [&'static str; 2] {
        match self.operation {
            Operation::Install => ["pre-install", "post-install"],
            Operation::Rollback => ["pre-rollback", "post-rollback"],
            _ => ["pre-upgrade", "post-upgrade"],
        }
    }
}

/// All that a check or the builder may look at.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub view: &'a View,
    pub state: &'a ReleaseState,
    pub goal: &'a Goal,
    pub survey: &'a Survey,
    pub options: &'a ChangeOptions,
}

impl<'a> Facts<'a> {
    pub fn namespace(self) -> &'a str {
        self.state.release().home()
    }

    pub fn waivers(self) -> Waivers {
        self.options.waivers().within(self.state.release().home())
    }
}

/// A release's way to another revision, observed and checked. It can be a plan of its own, or part of a larger one.
pub struct Transition<'a> {
    view: &'a View,
    state: &'a ReleaseState,
    goal: &'a Goal,
    options: &'a ChangeOptions,
    pub survey: Survey,
    pub findings: Vec<Finding>,
    verdicts: Verdicts,
}

impl<'a> Transition<'a> {
    pub async fn plan(view: &View, state: &ReleaseState, goal: &Goal, options: &ChangeOptions) -> Result<Plan> {
        let transition = Transition::examine(view, state, goal, options).await?;
        let mut plan = Plan::new(goal.operation, transition.title(), state.identity.clone(), options.settings());
        transition.add_to(&mut plan, Vec::new())?;
        Ok(transition.conclude(plan).await.finish(options.show_secrets))
    }

    pub async fn examine(
        view: &'a View,
        state: &'a ReleaseState,
        goal: &'a Goal,
        options: &'a ChangeOptions,
    ) -> Result<Self> {
        if options.test && !(options.hooks && options.wait) {
            let error = Error::new("--test runs the chart's test hooks once the release is ready");
            return Err(error.with_hint("leave out --no-hooks and --no-wait, or --test"));
        }
        let of_objects = async {
            let survey = Survey::take(view, state, goal, options).await?;
            let facts = Facts { view, state, goal, survey: &survey, options };
            let (dry_run, found) = futures::try_join!(checks::dry_run(facts), checks::all(facts))?;
            Ok((survey, dry_run, found))
        };
        let of_values = async {
            match goal.values.as_ref().zip(goal.renderer.as_ref()) {
                Some((resolved, renderer)) => values::judge(resolved, renderer, state, Some(&goal.record)).await,
                None => Ok(Verdicts::default()),
            }
        };
        let (mut verdicts, (mut survey, dry_run, mut found)) = futures::try_join!(of_values, of_objects)?;
        // What is wrong with a workload is wrong with its pods too.
        let is_refused = |it: &Finding| {
            dry_run.findings.iter().any(|own| own.code == Code::Rejected && own.blocks() && own.objects == it.objects)
        };
        found.retain(|it| it.code != Code::PodRejected || !is_refused(it));
        survey.learn(dry_run.results);
        let drift = checks::drift(Facts { view, state, goal, survey: &survey, options });
        let of_values = std::mem::take(&mut verdicts.findings);
        let findings =
            [of_values, goal.findings.clone(), survey.findings.clone(), dry_run.findings, found, drift].concat();
        Ok(Self { view, state, goal, options, survey, findings, verdicts })
    }

    fn facts(&self) -> Facts<'_> {
        Facts { view: self.view, state: self.state, goal: self.goal, survey: &self.survey, options: self.options }
    }

    pub fn title(&self) -> String {
        build::title(self.facts())
    }

    /// Adds its stages after those that the plan has, with `before_wait` once its objects are applied.
    pub fn add_to(&self, plan: &mut Plan, before_wait: Vec<Stage>) -> Result<()> {
        plan.findings.splice(0..0, self.findings.iter().cloned());
        (plan.preview.keys, plan.preview.defaults) = (self.verdicts.keys.clone(), self.verdicts.defaults.clone());
        build::add(plan, self.facts(), before_wait)
    }

    /// Checks the rights for all of the plan's steps, and waives what the user has allowed.
    pub async fn conclude(&self, mut plan: Plan) -> Plan {
        let survey = &self.survey;
        let mut needs = plan.needs(|id| survey.live.contains_key(id));
        for (resource, namespace) in
            survey.unreadable.iter().filter(|(resource, _)| *resource != Resource::namespaces())
        {
            needs.add(&["get"], &resource.target(namespace, ""));
        }
        for crd in survey.crds.iter().filter_map(|name| survey.live.get(&ObjectId::crd(name))).map(Crd) {
            needs.add(&["list"], &crd.resource(crd.storage()).target("", ""));
        }
        if self.state.controller.is_some() {
            let unread = some_of(survey.unreadable.iter().map(|(resource, _)| resource.qualified()), 8);
            let finding = Finding::not_checked(format!("the live {unread}"), "these credentials cannot read them");
            plan.findings.extend((!unread.is_empty()).then(|| finding.at(Severity::Warning)));
        } else if !self.view.is_offline() && !self.state.may_do_all {
            plan.findings.extend(rights::check(self.view, &needs, self.options.for_review).await);
        }
        plan.waive(&self.options.waivers());
        plan
    }
}
