//! Whether Flux or Argo CD would undo the run, or fail at its own.

use serde_json::Value;

use crate::base::text::some_of;
use crate::gitops::{Controller, Manager, argo, flux};
use crate::helm::Release;
use crate::object::{Fields, ObjectId};
use crate::ops::release::Survey;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};

pub async fn check(Facts { view, state, survey, .. }: Facts<'_>) -> Vec<Finding> {
    if let Some(controller) = &state.controller {
        return replacements(controller, survey);
    }
    if view.is_offline() {
        return Vec::new();
    }
    // Argo CD's objects have none of Helm's marks.
    let is_taken = |live: &Value| !ObjectId::of(live).is_crd() && argo::tracker(live).is_some();
    let own = |release: &Release, live: &Value| release.owns(live) || is_taken(live);
    let mut findings = Vec::new();
    for release in [state.release()].into_iter().chain(state.donor.iter().filter_map(|donor| donor.release.as_ref())) {
        let objects: Vec<_> = survey
            .items
            .iter()
            .filter_map(|item| item.live.as_ref())
            .chain(survey.pruned.iter().map(|it| &it.live))
            .filter(|live| own(release, live))
            .collect();
        let managers = Manager::all_of(&view.present(), &state.discovery, release, &objects).await;
        findings.extend(managers.iter().map(|manager| finding(release, manager)));
    }
    findings
}

/// The server has filled in a claim's volume and a Job's selector, and neither can go.
fn replacements(controller: &Controller, survey: &Survey) -> Vec<Finding> {
    let replaced = survey.items.iter().filter(|item| !item.id().is_crd() && controller.replaces(&item.apply.object));
    let (mut findings, mut others) = (Vec::new(), Vec::new());
    for (item, live) in replaced.filter_map(|item| Some((item, item.live.as_ref()?))) {
        let id = item.id();
        let loses = |field: &str| !live["spec"][field].is_null() && item.apply.object["spec"][field].is_null();
        if (id.is("", "PersistentVolumeClaim") && loses("volumeName")) || (id.is("batch", "Job") && loses("selector")) {
            let message = format!("{} would replace {id} whole, which the server refuses", controller.name());
            findings.push(Finding::new(Code::ImmutableField, message, "switch replacing off").about([id]));
        } else {
            others.push(id);
        }
    }
    let what = format!("what others have set in {}", some_of(&others, 3));
    let unknown = Finding::not_checked(what, format!("{} replaces them whole, so that would go", controller.name()));
    if !others.is_empty() {
        findings.push(unknown.at(Severity::Warning).about(others));
    }
    findings
}

fn finding(release: &Release, manager: &Manager) -> Finding {
    let id = manager.id();
    let (name, namespace) = (&id.name, &id.namespace);
    let whose = format!("{}'s {id}", if id.kind == flux::KIND { "Flux" } else { "Argo CD" });
    let (severity, message, hint) = match manager {
        Manager::Found(it) if it.flag("/spec/suspend") || (id.kind == argo::KIND && !argo::syncs_itself(it)) => (
            Severity::Warning,
            format!("{whose} manages release {release}, and undoes this run when it next acts"),
            "make the same change in Git before then".into(),
        ),
        Manager::Found(_) => {
            let stop = match &*id.kind {
                flux::KIND => format!("`flux suspend helmrelease {name} -n {namespace}`"),
                _ => format!("`argocd app set {namespace}/{name} --sync-policy none`"),
            };
            let hint = format!(
                "make the change in Git, where `chartup plan --gitops` checks it; or suspend it first with {stop}"
            );
            (Severity::Blocker, format!("{whose} manages release {release}, and would undo this run"), hint)
        }
        Manager::Absent(_) => (
            Severity::Warning,
            format!(
                "the objects of release {release} are marked by {whose}, which does not manage it from this cluster"
            ),
            "if it does from another, suspend it there first".into(),
        ),
        Manager::Unreadable(_, error) => (
            Severity::Blocker,
            format!(
                "the objects of release {release} are marked by {whose}, which may undo this run, and cannot be read: {error}"
            ),
            "get the right to read it; if it is suspended, pass --allow managed-elsewhere".into(),
        ),
    };
    Finding::new(Code::ManagedElsewhere, message, hint).at(severity).about([id])
}
