//! Gives a release's own dead webhook an exemption, and takes it away again. Like the Lease, these writes are the runner's own.

use std::collections::BTreeSet;
use std::sync::PoisonError;

use serde_json::Value;

use super::{Event, Objects, Run};
use crate::base::error::Read;
use crate::cluster::{ApiResult, Resource, Target, Writer};
use crate::graph;
use crate::object::managed::CHARTUP;
use crate::object::selector::selects;
use crate::object::webhook::{Exemption, Webhook};
use crate::object::{Fields, ObjectId};
use crate::store::JournalEntry;
use crate::{Error, Result};

/// Cleans the configurations of exemptions that a dead run has left, so that no backup holds one, and gives their addresses.
pub fn take_leftovers(state: &mut Objects) -> Vec<Target> {
    let kinds = Resource::webhook_configurations();
    let clean = |(id, live): (&ObjectId, &mut Value)| {
        let resource = kinds.iter().find(|resource| id.is(&resource.group, &resource.kind))?;
        Exemption::remove_all(live).then(|| resource.target("", &id.name))
    };
    state.iter_mut().filter_map(clean).collect()
}

impl Run {
    /// Lasts until the end of the stage. Tells whether it could be given.
    pub(super) async fn exempt(
        &self,
        target: &Target,
        is_meant: impl Fn(Webhook) -> bool,
        exemption: &Exemption,
    ) -> Result<bool> {
        let noted = self.journal.commit(JournalEntry::SetAside { target: target.clone() }).await;
        // A full disk must not keep the cluster from being put back. The next run finds the exemption in any case.
        if self.journal.progress().undoing.is_none() {
            noted?;
        }
        self.set_aside.lock().unwrap_or_else(PoisonError::into_inner).insert(target.clone());
        let given = self.edit_webhooks(target, |live| exemption.add_to(live, &is_meant)).await;
        let whom = match exemption {
            Exemption::Pods { service: Some(_), .. } => "its own pods",
            Exemption::Pods { .. } => "the pods of a Job",
            Exemption::Writes { .. } => "the writes of this stage",
        };
        self.emit(Event::Warning(match &given {
            Ok(()) => format!("a webhook of {target} does not answer, and is set aside for {whom}"),
            Err(error) => format!("a webhook of {target} does not answer, and cannot be set aside: {error}"),
        }));
        Ok(given.is_ok())
    }

    /// An operator whose webhook judges its own pods could never come up again once it is down, nor could a hook run before it.
    pub async fn let_pods_start(&self, workload: &Value) -> Result<()> {
        let is_job = workload.kind() == "Job";
        let services = match is_job {
            true => {
                let all = self.view.webhook_configurations(|_| true).await.unwrap_or_default();
                let judges = all.iter().flat_map(|(_, live)| Webhook::all_of(live));
                judges.filter_map(|it| it.service().filter(|id| judges_pods(it, id))).collect::<BTreeSet<_>>()
            }
            false => graph::services_selecting(&self.view, workload).await.unwrap_or_default().into_iter().collect(),
        };
        for (id, configurations) in
            services.iter().map(|id| (id, self.view.webhook_configurations(|it| judges_pods(it, id))))
        {
            let Ok(configurations) = configurations.await else { continue };
            let Some(backend) = self.view.backend(id).await.ok().filter(|backend| backend.is_down()) else { continue };
            let Some(service) = backend.service.filter(|service| self.is_own(service)) else { continue };
            let namespace = self.view.read(&Resource::namespaces().target("", workload.namespace())).await;
            let is_meant = |webhook: Webhook| {
                let takes = |selector: &Value, object| selector.is_null() || selects(selector, object);
                judges_pods(webhook, id)
                    && takes(&webhook.0["objectSelector"], workload.at("/spec/template"))
                    && !matches!(&namespace, Read::Known(it) if !takes(&webhook.0["namespaceSelector"], it))
            };
            let (labels, service) = match is_job {
                true => (workload["spec"]["selector"]["matchLabels"].clone(), None),
                false => (service["spec"]["selector"].clone(), Some(id.name.clone())),
            };
            let exemption = Exemption::Pods { namespace: workload.namespace().into(), labels, service };
            for (target, live) in configurations {
                let mut exempted = live.clone();
                exemption.add_to(&mut exempted, is_meant);
                if exempted != live {
                    self.exempt(&target, is_meant, &exemption).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn put_webhooks_back(&self) -> Result<()> {
        let targets = self.set_aside.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for target in targets {
            self.edit_webhooks(&target, |live| _ = Exemption::remove_all(live))
                .await
                .map_err(|error| Error::from(error).context(format!("cannot take the exemption out of {target}")))?;
            self.set_aside.lock().unwrap_or_else(PoisonError::into_inner).remove(&target);
        }
        Ok(())
    }

    async fn edit_webhooks(&self, target: &Target, change: impl Fn(&mut Value)) -> ApiResult<()> {
        let writer = self.cluster.writer(self.fence.clone()).as_manager(CHARTUP);
        let edit = async |_| {
            let Some(live) = self.view.get(target).await? else { return Ok(()) };
            let mut wanted = live.clone();
            change(&mut wanted);
            writer.rewrite(target, "", &live, &wanted).await.map(drop)
        };
        Writer::until_no_conflict(edit).await
    }
}

fn judges_pods(webhook: Webhook, service: &ObjectId) -> bool {
    let kinds = [("", "pods"), ("apps", "replicasets"), ("apps", "controllerrevisions")];
    webhook.service().as_ref() == Some(service)
        && webhook.fails_closed()
        && kinds.iter().any(|(group, plural)| webhook.has_rule_for(group, plural, true))
}
