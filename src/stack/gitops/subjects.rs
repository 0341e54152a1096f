//! Which HelmReleases and Applications an input is about.

use std::collections::BTreeSet;

use serde_json::Value;

use super::input::Lookup;
use super::{GitOps, flux};
use crate::base::text::some_of;
use crate::gitops;
use crate::helm::Release;
use crate::object::{Fields, ObjectId, set};
use crate::plan::{Finding, Severity};
use crate::{Error, Result};

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

pub fn is_helm_release(object: &Value) -> bool {
    (object.group(), object.kind()) == (gitops::flux::GROUP, gitops::flux::KIND)
}

fn is_application(object: &Value) -> bool {
    (object.group(), object.kind()) == (gitops::argo::GROUP, gitops::argo::KIND)
}

pub fn release_of(subject: &Value) -> Release {
    match is_helm_release(subject) {
        true => gitops::flux::release(subject),
        false => gitops::argo::release(subject, gitops::argo::sources(subject).first().unwrap_or(&Value::Null)),
    }
}

/// The input's HelmReleases and Applications, and the cluster's HelmReleases that read from it. One that has left it is
/// given as being deleted.
pub fn subjects(asked: &GitOps, lookup: Lookup, live: &[&Value]) -> Result<(Vec<Value>, Vec<Finding>)> {
    let (mut all, mut findings) = (Vec::<Value>::new(), Vec::new());
    for mut subject in asked.objects.iter().filter(|it| is_helm_release(it) || is_application(it)).cloned() {
        if subject.namespace().is_empty() {
            let namesakes: Vec<_> = live
                .iter()
                .filter(|it| (it.kind(), it.name()) == (subject.kind(), subject.name()))
                .map(|it| it.namespace())
                .collect();
            let namespace = match namesakes[..] {
                [only] => only,
                _ if namesakes.is_empty() || namesakes.contains(&&*asked.namespace) => &asked.namespace,
                _ => {
                    return Err(Error::new(format!(
                        "{} has no namespace, and several have one of its name",
                        ObjectId::of(&subject)
                    ))
                    .with_hint("name it with -n"));
                }
            };
            set(&mut subject, &["metadata", "namespace"], namespace);
        }
        if all.iter().any(|other| ObjectId::of(other) == ObjectId::of(&subject) && other["spec"] != subject["spec"]) {
            return Err(Error::new(format!("the input has two different {}", ObjectId::of(&subject)))
                .with_hint("give the build of one cluster"));
        }
        all.retain(|other| ObjectId::of(other) != ObjectId::of(&subject));
        all.push(subject);
    }
    let given: BTreeSet<_> = all.iter().map(ObjectId::of).collect();
    let (inside, outside): (Vec<&&Value>, Vec<_>) = live.iter().partition(|it| given.contains(&ObjectId::of(it)));
    // `flux build` marks all that it gives, which is the whole of its Kustomization.
    let whole: BTreeSet<_> =
        asked.objects.iter().filter_map(parent).filter(|(namespace, _)| !namespace.is_empty()).collect();
    let is_pruned = |it: &Value| {
        let is_spared = it.flag("/spec/suspend") || [it.label(PRUNE), it.annotation(PRUNE)].contains(&"disabled");
        is_helm_release(it) && !is_spared && parent(it).is_some_and(|it| whole.contains(&it))
    };
    let (deleted, outside): (Vec<&&Value>, Vec<&&Value>) = outside.into_iter().partition(|it| is_pruned(it));
    let parents: BTreeSet<_> = inside.iter().filter_map(|it| parent(it)).collect();
    let newcomers = Vec::from_iter(given.iter().filter(|id| inside.iter().all(|it| ObjectId::of(it) != **id)));
    let may_be_gone = |it: &Value| {
        parent(it).is_some_and(|it| parents.contains(&it))
            || newcomers.iter().any(|id| id.name == it.name() && id.kind == it.kind())
    };
    let gone: Vec<_> = outside.iter().filter(|it| may_be_gone(it)).map(|it| ObjectId::of(it)).collect();
    for mut subject in deleted.into_iter().map(|it| (*it).clone()) {
        set(&mut subject, &["metadata", "deletionTimestamp"], jiff::Timestamp::now().to_string());
        all.push(subject);
    }
    if !gone.is_empty() && asked.only.is_empty() {
        let why =
            "the input lacks them, though it has a sibling or a namesake; if they are deleted, so are their objects";
        findings.push(Finding::not_checked(some_of(&gone, 10), why).at(Severity::Warning).about(gone));
    }
    let reads_input =
        |it: &Value| is_helm_release(it) && flux::references(it).iter().any(|id| lookup.given(id).is_some());
    all.extend(outside.into_iter().filter(|it| reads_input(it)).map(|it| (*it).clone()));
    let sets: Vec<_> = asked.objects.iter().filter(|it| it.kind() == "ApplicationSet").map(ObjectId::of).collect();
    if !sets.is_empty() {
        let finding =
            Finding::not_checked(some_of(&sets, 10), "only Argo CD runs the generators").at(Severity::Warning);
        findings.push(finding.with_hint("give the output of `argocd appset generate -o yaml`").about(sets));
    } else if all.is_empty() {
        findings.push(
            Finding::not_checked("the input", "it has no HelmRelease or Application, and none reads from it")
                .at(Severity::Warning),
        );
    }
    let is_named = |subject: &Value, word: &String| {
        [subject.name(), &release_of(subject).name, &release_of(subject).to_string()].contains(&word.as_str())
    };
    if let Some(word) = asked.only.iter().find(|word| !all.iter().any(|subject| is_named(subject, word))) {
        return Err(Error::new(format!("--only {word}: the input has nothing of that name")));
    }
    all.retain(|subject| asked.only.is_empty() || asked.only.iter().any(|word| is_named(subject, word)));
    Ok((all, findings))
}

/// The Kustomization or Application that applies it.
fn parent(live: &Value) -> Option<(&str, &str)> {
    let of_flux = ["namespace", "name"].map(|key| live.label(&format!("kustomize.toolkit.fluxcd.io/{key}")));
    gitops::argo::tracker(live).map(|name| ("", name)).or(Some(of_flux.into())).filter(|(_, name)| !name.is_empty())
}
