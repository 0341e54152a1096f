//! Which webhooks the release serves, and which of its custom resources are out of reach without them.

use std::collections::HashSet;

use futures::future::try_join_all;
use serde_json::Value;

use super::{Item, Survey};
use crate::Result;
use crate::cluster::{Listing, View};
use crate::crd::Crd;
use crate::graph::{self, Graph};
use crate::helm::manifest;
use crate::object::ready::{Readiness, is_workload, readiness};
use crate::object::webhook::Webhook;
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::ops::release::Goal;
use crate::plan::Finding;

impl Survey {
    pub(super) async fn read_webhooks(&mut self, view: &View, goal: &Goal) -> Result<()> {
        let crds: Vec<_> = self.crds.iter().filter_map(|name| self.live.get(&ObjectId::crd(name))).collect();
        let reaches = try_join_all(crds.iter().map(|live| reach(view, Crd(live)))).await?;
        for (live, (obstacle, is_unconverted)) in crds.iter().zip(reaches) {
            self.unlistable.extend(obstacle.map(|why| (live.name().to_owned(), why)));
            self.unconverted.extend(is_unconverted.then(|| live.name().to_owned()));
        }

        // Some operators make their configurations themselves.
        let has_custom = !crds.is_empty() || self.items.iter().any(|item| !is_built_in(item.planned.group()));
        let may_matter = has_custom && self.items.iter().any(|item| is_workload(&item.planned) && item.rolls_out());
        let services: Vec<_> = self.after().services().filter(|_| may_matter).map(|(id, _)| id.clone()).collect();
        let listed = graph::webhooks_calling(view, &services).await;
        let unknown = listed.as_ref().err().map(Finding::unlisted_webhooks);
        let mut outside = listed.unwrap_or_default();
        outside.retain(|it| !self.is_pruned(&it.target.id()));

        let planned = self.items.iter().map(|item| &item.planned);
        let all = Graph::from_iter(outside.iter().map(|it| &it.live).chain(crds).chain(planned));
        let mut webhooks = all.webhooks();
        let later = goal
            .record
            .hooks()?
            .into_iter()
            .filter(|hook| hook.events.iter().any(|it| it == "post-upgrade" || it == goal.events()[1]));
        let jobs: Vec<_> = later.flat_map(|hook| manifest::parse(&hook.manifest, "").unwrap_or_default()).collect();
        // Such a webhook cannot answer before a post-hook has run, if this operation has one, so its chart counts on its
        // objects coming first.
        let is_certified_later = |name: &str, webhook: Webhook| {
            !webhook.has_certificate()
                && jobs.iter().filter_map(pod_template).any(|pod| pod["spec"].to_string().contains(name))
        };
        webhooks.all.retain(|served| !is_certified_later(&served.holder.name, served.webhook()));
        self.webhooks = webhooks;
        self.findings.extend(unknown);
        Ok(())
    }

    /// The workloads, configurations and CRDs through which the run changes how webhooks answer.
    pub fn rolling_out(&self) -> HashSet<ObjectId> {
        self.items.iter().filter(|item| item.rolls_out()).map(Item::id).collect()
    }
}

impl Item {
    fn rolls_out(&self) -> bool {
        let differs = |part: fn(&Value) -> Option<&Value>| {
            self.live.as_ref().is_none_or(|live| part(live) != part(&self.planned))
        };
        match self.id() {
            id if id.is_crd() => differs(|crd| crd.get("spec")),
            id if id.is_webhook_configuration() => differs(|configuration| configuration.get("webhooks")),
            id if id.group == "apps" => {
                let is_down = |live| readiness(live) != Readiness::Ready || !crate::object::workload::wants_pods(live);
                self.apply.recreate || differs(pod_template) || self.live.as_ref().is_some_and(is_down)
            }
            _ => false,
        }
    }
}

/// Why a CRD's objects cannot be listed, and whether its conversion webhook is down.
async fn reach(view: &View, live: Crd<'_>) -> Result<(Option<crate::Error>, bool)> {
    let converts = live.converts_by_webhook() && live.versions().count() > 1;
    if !converts && live.served().count() > 0 {
        return Ok((None, false));
    }
    let listed = live.try_fold(view, live.storage(), Listing::metadata_only, |_| Ok(()), |(), _| Ok(())).await?;
    // The check of rights names a denial.
    let obstacle = listed.err().filter(|why| why.unanswered().is_some() || live.served().count() == 0);
    let backend = match live.converter().filter(|_| converts) {
        Some(service) => view.backend(&service).await.ok(),
        None => None,
    };
    Ok((obstacle, backend.is_some_and(|backend| backend.is_down()) || (converts && live.fails_to_convert(view).await)))
}
