//! Asks the server, by dry runs, what each object would become and whether it would have it.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::crds::dropped_stored_versions;
use crate::Result;
use crate::cluster::{ApiError, ApiResult, CONCURRENCY, Cluster, Patch, Resource, Target, Writer};
use crate::object::merge::merge_patch;
use crate::object::normalise::drop_nulls;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};
use crate::text::{shorten, some_of};
use crate::upgrade::foresight::misses;
use crate::upgrade::survey::Item;
use crate::upgrade::transition::Facts;

const STRICT_REFUSAL: &str = "strict decoding error";

#[derive(Default)]
pub struct Rehearsal {
    /// By their position among the items, what the objects that change would become.
    pub results: Vec<(usize, Value)>,
    pub findings: Vec<Finding>,
}

enum Judgement {
    Refused(Finding),
    /// The dry run says nothing about the real write, for this reason.
    Unknown(String),
    Fine,
}

pub(in crate::upgrade) async fn rehearse(cluster: &Cluster, facts: Facts<'_>) -> Result<Rehearsal> {
    let survey = facts.survey;
    // Objects of a CRD that changes are judged on the client: the server knows only the old schema.
    let foresight = &facts.standing.foresight;
    let is_answerable = |target: &Target| {
        survey.changing_crd(&target.resource).is_none()
            && foresight.crd_of(&target.resource).is_none()
            && foresight.server_of(&target.resource.group).is_none()
            && !survey.is_unreadable(target)
    };
    let items =
        survey.items.iter().enumerate().filter(|(_, item)| item.changes_live() && is_answerable(&item.apply.target));
    let tries: Vec<_> =
        items.map(|(position, item)| async move { (position, item, try_strictly(cluster, item).await) }).collect();
    let hooks = survey.hooks.iter().filter(|hook| is_answerable(&hook.target));
    let hook_tries: Vec<_> = hooks
        .map(|hook| async move { (&hook.target, try_create(&cluster.dry_run(), &hook.target, &hook.object).await) })
        .collect();
    // In no order, so that a large CRD does not hold up the small objects behind it.
    let (mut tried, hooks_tried) = futures::join!(
        stream::iter(tries).buffer_unordered(CONCURRENCY).collect::<Vec<_>>(),
        stream::iter(hook_tries).buffered(CONCURRENCY).collect::<Vec<_>>()
    );

    tried.sort_by_key(|(position, ..)| *position);

    let (mut rehearsal, mut errors) = (Rehearsal::default(), Vec::new());
    for (position, item, (result, unknown_fields)) in tried {
        if let Some(fields) = unknown_fields {
            let message = format!("the server does not know {fields} of {}, and would drop that", item.id());
            rehearsal.findings.push(
                Finding::new(Code::Rejected, message, "look for a misspelt or misplaced key")
                    .at(Severity::Warning)
                    .about([item.id()]),
            );
        }
        match result {
            Ok(Some(result)) if item.live.is_some() && !item.apply.recreate => {
                rehearsal.results.push((position, result))
            }
            Ok(_) => {}
            Err(error) => errors.push((&item.apply.target, error)),
        }
    }
    errors.extend(hooks_tried.into_iter().filter_map(|(target, result)| Some((target, result.err()?))));
    let (mut unknown, coming) = (BTreeMap::<_, Vec<_>>::new(), coming(facts));
    for (target, error) in errors {
        if error.code == 0 || error.code == 401 {
            return Err(error.into());
        }
        match judge(target, &error, &coming, facts) {
            Judgement::Refused(finding) => rehearsal.findings.push(finding.about([target])),
            Judgement::Unknown(why) => unknown.entry(why).or_default().push(target.id()),
            Judgement::Fine => {}
        }
    }
    for (why, ids) in unknown {
        rehearsal
            .findings
            .push(Finding::not_checked(format!("whether the server accepts {}", some_of(&ids, 2)), why).about(ids));
    }
    rehearsal.findings.extend(survey.items.iter().filter_map(|item| obstacle(item, facts.standing.is_moving())));
    Ok(rehearsal)
}

/// Also gives the fields that the server does not know. Helm 3 drops these in silence, so they are no blocker.
async fn try_strictly(cluster: &Cluster, item: &Item) -> (ApiResult<Option<Value>>, Option<String>) {
    match try_item(&cluster.dry_run().strict(), item).await {
        Err(error) if error.message.contains(STRICT_REFUSAL) => {
            let listed =
                error.message.rsplit(STRICT_REFUSAL).next().unwrap_or_default().split("unknown field ").skip(1);
            let fields = some_of(listed.filter_map(|field| field.split('"').nth(1)), 3);
            (try_item(&cluster.dry_run(), item).await, Some(fields).filter(|fields| !fields.is_empty()))
        }
        result => (result, None),
    }
}

async fn try_create(dry_run: &Writer, target: &Target, object: &Value) -> ApiResult<Option<Value>> {
    let mut object = object.clone();
    drop_nulls(&mut object);
    match dry_run.create(target, &object).await {
        // The server looks for the name last, so all else has passed.
        Err(error) if error.already_exists() => Ok(None),
        result => result.map(Some),
    }
}

async fn try_item(dry_run: &Writer, item: &Item) -> ApiResult<Option<Value>> {
    let target = &item.apply.target;
    let Some(live) = item.live.as_ref().filter(|_| !item.apply.recreate && dropped_stored_versions(item).is_empty())
    else {
        return try_create(dry_run, target, &item.apply.object).await.map(|_| None);
    };
    // A large schema costs the server far less to take whole than to patch. But the user may only have the right to patch.
    if item.id().is_crd()
        && let Ok(result) = dry_run.replace(target, "", &item.planned).await
    {
        return Ok(Some(result));
    }
    // Not an apply: that would remove nothing yet, and so be refused where the real one is not.
    match dry_run.patch(target, "", Patch::Merge(&merge_patch(live, &item.planned))).await {
        Err(error) if error.is_invalid() && !error.is_immutable() && !error.message.contains(STRICT_REFUSAL) => {
            dry_run.patch(target, "", Patch::Apply(&item.apply.object)).await.map(|_| None).map_err(|_| error)
        }
        result => result.map(Some),
    }
}

/// By name, the objects that the run is going to create.
fn coming(Facts { survey, goal, standing, .. }: Facts) -> HashMap<String, Vec<ObjectId>> {
    let created = survey.items.iter().filter(|item| item.live.is_none()).map(Item::id);
    let hooks = survey.hooks.iter().map(|hook| hook.target.id());
    let namespace =
        goal.create_namespace.then(|| Resource::namespaces().target("", &standing.release().namespace).id());
    let mut coming = HashMap::<_, Vec<_>>::new();
    namespace
        .into_iter()
        .chain(created)
        .chain(hooks)
        .for_each(|id| coming.entry(id.name.clone()).or_default().push(id));
    coming
}

fn judge(target: &Target, error: &ApiError, coming: &HashMap<String, Vec<ObjectId>>, facts: Facts) -> Judgement {
    let (Facts { survey, standing, .. }, id, cause) = (facts, target.id(), plain(&error.message));
    let mut named = error.message.split(['"', ' ']).filter_map(|word| coming.get(word)).flatten();
    let renders_webhook = |item: &Item| {
        item.apply
            .object
            .items("/webhooks")
            .iter()
            .any(|hook| error.message.contains(&format!("\"{}\"", hook.text("/name"))))
    };
    let is_recreated = survey.items.iter().any(|item| item.apply.recreate && item.id() == id)
        || survey.hooks.iter().any(|hook| hook.target == *target);
    if error.is_denied() {
        // The check of permissions names these, all at once.
        Judgement::Fine
    } else if let Some(other) = named.find(|other| **other != id && misses(&error.message, other)) {
        Judgement::Unknown(format!("{}/{} does not exist yet", other.kind, other.name))
    } else if let Some(release) = standing.foresight.mender_of(&error.message) {
        Judgement::Unknown(format!("that depends on {release}, which comes first"))
    } else if error.is_webhook_down() && (error.is_conversion_failure() || survey.items.iter().any(renders_webhook)) {
        Judgement::Unknown("a webhook that the upgrade may mend does not answer".into())
    } else if error.message.contains("does not support dry run")
        || error.is_conflict()
        || (error.code >= 429 && !error.is_invalid() && !error.is_webhook_down())
    {
        Judgement::Unknown(cause)
    } else if (is_recreated || standing.is_moving())
        && (error.message.contains("already allocated") || error.message.contains("exceeded quota"))
    {
        Judgement::Unknown("the object that it replaces still holds what it needs".into())
    } else if error.is_immutable() {
        let name = if id.namespace == standing.release().namespace {
            format!("{}/{}", id.kind, id.name)
        } else {
            id.to_string()
        };
        let hint = match &*id.kind {
            _ if id.is_crd() || id.holds_data() => "keep the old value; making it anew would delete its data".into(),
            "StatefulSet" => format!("--recreate {name} makes it anew, and keeps its pods and volumes"),
            _ => format!("--recreate {name} deletes it and makes it anew"),
        };
        Judgement::Refused(Finding::new(
            Code::ImmutableField,
            format!("{id} cannot be changed in place: {cause}"),
            hint,
        ))
    } else {
        let hint = if error.is_not_found() && error.message.starts_with("namespaces") {
            "create the namespace; --create-namespace makes the release's own"
        } else {
            "change the values or the chart"
        };
        Judgement::Refused(Finding::new(Code::Rejected, format!("the server would refuse {id}: {cause}"), hint))
    }
}

/// The server's message without the name at its start, and without whole objects quoted in it.
fn plain(message: &str) -> String {
    let message = message.split_once(" is invalid: ").map_or(message, |(_, causes)| causes);
    static QUOTED: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r#"Invalid value: "?(?:[\w.*\[\]]*\{.*?\}|\[.*?\])"?: "#).expect("the pattern is valid")
    });
    shorten(QUOTED.replace_all(message, "").lines().next().unwrap_or_default(), 400)
}

/// What the server accepts, but cannot end well.
fn obstacle(item: &Item, pods_go_first: bool) -> Option<Finding> {
    let (id, live) = (item.id(), item.live.as_ref()?);
    if live.is_terminating() && !id.is_crd() {
        let hint = "wait until it has gone, or see to its finalizers";
        return Some(
            Finding::new(Code::Rejected, format!("{id} is being deleted, and would be gone after the upgrade"), hint)
                .about([id]),
        );
    }
    let labels = live.at("/spec/template/metadata/labels");
    let selects_old_pods =
        item.apply.object.entries("/spec/selector/matchLabels").all(|(key, value)| labels[key] == *value);
    (item.apply.recreate
        && id.is("apps", "StatefulSet")
        && !pods_go_first
        && !selects_old_pods
        && live.int("/status/replicas") > 0)
        .then(|| {
            let message =
                format!("the new selector of {id} does not match its pods, which would stay and block their own names");
            Finding::new(Code::ImmutableField, message, "scale it to zero first; its volumes stay").about([id])
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_object_is_left_out() {
        let message = r#"Deployment.apps "a" is invalid: spec.selector: Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#;
        assert_eq!(super::plain(message), "spec.selector: field is immutable");
    }
}
