//! The release's webhooks as undoing will leave them, and the CRDs that depend on its present operator.

use crate::cluster::{Target, View};
use crate::crd::Crd;
use crate::graph::{self, Graph, Webhooks};
use crate::object::{ObjectId, is_built_in};
use crate::plan::{Finding, Severity, Step};
use crate::steps::undo::{Converted, Past, SideEffects};

/// Adds the CRDs to `side_effects`.
pub async fn observe(view: &View, past: &Past<'_>, side_effects: &mut SideEffects) -> Webhooks {
    let is_own = |id: &ObjectId| past.plan.steps().filter_map(Step::target).any(|target| target.id() == *id);
    let has_worked = past.begun.iter().any(|(step, _)| step.target().is_some());
    let crds: Vec<_> =
        past.before.keys().filter(|id| has_worked && id.is_crd()).map(|id| Target::crd(&id.name)).collect();
    match view.get_many(&crds).await {
        Ok(crds) => {
            for live in crds.into_values() {
                let Some(service) = Crd(&live).converter().filter(is_own) else { continue };
                let is_down = view.backend(&service).await.is_ok_and(|backend| backend.is_down())
                    || Crd(&live).fails_to_convert(view).await;
                side_effects.converted.push(Converted { live, is_down });
            }
        }
        Err(error) => side_effects
            .findings
            .push(Finding::not_checked("what the operator has made of its CRDs", error).at(Severity::Warning)),
    }

    let has_custom = past.before.keys().any(|id| id.is_crd() || !is_built_in(&id.group));
    let services: Vec<_> = past.before.keys().filter(|id| has_custom && id.is("", "Service")).cloned().collect();
    let listed = graph::webhooks_calling(view, &services).await;
    side_effects.findings.extend(listed.as_ref().err().map(Finding::unlisted_webhooks));
    let mut outside = listed.unwrap_or_default();
    outside.retain(|it| !is_own(&it.target.id()));
    Graph::from_iter(outside.iter().map(|it| &it.live).chain(past.before.values())).webhooks()
}
