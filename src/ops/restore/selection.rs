//! Picks from a backup what is to come back.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Facts;
use crate::base::text::matches_glob;
use crate::cluster::{Resource, Target};
use crate::object::{Fields, ObjectId, set};
use crate::plan::{Code, Finding};
use crate::store::{Backup, Role};
use crate::{Error, Result};

/// An empty filter lets everything through.
#[derive(Debug, Default)]
pub struct Selection {
    /// Kinds, plurals or CRD names.
    pub kinds: Vec<String>,
    pub namespace: Option<String>,
    /// Globs.
    pub names: Vec<String>,
    pub namespace_map: BTreeMap<String, String>,
}

impl Selection {
    fn names_kind(&self, resource: &Resource) -> bool {
        let spellings = [
            resource.kind.clone(),
            resource.plural.clone(),
            resource.qualified(),
            format!("{}.{}", resource.kind, resource.group),
        ];
        let is_short = |kind: &str| *resource == Resource::crds() && matches!(kind, "crd" | "crds");
        self.kinds.iter().any(|kind| {
            is_short(&kind.to_lowercase()) || spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(kind))
        })
    }

    fn takes(&self, target: &Target) -> bool {
        // A Job that comes back runs again, so it has to be asked for.
        let is_of_kind = self.names_kind(&target.resource) || (self.kinds.is_empty() && !target.id().runs_once());
        let is_named = self.names.is_empty() || self.names.iter().any(|glob| matches_glob(glob, &target.name));
        is_of_kind && is_named && self.namespace.as_ref().is_none_or(|namespace| *namespace == target.namespace)
    }

    pub(super) fn read(&self, backup: &Backup) -> Result<Facts> {
        let (crds, objects, records, live, findings) = Default::default();
        let mut facts = Facts { crds, objects, records, live, orphans: Vec::new(), findings };
        let (mut seen, mut mapped) = (BTreeSet::new(), BTreeSet::new());
        for role in [Role::CustomResources, Role::Objects, Role::Records] {
            for entry in backup.index.entries(role) {
                for object in backup.objects(entry)? {
                    let mut object = object?;
                    if object.is_terminating() && role != Role::CustomResources
                        || !self.takes(&entry.resource.target_of(&object))
                    {
                        continue;
                    }
                    let moved_from = self.relocate(&mut object);
                    let target = entry.resource.target_of(&object);
                    if role == Role::Records && moved_from.is_some() {
                        let message = format!(
                            "the records of release {} are left out: they name its old namespace",
                            object.label("name")
                        );
                        let finding = Finding::new(Code::NotRestored, message, "");
                        facts.findings.extend((!facts.findings.contains(&finding)).then_some(finding));
                    } else if seen.insert(target.id()) {
                        if role == Role::Records { &mut facts.records } else { &mut facts.objects }
                            .push((target, object));
                    }
                    mapped.extend(moved_from);
                }
            }
        }
        let kinds: BTreeSet<_> = facts.objects.iter().map(|(target, _)| target.resource.qualified()).collect();
        for entry in backup.index.entries(Role::Crd) {
            for crd in backup.objects(entry)? {
                let crd = crd?;
                if kinds.contains(crd.name()) || self.takes(&Target::crd(crd.name())) {
                    facts.crds.push(crd);
                }
            }
        }
        let shows = format!("`chartup backup show {}` shows what it holds", backup.index.id);
        if let Some(unused) = self.namespace_map.keys().find(|old| !mapped.contains(*old)) {
            return Err(Error::new(format!("--namespace-map: nothing that is restored is in namespace {unused}"))
                .with_hint(shows));
        }
        if facts.crds.is_empty() && facts.objects.is_empty() && facts.records.is_empty() {
            return Err(Error::new(format!("nothing in backup {} matches", backup.index.id)).with_hint(shows));
        }
        Ok(facts)
    }

    /// Gives the namespace that it has moved the object from.
    fn relocate(&self, object: &mut Value) -> Option<String> {
        let key = if ObjectId::of(object).is("", "Namespace") { "name" } else { "namespace" };
        let (old, new) = self.namespace_map.get_key_value(object["metadata"][key].as_str()?)?;
        set(object, &["metadata", key], new.as_str());
        Some(old.clone())
    }
}
