//! Tells what a cluster has lost since a backup from what has been changed or removed on purpose.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::prelude::*;
use serde_json::Value;

use super::item::{Choice, Item, Now};
use super::survey::Survey;
use crate::base::text::{count, some_of};
use crate::cluster::Target;
use crate::crd::Crd;
use crate::object::diff::diff;
use crate::object::merge::{by_key, identifying_key};
use crate::object::secrets::is_sensitive_key;
use crate::object::{Fields, ObjectId, managed};
use crate::plan::{Code, Finding, Severity};
use crate::store::Role;

#[derive(Debug, Clone, PartialEq)]
pub enum Loss {
    Gone,
    /// A claim of that name is there, without its volume.
    Volume,
    Fields {
        paths: Vec<String>,
        cause: Cause,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The live CRD has no place for them.
    Pruned,
    /// The object has been recreated without them.
    Recreated,
    /// The CRD has changed twice, so it may have lacked them for a while. Or somebody has removed them.
    Unclear,
}

/// By the items' places.
pub fn losses(survey: &Survey) -> BTreeMap<usize, Loss> {
    let may_count =
        |item: &Item| !item.was_terminating && item.role != Role::Records && !item.id().runs_once() && !item.is("Node");
    let items = || survey.items.iter().enumerate().filter(|(_, item)| may_count(item));
    let mut gone: BTreeSet<_> =
        items().filter(|(_, item)| item.is_gone() && is_loss_in_itself(survey, item)).map(|(at, _)| at).collect();
    // The owner of a lost claim is lost even if it was pruned, and what a lost object owned is lost with it.
    let owners: Vec<_> = gone
        .iter()
        .flat_map(|at| survey.owners_of(&survey.items[*at]))
        .filter(|at| survey.items[*at].is_gone())
        .collect();
    gone.extend(owners);
    loop {
        let has_lost_owner = |(at, item): &(usize, &Item)| {
            item.is_gone() && !gone.contains(at) && survey.owners_of(item).any(|owner| gone.contains(&owner))
        };
        let children: Vec<_> = items().filter(has_lost_owner).map(|(at, _)| at).collect();
        if children.is_empty() {
            break;
        }
        gone.extend(children);
    }
    let mut all: BTreeMap<_, _> = gone.into_iter().map(|at| (at, Loss::Gone)).collect();
    let crds = survey.items.iter().filter(|item| item.role == Role::Crd);
    let crds: HashMap<_, _> = crds.filter_map(|item| Some((&item.target.name, (item.saved(), item.live()?)))).collect();
    for (at, item, live) in items().filter_map(|(at, item)| Some((at, item, item.live()?))) {
        if item.is("PersistentVolumeClaim") && (is_on_another_volume(&item.saved(), &live) || is_stranded(item)) {
            all.insert(at, Loss::Volume);
        } else if item.is("Secret") || item.is("ConfigMap") {
            all.extend(lost_keys(item, &live).map(|loss| (at, loss)));
        } else if item.is_custom() {
            all.extend(lost_fields(item, &live, crds.get(&item.target.resource.qualified())).map(|loss| (at, loss)));
        }
    }
    all
}

fn is_loss_in_itself(survey: &Survey, item: &Item) -> bool {
    if item.is("PersistentVolumeClaim") {
        // An ephemeral one is meant to go with its pod.
        return !item.owners.iter().any(|owner| owner.kind() == "Pod");
    }
    if survey.is_pruned(item) {
        return survey.in_use.contains(&item.id());
    }
    // A living owner makes and drops its children as it sees fit, and a hook comes and goes.
    let is_hook = || !item.is("Secret") && !item.is_custom() && !item.saved().annotation("helm.sh/hook").is_empty();
    item.owners.is_empty() && !item.uid.is_empty() && !is_hook()
}

pub fn is_on_another_volume(saved: &Value, live: &Value) -> bool {
    let volume = saved.text("/spec/volumeName");
    !volume.is_empty() && live.text("/spec/volumeName") != volume
}

/// Whether a claim still names its volume, and is no longer bound to it.
pub fn is_stranded(claim: &Item) -> bool {
    let is_bound = |it: &Value| it["status"]["phase"] == "Bound";
    claim.is("PersistentVolumeClaim")
        && claim.live().is_some_and(|live| {
            !is_bound(&live) && is_bound(&claim.saved()) && !is_on_another_volume(&claim.saved(), &live)
        })
}

/// An owner or a hook makes its object anew as it sees fit, and so may a chart its own ConfigMap's keys.
fn lost_keys(item: &Item, live: &Value) -> Option<Loss> {
    let saved = Some(item.saved())
        .filter(|it| item.is_renewed() && item.owners.is_empty() && it.annotation("helm.sh/hook").is_empty())?;
    let own = if item.is("ConfigMap") && item.release.is_some() { managed::written_by_others(&saved) } else { saved };
    let keys =
        ["data", "binaryData"].into_iter().flat_map(|part| own[part].entries("").map(move |(key, _)| (part, key)));
    let paths: Vec<_> =
        keys.filter(|(part, key)| live[part].get(key).is_none()).map(|(part, key)| format!("{part}.{key}")).collect();
    (!paths.is_empty()).then_some(Loss::Fields { paths, cause: Cause::Recreated })
}

/// `crd` is as it was saved, and as it is.
fn lost_fields(item: &Item, live: &Value, crd: Option<&(Value, Value)>) -> Option<Loss> {
    let saved = item.saved();
    let filled = refilled(&saved, live);
    // Operators drop parts of a status all the time.
    let absent = diff(live, &filled).into_iter().map(|change| change.path).filter(|path| !path.starts_with("status"));
    let (paths, pruned): (Vec<_>, _) =
        (absent.collect(), crd.map(|(was, is)| Crd(is).loses(Crd(was), &saved)).unwrap_or_default());
    let generation = |crd: &Value| crd.int("/metadata/generation");
    match crd {
        _ if !pruned.is_empty() => Some(Loss::Fields { paths: pruned, cause: Cause::Pruned }),
        _ if paths.is_empty() => None,
        _ if item.is_renewed() => item.owners.is_empty().then_some(Loss::Fields { paths, cause: Cause::Recreated }),
        Some((was, is)) if generation(is) > generation(was) + 1 => Some(Loss::Fields { paths, cause: Cause::Unclear }),
        _ => None,
    }
}

/// The live object with the saved fields that it lacks. No value changes, and no list gets an item back.
pub fn refilled(saved: &Value, live: &Value) -> Value {
    fn fill(saved: &Value, live: &mut Value) {
        match (saved, live) {
            (Value::Object(saved), Value::Object(live)) => {
                saved.iter().for_each(|(key, value)| fill(value, live.entry(key).or_insert_with(|| value.clone())));
            }
            (Value::Array(saved), Value::Array(live)) => match identifying_key(&[saved, live]) {
                Some(key) => {
                    let saved = by_key(saved, key);
                    live.iter_mut().for_each(|item| {
                        saved.get(&item[key]).copied().into_iter().for_each(|saved| fill(saved, item))
                    });
                }
                // Without names, an item is known only by having nothing that the saved one in its place lacks.
                None if saved.len() == live.len() => {
                    let pairs = saved
                        .iter()
                        .zip(live)
                        .filter(|(saved, live)| diff(live, saved).iter().all(|it| it.before.is_none()));
                    pairs.for_each(|(saved, live)| fill(saved, live));
                }
                None => {}
            },
            _ => {}
        }
    }
    let mut filled = live.clone();
    let content =
        saved.entries("").filter(|(key, _)| *key != "metadata" && !(*key == "status" && live["status"].is_null()));
    fill(&Value::Object(content.map(|(key, value)| (key.clone(), value.clone())).collect()), &mut filled);
    filled
}

pub fn findings(survey: &Survey) -> Vec<Finding> {
    let (losses, id, mut findings) = (losses(survey), &survey.id, survey.findings.clone());
    let chosen = || survey.items.iter().enumerate().filter(|(_, item)| item.choice != Choice::No);
    let mut gone = BTreeMap::<_, Vec<_>>::new();
    let mut fields = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
    for (item, loss) in chosen().filter_map(|(at, item)| Some((item, losses.get(&at)?))) {
        match loss {
            Loss::Gone => gone.entry(&item.target.resource.kind).or_default().push(item.id()),
            Loss::Volume if is_stranded(item) => {
                let message = format!("{} is no longer bound to its volume", item.target);
                let hint = format!("`chartup restore {id} --lost` binds it again, if the volume's data is still there");
                findings.push(Finding::new(Code::DataDeleted, message, hint).about([&item.target]))
            }
            Loss::Volume => {
                findings.push(Finding { code: Code::DataDeleted, ..super::volumes::on_another_volume(item) })
            }
            Loss::Fields { paths, cause } => {
                let (ids, all) =
                    fields.entry((item.target.resource.qualified(), *cause, item.is_custom())).or_default();
                ids.push(item.id());
                all.extend(paths.iter().take(10));
            }
        }
    }
    let (back, named) =
        (format!("`chartup restore {id} --lost` brings that back"), |ids: &[ObjectId]| some_of(ids, 10));
    for ids in gone.into_values() {
        let message = format!(
            "{} gone: {}",
            if ids.len() == 1 { "1 object has".into() } else { format!("{} objects have", ids.len()) },
            named(&ids)
        );
        findings.push(Finding::new(Code::DataDeleted, message, &back).about(ids));
    }
    for ((crd, cause, is_custom), (ids, paths)) in fields {
        let (why, hint, severity) = match cause {
            Cause::Pruned => (format!("{crd} no longer has a place for that"), make_room(id, &crd), Severity::Blocker),
            Cause::Recreated => ("it was deleted and recreated".into(), back.clone(), Severity::Blocker),
            Cause::Unclear => (
                format!("somebody has removed it, or {crd} has lacked it for a while"),
                back.clone(),
                Severity::Warning,
            ),
        };
        let message = format!(
            "{} gone from {}: {why}",
            some_of(&paths, 5) + if paths.len() == 1 { " has" } else { " have" },
            named(&ids)
        );
        let code = if is_custom { Code::CrFieldLost } else { Code::DataDeleted };
        findings.push(Finding::new(code, message, hint).at(severity).about(ids));
    }

    let pruned: Vec<_> = chosen()
        .filter(|(at, item)| survey.is_pruned(item) && !losses.contains_key(at))
        .map(|(_, item)| item)
        .collect();
    if !pruned.is_empty() {
        let ids: Vec<_> = pruned.iter().map(|item| item.id()).collect();
        let message = format!("a later revision has pruned {}: {}", count(ids.len(), "object"), named(&ids));
        let severity =
            if pruned.iter().any(|it| it.is_custom() || it.is("Secret")) { Severity::Warning } else { Severity::Note };
        let hint = format!("`chartup restore {id} --name NAME` brings one back");
        findings.push(Finding::new(Code::Drift, message, hint).at(severity).about(ids));
    }
    findings.extend(chosen().filter_map(|(_, item)| replaced_values(item, id)));
    let is_uninstalled = |name: &&String| survey.releases.get(*name).is_some_and(|it| it.history.newest().is_none());
    let recorded =
        chosen().filter(|(_, item)| item.role == Role::Records).filter_map(|(_, item)| item.release.as_ref());
    for name in recorded.filter(is_uninstalled).collect::<BTreeSet<_>>() {
        findings.push(Finding::new(Code::DataDeleted, format!("the records of release {name} have gone"), &back));
    }
    let mut unknown = BTreeMap::new();
    for (_, item) in chosen() {
        if let Now::Unknown(why) = &item.now {
            unknown.entry(&item.target.resource).or_insert((why, item.role, Vec::new())).2.push(item.id());
        }
    }
    for (resource, (why, role, ids)) in unknown {
        // What has no namespace is beyond many a user's rights, and is seldom lost on its own.
        let severity =
            if resource.namespaced || role == Role::CustomResources { Severity::Blocker } else { Severity::Warning };
        findings.push(Finding::not_checked(some_of(&ids, 3), why).at(severity).about_many(&ids));
    }
    let gaps =
        survey.gaps.iter().map(|(what, why)| Finding::not_checked(format!("{what}, which the backup lacks"), why));
    findings.extend(gaps.map(|finding| finding.at(Severity::Warning)));
    findings
}

pub fn make_room(backup: &str, crd: &str) -> String {
    format!(
        "give the CRD those fields again first; `chartup restore {backup} --kind crd --name {crd} --overwrite` puts the saved one back, for the whole cluster"
    )
}

/// It may have been rotated on purpose, so this is no loss for certain.
fn replaced_values(item: &Item, backup: &str) -> Option<Finding> {
    let live = Some(item).filter(|it| it.is("Secret") && it.role != Role::Records)?.live()?;
    let saved = Some(item.saved()).filter(|saved| saved["type"] != "kubernetes.io/service-account-token")?;
    let changed: Vec<_> = saved.entries("/data").filter(|(key, value)| live["data"][key] != **value).collect();
    // A file of settings changes with many an upgrade, and an issuer renews its certificates.
    let is_credential = |(key, value): &(&String, &Value)| {
        let text = BASE64_STANDARD.decode(value.text("")).unwrap_or_default();
        let is_file = text.trim_ascii().contains(&b'\n') && !String::from_utf8_lossy(&text).contains("PRIVATE KEY");
        !text.is_empty() && (!is_file || is_sensitive_key(key) || key.contains("encrypt"))
    };
    let is_issued = !saved.annotation("cert-manager.io/certificate-name").is_empty();
    let severity = if !is_issued && changed.iter().any(is_credential) { Severity::Warning } else { Severity::Note };
    let Target { namespace, name, .. } = &item.target;
    let message =
        format!("{} no longer has the saved value of {}", item.target, some_of(changed.iter().map(|it| it.0), 5));
    let hint = format!(
        "if it was not changed on purpose, `chartup restore {backup} -n {namespace} --kind Secret --name {name} --overwrite` puts it back"
    );
    (!changed.is_empty())
        .then(|| Finding::new(Code::SecretRegenerated, message, hint).at(severity).about([&item.target]))
}
