//! Asks the server, by dry runs, what each object would become and whether it would have it.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::crds::dropped_stored_versions;
use crate::Result;
use crate::base::text::{flag, shorten, some_of};
use crate::cluster::{ApiError, ApiResult, Backend, CONCURRENCY, ErrorKind, Patch, Resource, Target, Writer};
use crate::graph::Served;
use crate::helm::manifest::Placed;
use crate::object::merge::merge_patch;
use crate::object::normalise::drop_nulls;
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId, immutable, is_built_in};
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};

#[derive(Default)]
pub struct DryRun {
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

pub async fn dry_run(facts: Facts<'_>) -> Result<DryRun> {
    let Facts { view, survey, state, .. } = facts;
    let obstacles = survey.items.iter().filter_map(|item| obstacle(item, state.is_moving()));
    if view.is_offline() {
        let refusals = survey.items.iter().filter_map(|item| known_refusal(item, facts));
        return Ok(DryRun { results: Vec::new(), findings: refusals.chain(obstacles).collect() });
    }
    // Objects of a CRD that changes are judged on the client: the server knows only the old schema.

    let is_answerable = |target: &Target| {
        survey.changing_crd(&target.resource).is_none()
            && view.coming_crd(&target.resource).is_none()
            && view.server_of(&target.resource.group).is_none()
            && !survey.is_unreadable(target)
    };
    let items =
        survey.items.iter().enumerate().filter(|(_, item)| item.changes_live() && is_answerable(&item.apply.target));
    let try_one = |(position, item)| async move {
        let writer = view.dry_run();
        (position, item, try_strictly(&writer, item).await, writer.warnings())
    };
    let tries: Vec<_> = items.map(try_one).collect();
    let is_served = |resource: &Resource| {
        let by_hook = |hook: &Placed| hook.target.id() == ObjectId::crd(&resource.qualified());
        !survey.hooks.iter().any(by_hook) || state.discovery.find(&resource.api_version(), &resource.kind).is_some()
    };
    let hooks = survey.hooks.iter().filter(|hook| is_answerable(&hook.target) && is_served(&hook.target.resource));
    let hook_tries: Vec<_> = hooks
        .map(|hook| async move {
            let writer = view.dry_run();
            (&hook.target, try_create(&writer, &hook.target, &hook.object).await, writer.warnings())
        })
        .collect();
    // In no order, so that a large CRD does not hold up the small objects behind it.
    let (mut tried, hooks_tried) = futures::join!(
        stream::iter(tries).buffer_unordered(CONCURRENCY).collect::<Vec<_>>(),
        stream::iter(hook_tries).buffered(CONCURRENCY).collect::<Vec<_>>()
    );

    tried.sort_by_key(|(position, ..)| *position);

    let (mut dry_run, mut errors) = (DryRun::default(), Vec::new());
    let mut warned = BTreeMap::<_, Vec<_>>::new();
    let of_items = tried.iter().map(|(_, item, _, warnings)| (&item.apply.target, warnings));
    for (target, warnings) in of_items.chain(hooks_tried.iter().map(|(target, _, warnings)| (*target, warnings))) {
        warnings.iter().for_each(|warning| warned.entry(warning.clone()).or_default().push(target.id()));
    }
    dry_run.findings.extend(warned.into_iter().map(|(warning, ids)| {
        Finding::new(
            Code::ServerWarning,
            format!("the server says of {}: {}", some_of(&ids, 2), shorten(&warning, 600)),
            "",
        )
        .about(ids)
    }));
    for (position, item, (result, unknown_fields), _) in tried {
        if let Some(fields) = unknown_fields {
            let message = format!("the server does not know {fields} of {}, and would drop that", item.id());
            dry_run.findings.push(
                Finding::new(Code::Rejected, message, "look for a misspelt or misplaced key")
                    .at(Severity::Warning)
                    .about([item.id()]),
            );
        }
        match result {
            Ok(Some(result)) if item.live.is_some() && !item.apply.recreate => dry_run.results.push((position, result)),
            Ok(_) => {}
            Err(error) => {
                dry_run.findings.extend(known_refusal(item, facts).filter(|_| error.is_denied()));
                errors.push((&item.apply.target, error));
            }
        }
    }
    errors.extend(hooks_tried.into_iter().filter_map(|(target, result, _)| Some((target, result.err()?))));
    let (mut unknown, coming) = (BTreeMap::<_, Vec<_>>::new(), coming(facts));
    let mut backends = HashMap::new();
    for (target, error) in errors {
        if error.is_cut_off() {
            return Err(error.into());
        }
        let mut backend = None;
        if let Some(webhook) = error.unanswered() {
            if !backends.contains_key(&webhook) {
                backends.insert(webhook.clone(), view.backend_of(&webhook).await);
            }
            backend = backends[&webhook].as_ref();
        }
        match judge(target, &error, backend, &coming, facts) {
            Judgement::Refused(finding) => dry_run.findings.push(finding.about([target])),
            Judgement::Unknown(why) => unknown.entry(why).or_default().push(target.id()),
            Judgement::Fine => {}
        }
    }
    for (why, ids) in unknown {
        dry_run
            .findings
            .push(Finding::not_checked(format!("whether the server accepts {}", some_of(&ids, 2)), why).about(ids));
    }
    dry_run.findings.extend(obstacles);
    Ok(dry_run)
}

/// What can be told without the server.
fn known_refusal(item: &Item, facts: Facts) -> Option<Finding> {
    let fields = some_of(immutable::changed(item.live.as_ref().filter(|_| !item.apply.recreate)?, &item.planned), 3);
    (!fields.is_empty()).then(|| unchangeable(&item.id(), &format!("{fields} is immutable"), facts).about([item.id()]))
}

/// Also gives the fields that the server does not know. Helm 3 drops these in silence, so they are no blocker.
async fn try_strictly(dry_run: &Writer, item: &Item) -> (ApiResult<Option<Value>>, Option<String>) {
    match try_item(&dry_run.strict(), item).await {
        Err(error) if error.kind == ErrorKind::UnknownFields => {
            let fields = some_of(error.unknown_fields(), 3);
            (try_item(dry_run, item).await, Some(fields).filter(|fields| !fields.is_empty()))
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
        Err(error) if error.is_invalid() && !matches!(error.kind, ErrorKind::Immutable | ErrorKind::UnknownFields) => {
            dry_run.patch(target, "", Patch::Apply(&item.apply.object)).await.map(|_| None).map_err(|_| error)
        }
        result => result.map(Some),
    }
}

/// By name, the objects that the run is going to create.
fn coming(Facts { survey, goal, state, .. }: Facts) -> HashMap<String, Vec<ObjectId>> {
    let created = survey.items.iter().filter(|item| item.live.is_none()).map(Item::id);
    let hooks = survey.hooks.iter().map(|hook| hook.target.id());
    let namespace = goal.create_namespace.then(|| Resource::namespaces().target("", state.release().home()).id());
    let mut coming = HashMap::<_, Vec<_>>::new();
    namespace
        .into_iter()
        .chain(created)
        .chain(hooks)
        .chain(state.donor.iter().flat_map(|donor| donor.arriving.clone()))
        .for_each(|id| coming.entry(id.name.clone()).or_default().push(id));
    coming
}

fn judge(
    target: &Target,
    error: &ApiError,
    backend: Option<&Backend>,
    coming: &HashMap<String, Vec<ObjectId>>,
    facts: Facts,
) -> Judgement {
    let (Facts { view, survey, state, .. }, id) = (facts, target.id());
    let behind = backend.map(|backend| format!(": {}", backend.state())).unwrap_or_default();
    let cause = error.cause() + &behind;
    let mut named = error.missing().filter_map(|word| coming.get(word)).flatten();
    let holds_webhook = |object: &Value| Webhook::all_of(object).any(|it| error.webhook() == Some(it.name()));
    let is_own = || {
        let mut manifests =
            survey.items.iter().map(|it| &it.apply.object).chain(survey.earlier.iter().flatten().map(|it| &it.object));
        manifests.any(holds_webhook)
            || survey.webhooks.all.iter().any(|it| error.webhook() == Some(it.webhook().name()))
            || backend.and_then(|it| it.service.as_ref()).is_some_and(|service| state.holds(service))
    };
    let has_new_judge = || {
        let (judges, rolling_out) = (survey.webhooks.judging(&target.resource), survey.rolling_out());
        let changes = |it: &&Served| it.depends_on(&rolling_out);
        let is_judged_no_more = !judges.iter().any(|it| error.webhook() == Some(it.webhook().name()));
        !is_built_in(&id.group)
            && !survey.hooks.iter().any(|it| it.target == *target)
            && (is_judged_no_more || judges.iter().any(changes))
    };
    let is_recreated = || {
        survey.items.iter().any(|item| item.apply.recreate && item.id() == id)
            || survey.hooks.iter().any(|hook| hook.target == *target)
    };
    if error.is_denied() {
        match state.controller {
            Some(_) => Judgement::Unknown("that takes a dry run, which needs the right to write them".into()),
            // The check of permissions names these, all at once.
            None => Judgement::Fine,
        }
    } else if let Some(other) = named.find(|other| **other != id) {
        Judgement::Unknown(format!("{}/{} does not exist yet", other.kind, other.name))
    } else if let Some(release) = view.fixer_of(error) {
        Judgement::Unknown(format!("that depends on {release}, which comes first"))
    } else if error.kind == ErrorKind::ConversionDown || (error.is_webhook_down() && is_own()) {
        Judgement::Unknown(format!("a webhook that the run may fix does not answer{behind}"))
    } else if error.kind == ErrorKind::PolicyRefusal && is_own() && has_new_judge() {
        let why = format!("the run replaces the webhook that refuses it now: {cause}");
        Judgement::Refused(Finding::not_checked(format!("whether the server accepts {id}"), why).at(Severity::Warning))
    } else if error.kind == ErrorKind::NoDryRun || (error.may_pass() && !error.is_webhook_down()) {
        Judgement::Unknown(cause)
    } else if matches!(error.kind, ErrorKind::Allocated | ErrorKind::QuotaExceeded)
        && (state.is_moving() || is_recreated())
    {
        Judgement::Unknown("the object that it replaces still holds what it needs".into())
    } else if error.kind == ErrorKind::Immutable {
        Judgement::Refused(unchangeable(&id, &cause, facts))
    } else {
        let hint = if error.misses_namespace() {
            "create the namespace; --create-namespace makes the release's own"
        } else if error.is_webhook_down() {
            "bring that webhook up first"
        } else {
            "change the values or the chart"
        };
        Judgement::Refused(Finding::new(Code::Rejected, format!("the server would refuse {id}: {cause}"), hint))
    }
}

fn unchangeable(id: &ObjectId, cause: &str, facts: Facts) -> Finding {
    let name = if id.namespace == facts.namespace() { format!("{}/{}", id.kind, id.name) } else { id.to_string() };
    let hint = match &*id.kind {
        _ if id.is_crd() || id.holds_data() => "keep the old value; recreating it would delete its data".into(),
        "StatefulSet" => format!("{} recreates it, and keeps its pods and volumes", flag("recreate", &name)),
        "Deployment" | "DaemonSet" => {
            format!("{} deletes and recreates it, so that all of its pods stop at once", flag("recreate", &name))
        }
        _ if !is_built_in(&id.group) => {
            format!("{} deletes and recreates it, which sets off its finalizers", flag("recreate", &name))
        }
        _ => format!("{} deletes and recreates it", flag("recreate", &name)),
    };
    Finding::new(Code::ImmutableField, format!("{id} cannot be changed in place: {cause}"), hint)
}

/// What the server accepts, but cannot end well.
fn obstacle(item: &Item, pods_go_first: bool) -> Option<Finding> {
    let (id, live) = (item.id(), item.live.as_ref()?);
    if live.is_terminating() && !id.is_crd() {
        let hint = "wait until it has gone, or check its finalizers";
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
