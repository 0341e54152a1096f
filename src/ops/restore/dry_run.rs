//! Asks the server, before the first write, whether it would take what a restore sends.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::build::wanted;
use super::item::{Fate, Item};
use super::survey::Survey;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{ApiError, ApiResult, CONCURRENCY, ErrorKind, Listing, Patch, Resource, View};
use crate::object::merge::merge_patch;
use crate::object::quantity::amount;
use crate::object::recreate::as_new;
use crate::object::secrets::Secrets;
use crate::object::{Fields, ObjectId, claim, common_namespace, intent, take};
use crate::plan::{Code, Finding, Severity};
use crate::steps::revert::create_at_any_address;

pub async fn check(view: &View, survey: &Survey) -> Result<Vec<Finding>> {
    let is_changing =
        |id: &ObjectId| survey.find(id).is_some_and(|it| it.fate != Fate::Leave && it.fate != Fate::Finish);
    let (mut kinds, mut untried) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for item in survey.items.iter().filter(|it| !matches!(it.fate, Fate::Leave | Fate::Finish)) {
        let namespace = Resource::namespaces().target("", &item.target.namespace).id();
        let crd = ObjectId::crd(&item.target.resource.qualified());
        if survey.find(&namespace).is_some_and(Item::is_gone) {
            untried.insert(namespace);
        } else if is_changing(&crd) {
            untried.insert(crd);
        } else {
            kinds.entry((&item.target.resource, &item.target.namespace)).or_default().push(item);
        }
    }
    // The first of each kind goes ahead, so that a webhook which does not answer is not waited for again and again.
    let firsts = attempts(view, kinds.values().map(|items| items[0]).collect()).await;
    let silent: HashSet<_> =
        firsts.iter().filter(|(_, error)| error.is_webhook_down()).map(|(item, _)| &item.target.resource).collect();
    let rest = kinds.iter().filter(|((resource, _), _)| !silent.contains(resource)).flat_map(|(_, items)| &items[1..]);
    let rest = attempts(view, rest.copied().collect()).await;

    let coming: HashSet<_> = survey
        .items
        .iter()
        .filter(|it| it.fate == Fate::Create && !it.is_custom())
        .map(|it| &*it.target.name)
        .collect();
    let mut refusals = BTreeMap::<_, (Finding, Vec<_>)>::new();
    for (item, error) in firsts.into_iter().chain(rest) {
        if error.is_cut_off() {
            return Err(error.into());
        }
        let lacks_what_comes = error.missing().any(|name| name != item.target.name && coming.contains(name));
        let Some(finding) = judge(item, &error).filter(|_| !lacks_what_comes) else { continue };
        let key = (finding.code.to_string(), &item.target.resource, finding.message.replace(&item.target.name, ""));
        refusals.entry(key).or_insert((finding, Vec::new())).1.push(item.id());
    }
    let named = |(finding, ids): (Finding, Vec<ObjectId>)| {
        Finding { message: finding.message.replacen("{}", &some_of(&ids, 3), 1), ..finding }.about_many(&ids)
    };
    let mut findings: Vec<_> = refusals.into_values().map(named).collect();
    if findings.iter().all(|it| it.severity != Severity::Blocker) {
        findings.extend(over_quota(view, survey).await);
    }
    if !untried.is_empty() {
        findings.push(Finding::not_checked(
            format!("whether the server takes the objects of {}", some_of(&untried, 3)),
            "that comes back first",
        ));
    }
    Ok(findings)
}

/// Gives those that fail.
async fn attempts<'a>(view: &View, items: Vec<&'a Item>) -> Vec<(&'a Item, ApiError)> {
    let attempt = |item: &'a Item| async move { Some((item, attempt(view, item).await.err()?)) };
    let attempts: Vec<_> = items.chunks(1000).collect();
    let mut failed = Vec::new();
    for some in attempts {
        let mut results = stream::iter(Vec::from_iter(some.iter().map(|item| attempt(item)))).buffered(CONCURRENCY);
        while let Some(result) = results.next().await {
            failed.extend(result);
            // Each of the others would wait for the server in its turn.
            if failed.last().is_some_and(|(_, error)| error.is_cut_off()) {
                return failed;
            }
        }
    }
    failed
}

async fn attempt(view: &View, item: &Item) -> ApiResult<()> {
    let writer = view.dry_run().impatient();
    let ownerless = |mut object: Value| {
        take(&mut object, &["metadata", "ownerReferences"]);
        object
    };
    match item.live() {
        None => create_at_any_address(&writer, &item.target, &ownerless(as_new(&item.saved()))).await.map(drop),
        Some(live) => {
            let [from, to] = [&live, &wanted(item, &live)].map(|it| ownerless(intent(&as_new(it))));
            writer.patch(&item.target, "", Patch::Merge(&merge_patch(&from, &to))).await.map(drop)
        }
    }
}

/// Its message has `{}` for the objects.
fn judge(item: &Item, error: &ApiError) -> Option<Finding> {
    let secrets = Secrets::of(&item.saved());
    let cause = secrets.hide_text(&error.cause());
    Some(match error.kind {
        // The checks of rights and of namespaces name these, and the run waits for what is being deleted.
        ErrorKind::Denied | ErrorKind::NamespaceTerminating | ErrorKind::AlreadyExists => return None,
        ErrorKind::WebhookDown | ErrorKind::ConversionDown | ErrorKind::CacheStarting => {
            Finding::not_checked("whether the server takes {}", cause).with_hint("the run waits for that webhook")
        }
        ErrorKind::Immutable => Finding::new(
            Code::ImmutableField,
            format!("{{}} cannot be changed back: {cause}"),
            "delete it first, and restore it then",
        ),
        _ if error.kind == ErrorKind::NoDryRun || error.may_pass() => {
            Finding::not_checked("whether the server takes {}", cause)
        }
        _ => Finding::new(
            Code::Rejected,
            format!("the server would refuse {{}}: {cause}"),
            "fix that, or leave it out by --kind or --name",
        ),
    })
}

/// A dry run sees each object alone, and a quota counts them all.
async fn over_quota(view: &View, survey: &Survey) -> Vec<Finding> {
    let coming: Vec<_> =
        survey.items.iter().filter(|it| it.fate == Fate::Create && !it.target.namespace.is_empty()).collect();
    let Some(namespace) = common_namespace(coming.iter().map(|it| &*it.target.namespace)) else { return Vec::new() };
    let quotas = match view.list(&Listing::of(&Resource::core("ResourceQuota")).within(namespace)).await {
        Ok(quotas) => quotas,
        Err(error) => return vec![Finding::not_checked("whether the quotas have room for all objects", error)],
    };
    let mut findings = Vec::new();
    for quota in quotas.iter().filter(|it| it["spec"]["scopes"].is_null() && it["spec"]["scopeSelector"].is_null()) {
        for (key, hard) in quota.entries("/status/hard") {
            let shares = coming
                .iter()
                .filter(|it| it.target.namespace == quota.namespace())
                .filter_map(|it| Some((it.id(), share(it, key)?)));
            let (ids, shares): (Vec<_>, Vec<f64>) = shares.unzip();
            let used = &quota["status"]["used"][key];
            if !ids.is_empty()
                && amount(hard).is_some_and(|hard| amount(used).unwrap_or_default() + shares.iter().sum::<f64>() > hard)
            {
                let message = format!(
                    "{} has no room for all of {}: {key} is limited to {}, with {} used",
                    ObjectId::of(quota),
                    some_of(&ids, 3),
                    hard.text(""),
                    used.text("")
                );
                findings.push(Finding::new(Code::Rejected, message, "raise the quota first").about_many(&ids));
            }
        }
    }
    findings
}

/// What an object takes of a quota's resource.
fn share(item: &Item, key: &str) -> Option<f64> {
    let name = item.target.resource.qualified();
    let is_of_type = |kinds: &[&str]| item.is("Service") && kinds.contains(&item.saved().text("/spec/type"));
    match key {
        "requests.storage" if item.is("PersistentVolumeClaim") => amount(item.saved().at(claim::SIZE)),
        "services.loadbalancers" => is_of_type(&["LoadBalancer"]).then_some(1.0),
        "services.nodeports" => is_of_type(&["LoadBalancer", "NodePort"])
            .then(|| item.saved().items("/spec/ports").iter().filter(|it| it["nodePort"].is_number()).count() as f64),
        _ => (key.strip_prefix("count/").unwrap_or(key) == name).then_some(1.0),
    }
}
