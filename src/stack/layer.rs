//! A plan as the releases after it see it.

use super::recipe::Recipe;
use crate::cluster::{ComingCrd, Fate, Layer};
use crate::crd::Crd;
use crate::crd::policy::{self, CrdPolicy};
use crate::helm::Release;
use crate::object::{Fields, ObjectId};
use crate::plan::{Action, Change, Plan, Step};

pub fn of(release: &Release, plan: &Plan, recipe: &Recipe) -> Layer {
    let changes: Vec<_> = plan.preview.changes.iter().collect();
    let fate = |change: &Change| match change.action {
        Action::Create => Fate::Created,
        Action::Delete => Fate::Deleted,
        Action::Change | Action::Recreate | Action::Adopt => Fate::Changed,
    };
    let reshapes =
        |id: &ObjectId| changes.iter().any(|it| it.id == *id && (it.action == Action::Create || !it.schema.is_empty()));
    let mut layer = Layer {
        release: release.to_string(),
        fates: changes.iter().map(|change| (change.id.clone(), fate(change))).collect(),
        open_groups: if changes.is_empty() { Vec::new() } else { operator_groups(plan, recipe) },
        ..Layer::default()
    };
    for step in plan.steps() {
        let Step::Apply(apply) = step else { continue };
        let (id, object) = (apply.target.id(), &apply.object);
        if id.kind == "APIService" {
            layer.open_groups.push(object.text("/spec/group").into());
        } else if id.is_crd() && reshapes(&id) {
            let crd = Crd(object);
            let served = crd.served().map(|version| crd.resource(version)).collect();
            layer.crds.push(ComingCrd {
                definition: object.clone(),
                group: crd.group().into(),
                kind: crd.kind().into(),
                served,
            });
        }
        layer.manifests.insert(id, (apply.previous.clone(), object.clone()));
    }
    layer
}

fn operator_groups(plan: &Plan, recipe: &Recipe) -> Vec<String> {
    let Recipe::Upgrade(upgrade) = recipe else { return Vec::new() };
    let known =
        policy::known(upgrade.chart.name()).into_iter().flat_map(|known| known.groups).map(|it| (*it).to_owned());
    let is_operators = plan.preview.crd_policy.as_ref().is_some_and(|choice| choice.policy == CrdPolicy::Operator);
    known.chain(upgrade.request.options.crd_groups.clone()).filter(|_| is_operators).collect()
}
