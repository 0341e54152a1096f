//! The Secrets that stay in the old namespace, although the release may have to do with them.

use std::collections::HashSet;

use serde_json::Value;

use super::inventory::{Item, Relation};
use crate::base::text::{flag, some_of};
use crate::cluster::Target;
use crate::helm::{Release, is_kept, owner};
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};

const ACCOUNT: &str = "kubernetes.io/service-account.name";

/// `others` is the metadata of what lies around the items, and `rendered` is the new manifest.
pub fn judge(release: &Release, items: &[Item], others: &[(Target, Value)], rendered: &[&Value]) -> Vec<Finding> {
    let known: HashSet<_> = items.iter().map(|it| &it.from).collect();
    let others = others.iter().filter(|(target, _)| target.id().is("", "Secret") && !known.contains(target));
    let (tokens, mut secrets): (Vec<_>, Vec<_>) = others.partition(|(_, it)| !it.annotation(ACCOUNT).is_empty());
    let is_deleted = |it: &&Item| it.is_deleted || (it.relation == Relation::Rendered && !is_kept(&it.live));
    let accounts: Vec<_> = items.iter().filter(|it| it.from.id().is("", "ServiceAccount")).filter(is_deleted).collect();
    let rendered_tokens = items.iter().filter(|it| it.relation == Relation::Rendered && it.live.kind() == "Secret");
    let mut findings: Vec<_> = (tokens.iter().map(|(target, it)| (target, it, Severity::Blocker)))
        .chain(rendered_tokens.map(|it| (&it.from, &it.live, Severity::Warning)))
        .filter_map(|(target, token, severity)| revoked(target.id(), token, &accounts, severity))
        .collect();

    secrets.retain(|(target, it)| {
        target.namespace == release.namespace
            && it.owners().is_empty()
            && owner(it).is_none()
            && it.label("owner") != "helm"
    });
    let is_labelled = |it: &Value| it.label("app.kubernetes.io/instance") == release.name;
    let is_suspect = rendered.iter().any(|it| may_make_secrets(it));
    secrets.retain(|(_, it)| is_labelled(it) || (is_suspect && it.label("app.kubernetes.io/instance").is_empty()));
    let ids: Vec<_> = secrets.iter().map(|(target, _)| target.id()).collect();
    findings.extend(ids.first().map(|first| {
        let message = format!("these stay behind, and the release may have made them: {}", some_of(&ids, 5));
        let hint =
            format!("if it needs one, take it along, as with {}", flag("include", &format!("Secret/{}", first.name)));
        Finding::new(Code::ObjectKept, message, hint).at(Severity::Warning).about_many(&ids)
    }));
    findings
}

/// Kubernetes deletes a token with its account, and no copy of it would be valid.
fn revoked(id: ObjectId, token: &Value, accounts: &[&Item], severity: Severity) -> Option<Finding> {
    let is_its = |it: &&&Item| it.from.namespace == id.namespace && it.from.name == token.annotation(ACCOUNT);
    let account = accounts.iter().find(is_its)?;
    // Kubernetes once made one for every account, and labels those that are used.
    let was_given = account.live.items("/secrets").iter().any(|it| it["name"] == *id.name);
    if was_given && token.label("kubernetes.io/legacy-token-last-used").is_empty() {
        return None;
    }
    let message = format!("the token in {id} ends with {}, and no undoing brings it back", account.from);
    let finding = Finding::new(Code::DataDeleted, message, format!("whoever uses it needs a token of {}", account.to));
    let finding = finding.at(severity).about([id]);
    Some(if severity == Severity::Blocker { finding.or_waive("gives it up", "") } else { finding })
}

/// As a controller may, that keeps its keys in Secrets with no owner.
fn may_make_secrets(role: &Value) -> bool {
    let allows = |rule: &Value| {
        let has = |list, word: &str| rule.items(list).iter().any(|it| it == word || it == "*");
        has("/apiGroups", "") && has("/resources", "secrets") && has("/verbs", "create")
    };
    role.items("/rules").iter().any(allows)
}
