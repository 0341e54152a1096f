//! Empties a node through the eviction API.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use serde_json::Value;

use super::deadline::Deadline;
use super::holds;
use crate::base::text::some_of;
use crate::cluster::{ApiError, ApiResult, ErrorKind, Listing, Resource};
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::budget::covers;
use crate::ops::nodes::fleet::topology::is_cordoned;
use crate::ops::nodes::fleet::{Fleet, Part, pod};
use crate::plan::Code;
use crate::plan::node::DrainPolicy;
use crate::runner::Run;
use crate::{Error, Result};

/// A pod may have been on its way when the node was cordoned. More of one owner's are no accident.
const MOST_RETURNS: usize = 2;

async fn leaving(run: &Run, node: &str) -> ApiResult<Vec<Value>> {
    run.view.list_where(&Listing::of(&Resource::pods()).where_field("spec.nodeName", node), pod::leaves).await
}

/// `nodes` are all that are being emptied.
pub async fn evict(run: &Run, node: &str, nodes: &[String], policy: &DrainPolicy) -> Result<()> {
    let mut deadline = Deadline::new(run, "fix what holds these pods, or raise the timeout");
    let mut pods = deadline.ask(|| leaving(run, node)).await?;
    let mut seen: HashSet<String> = pods.iter().map(|pod| pod.uid().into()).collect();
    let (mut returns, mut budgets) = (HashMap::<String, usize>::new(), None);
    while !pods.is_empty() {
        let holds = deadline.ask(|| holds::read(&run.view, &pods, nodes, policy)).await?;
        for pod in pods.iter().filter(|pod| holds.get(pod.uid()).is_none_or(|hold| !hold.finishes)) {
            refuse_loss(pod, policy, pod::is_bare(pod))?;
        }
        for pod in pods.iter().filter(|pod| seen.insert(pod.uid().into())) {
            let times = returns.entry(pod.text("/metadata/ownerReferences/0/uid").into()).or_default();
            *times += 1;
            if *times > MOST_RETURNS {
                return Err(Error::new(format!("pods such as {} keep coming back to it", ObjectId::of(pod)))
                    .with_hint("they name the node, or tolerate its cordon; change that in their owner"));
            }
        }
        let mut reasons: Vec<_> = pods.iter().filter_map(|pod| Some(holds.get(pod.uid())?.why.clone())).collect();
        reasons.dedup();
        pods.retain(|pod| !holds.contains_key(pod.uid()));
        let answers = deadline.ask(|| ask_to_leave(run, &pods)).await?;
        for (pod, answer) in pods.iter().zip(answers) {
            let id = ObjectId::of(pod);
            match answer {
                Ok(()) => reasons.push(format!("{id} is stopping")),
                Err(error) if error.kind == ErrorKind::BudgetRefusal => {
                    if budgets.is_none() {
                        budgets = Some(Fleet::read(&run.view, &[Part::Budgets]).await.unwrap_or_default().budgets);
                    }
                    let budget = budgets.iter().flatten().find(|budget| covers(budget, pod));
                    let budget = budget.map_or("its disruption budget".into(), |it| ObjectId::of(it).to_string());
                    reasons.insert(0, format!("{id} is held by {budget}"));
                }
                Err(error) if is_worth_waiting(&error) => reasons.insert(0, format!("{id}: {error}")),
                Err(error) => return Err(Error::from(error).context(id)),
            }
        }
        deadline.wait(reasons).await?;
        pods = deadline.ask(|| leaving(run, node)).await?;
    }
    Ok(())
}

async fn ask_to_leave(run: &Run, pods: &[Value]) -> ApiResult<Vec<ApiResult<()>>> {
    let mut requests = Vec::new();
    for pod in pods {
        let (writer, target) = (run.writer(), Resource::pods().target_of(pod));
        requests
            .push(async move { if pod.is_terminating() { Ok(()) } else { writer.evict(&target, pod.uid()).await } });
    }
    Ok(join_all(requests).await)
}

pub fn is_worth_waiting(error: &ApiError) -> bool {
    // The pods of a namespace that is being deleted go by themselves.
    error.kind == ErrorKind::NamespaceTerminating || error.may_pass()
}

/// The plan has named the losses that it saw, but a pod may have come since.
pub fn refuse_loss(pod: &Value, policy: &DrainPolicy, is_final: bool) -> Result<()> {
    let (what, flag) = match () {
        () if policy.waivers.permits(Code::DataDeleted, ObjectId::of(pod)) => return Ok(()),
        () if is_final => ("nothing would make it again", "--allow data-deleted"),
        () if pod::has_scratch_data(pod) && !policy.delete_emptydir_data => {
            ("the data in its emptyDir would be lost", "--delete-emptydir-data")
        }
        () => return Ok(()),
    };
    Err(Error::new(format!("{} is on the node, and {what}", ObjectId::of(pod)))
        .with_hint(format!("move it by hand, or accept the loss with {flag}")))
}

pub async fn verify(run: &Run, nodes: &[String]) -> Result<()> {
    for node in nodes {
        if run.view.get(&Resource::nodes().target("", node)).await?.is_some_and(|live| !is_cordoned(&live)) {
            return Err(
                Error::new(format!("somebody has uncordoned {node}")).with_hint("find out who, then drain it again")
            );
        }
        let pods = leaving(run, node).await?;
        if !pods.is_empty() {
            return Err(Error::new(format!("{node} has pods again: {}", some_of(pods.iter().map(ObjectId::of), 5)))
                .with_hint("they name the node, or tolerate its cordon; change that in their owner"));
        }
    }
    Ok(())
}
