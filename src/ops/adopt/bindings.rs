//! The rights that others have given to the accounts that move.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::inventory::{Inventory, Item, Relation};
use super::relocation::Relocation;
use crate::base::text::some_of;
use crate::cluster::{Discovery, Listing, Patch, Target, View};
use crate::helm::owner;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};

/// They tie an account to a cloud's identity, which in turn names the account's namespace.
const IDENTITIES: [&str; 3] =
    ["eks.amazonaws.com/role-arn", "iam.gke.io/gcp-service-account", "azure.workload.identity/client-id"];

#[derive(Default)]
pub struct Bindings {
    /// Each live, with the patch that repoints it.
    pub repointed: Vec<(Target, Value, Value)>,
    pub findings: Vec<Finding>,
}

/// Whether a subject is this account, by its name or as a user.
fn is_account(subject: &Value, account: &Target) -> bool {
    let Target { namespace, name, .. } = account;
    match subject.kind() {
        "ServiceAccount" => subject["namespace"] == **namespace && subject["name"] == **name,
        kind => kind == "User" && subject["name"] == *format!("system:serviceaccount:{namespace}:{name}"),
    }
}

/// An account that is only copied keeps its rights.
fn subjects(binding: &Value, accounts: &[&Item]) -> Vec<Value> {
    let mut all = Vec::new();
    for subject in binding.items("/subjects") {
        let account = accounts.iter().find(|it| is_account(subject, &it.from));
        if account.is_none_or(|it| it.relation != Relation::Rendered && !it.is_deleted) {
            all.push(subject.clone());
        }
        let new = account.filter(|it| !binding.items("/subjects").iter().any(|other| is_account(other, &it.to)));
        all.extend(new.map(|it| json!({"kind": "ServiceAccount", "namespace": it.to.namespace, "name": it.to.name})));
    }
    all
}

/// `own` has what the move renders or carries itself.
pub async fn find(
    view: &View,
    discovery: &Discovery,
    relocation: &Relocation<'_>,
    inventory: &Inventory,
    own: &HashSet<ObjectId>,
) -> Bindings {
    let (from, mut found) = (&relocation.from.namespace, Bindings::default());
    let accounts: Vec<_> = inventory.items.iter().filter(|it| it.live.kind() == "ServiceAccount").collect();
    // An account that was in the new namespace before is not the release's to give rights to.
    let (accounts, strangers): (Vec<_>, Vec<_>) = accounts
        .into_iter()
        .partition(|it| it.is_copied || matches!(it.relation, Relation::Rendered | Relation::Hook(true)));
    for account in accounts.iter().filter(|it| IDENTITIES.iter().any(|key| !it.live.annotation(key).is_empty())) {
        let message = format!("{} has a cloud identity, which may trust only its old name and namespace", account.from);
        found.findings.push(
            Finding::new(Code::StillInUse, message, format!("let that trust {} first", account.to))
                .about([&account.from]),
        );
    }
    let default =
        inventory.default_account.as_ref().map(|it| crate::cluster::Resource::core("ServiceAccount").target_of(it));
    let remade = inventory.remade.iter().map(|(target, _)| target).filter(|it| it.id().is("", "ServiceAccount"));
    let unmoved: Vec<_> = strangers.iter().map(|it| &it.from).chain(&default).chain(remade).collect();
    let group = format!("system:serviceaccounts:{from}");
    let stays = |subject: &Value| {
        unmoved.iter().any(|it| is_account(subject, it))
            || (subject["name"] == *group && *from != relocation.to.namespace)
    };
    let is_concerned = |binding: &Value| {
        let names_one = |subject: &Value| stays(subject) || accounts.iter().any(|it| is_account(subject, &it.from));
        !own.contains(&ObjectId::of(binding))
            && binding.items("/subjects").iter().any(names_one)
            && binding.owners().is_empty()
    };
    let mut lost = Vec::new();
    let kinds =
        ["ClusterRoleBinding", "RoleBinding"].into_iter().filter(|_| !accounts.is_empty() || !unmoved.is_empty());
    for resource in kinds.filter_map(|kind| discovery.preferred("rbac.authorization.k8s.io", kind)) {
        let listed = view.list_where(&Listing::of(resource), is_concerned).await;
        let unknown = |why: &_| {
            found.findings.push(Finding::not_checked(format!("which {} name its accounts", resource.plural), why))
        };
        for binding in listed.inspect_err(unknown).unwrap_or_default() {
            let (target, patch) = (resource.target_of(&binding), json!({"subjects": subjects(&binding, &accounts)}));
            // Another release would put it back, and rights in the old namespace may be meant as rights in the account's own.
            let is_free = owner(&binding).is_none()
                && (target.namespace != *from || *from == relocation.to.namespace)
                && patch["subjects"] != binding["subjects"];
            let may_repoint = is_free && view.dry_run().patch(&target, "", Patch::Merge(&patch)).await.is_ok();
            if !may_repoint || binding.items("/subjects").iter().any(stays) {
                lost.push(target.id());
            }
            if may_repoint {
                found.repointed.push((target, binding, patch));
            }
        }
    }
    if !lost.is_empty() {
        let message = format!("the new pods lack the rights that the old ones have by {}", some_of(&lost, 3));
        let hint = "name the new account there first; --include takes a RoleBinding and its Role along";
        found.findings.push(Finding::new(Code::StillInUse, message, hint).about(lost));
    }
    found
}
