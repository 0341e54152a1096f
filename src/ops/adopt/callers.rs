//! Webhooks and APIServices outside a release's manifest, which call the Services that it moves.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::Result;
use crate::cluster::{Discovery, Target, View};
use crate::graph::{self, CallingWebhooks};
use crate::object::merge::merge_patch;
use crate::object::{Fields, ObjectId};
use crate::ops::release::Survey;
use crate::plan::{Action, Change, Phase, Plan, ReleaseStep, Stage, Step};
use crate::steps::stop;

/// Objects that get another address, by their old one.
pub type Moves = BTreeMap<ObjectId, ObjectId>;

pub struct Callers {
    services: Moves,
    /// Each is taken down, since it would refuse what it guards while its pods are away.
    pub admission: Vec<CallingWebhooks>,
    /// CRDs and APIServices.
    others: Vec<(Target, Value)>,
}

impl Callers {
    pub async fn find(view: &View, discovery: &Discovery, services: Moves) -> Result<Self> {
        let old = BTreeSet::from_iter(services.keys().cloned());
        let admission = graph::webhooks_calling(view, &Vec::from_iter(old.clone())).await?;
        let found = graph::dependents(view, discovery, &old).await?.found.into_iter();
        let found = found.filter(|it| ObjectId::of(it).is_crd() || it.kind() == "APIService");
        let others =
            found.filter_map(|it| Some((discovery.preferred(it.group(), it.kind())?.target_of(&it), it))).collect();
        Ok(Self { services, admission, others })
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.admission.iter().map(|it| &it.target).chain(self.others.iter().map(|it| &it.0)).map(Target::id)
    }

    /// The object with its calls going to the Services' new addresses.
    fn repointed(&self, object: &Value) -> Value {
        let admission = (0..object.items("/webhooks").len()).map(|at| format!("/webhooks/{at}/clientConfig/service"));
        let (mut moved, others) = (object.clone(), ["/spec/conversion/webhook/clientConfig/service", "/spec/service"]);
        for place in admission.chain(others.map(Into::into)) {
            let (namespace, name) = (object.at(&place).text("/namespace"), object.at(&place).text("/name"));
            let Some((_, new)) = self.services.iter().find(|(old, _)| old.namespace == namespace && old.name == name)
            else {
                continue;
            };
            if let Some(service) = moved.pointer_mut(&place) {
                json_patch::merge(service, &json!({"namespace": new.namespace, "name": new.name}));
            }
            for key in ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"] {
                if let Some(source) = object.annotation(key).strip_prefix(&format!("{namespace}/")) {
                    moved["metadata"]["annotations"][key] = format!("{}/{source}", new.namespace).into();
                }
            }
        }
        moved
    }

    /// For the CRDs and APIServices that the upgrade leaves pointing at the old place.
    pub fn repoint(&self, plan: &mut Plan, survey: &Survey) -> Stage {
        let (after, mut steps) = (survey.after(), Vec::new());
        for (target, live) in self.others.iter().filter(|(target, _)| !survey.is_pruned(&target.id())) {
            let object = after.get(&target.id()).unwrap_or(live);
            let patch = merge_patch(object, &self.repointed(object));
            if patch != json!({}) {
                steps.push(stop::patch(plan, target, live, patch, Action::Change));
            }
        }
        Stage { phase: Phase::Work, title: "Point callers at the new Services".into(), steps }
    }

    /// Once the new pods are ready. `rendered` has the configurations that are the chart's.
    pub fn put_back(&self, plan: &mut Plan, rendered: &HashSet<ObjectId>, repointed: Vec<Target>) {
        let services = || Vec::from_iter(self.services.values().cloned());
        let crds = repointed.into_iter().filter(|target| target.id().is_crd());
        let mut trials: Vec<_> =
            crds.map(|crd| ReleaseStep::TryWebhooks { crd: crd.name, services: services() }).collect();
        let mut steps = Vec::new();
        for CallingWebhooks { target, live, others } in
            self.admission.iter().filter(|it| !rendered.contains(&it.target.id()))
        {
            let object = self.repointed(live);
            plan.preview.changes.retain(|change| change.id != target.id());
            plan.preview.changes.push(Change::between(target.id(), live, &object));
            // An operator that registers itself has done so by then, with its new certificate.
            steps.push(match others.is_empty() {
                true => Step::Create { target: target.clone(), object },
                false => Step::Patch {
                    target: target.clone(),
                    patch: json!({"webhooks": object["webhooks"]}),
                    as_helm: false,
                },
            });
            trials.push(ReleaseStep::TryAdmission { configuration: target.clone(), services: services() });
        }
        plan.stage(Phase::Work, "Put back webhooks", steps);
        let waits = plan.settings.wait;
        plan.stage(Phase::Work, "Try the webhooks", trials.into_iter().filter(|_| waits).map(Step::Release));
    }
}
