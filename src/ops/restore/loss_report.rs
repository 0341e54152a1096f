//! What has been lost since a backup, as findings.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde_json::Value;

use super::item::{Choice, Item, Now};
use super::lost::{Cause, Loss, is_stranded, losses, make_room};
use super::survey::Survey;
use crate::base::text::{count, some_of};
use crate::cluster::Target;
use crate::object::secrets::is_sensitive_key;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};
use crate::store::Role;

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
    let back = format!("`chartup restore {id} --lost` brings that back");
    let named = |ids: &[ObjectId]| some_of(ids, 10);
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
