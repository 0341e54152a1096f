//! Reads from a backup what may come back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::item::{Choice, Item};
use super::relocate::relocate;
use crate::base::text::{matches_glob, nearest};
use crate::cluster::{Resource, Target};
use crate::helm::owner;
use crate::object::Fields;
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

fn is_called(resource: &Resource, word: &str) -> bool {
    const SHORT: [(&str, &str); 10] = [
        ("cm", "configmaps"),
        ("crd", "customresourcedefinitions"),
        ("crds", "customresourcedefinitions"),
        ("deploy", "deployments"),
        ("ns", "namespaces"),
        ("pv", "persistentvolumes"),
        ("pvc", "persistentvolumeclaims"),
        ("sa", "serviceaccounts"),
        ("sts", "statefulsets"),
        ("svc", "services"),
    ];
    let spellings =
        [&resource.kind, &resource.plural, &resource.qualified(), &format!("{}.{}", resource.kind, resource.group)];
    spellings.iter().any(|it| it.eq_ignore_ascii_case(word))
        || SHORT.contains(&(&word.to_lowercase(), &resource.plural))
}

impl Selection {
    pub(super) fn is_whole(&self) -> bool {
        self.kinds.is_empty() && self.names.is_empty() && self.namespace.is_none() && self.namespace_map.is_empty()
    }

    pub(super) fn names_kind(&self, resource: &Resource) -> bool {
        self.kinds.iter().any(|word| is_called(resource, word))
    }

    fn choice(&self, target: &Target, names_kind: bool) -> Choice {
        // A Job that comes back runs again, so it has to be asked for.
        let is_of_kind = names_kind || (self.kinds.is_empty() && !target.id().runs_once());
        let is_there = self.namespace.as_ref().is_none_or(|namespace| *namespace == target.namespace);
        match self.names.iter().any(|glob| matches_glob(glob, &target.name)) {
            _ if !is_of_kind || !is_there => Choice::No,
            true => Choice::ByName,
            false if !self.names.is_empty() => Choice::No,
            false if names_kind => Choice::ByKind,
            false => Choice::Yes,
        }
    }

    /// Gives what is not chosen too, where a chosen object may need it.
    pub(super) fn read(&self, backup: &Backup) -> Result<(Vec<Item>, Vec<Finding>)> {
        let (mut items, mut findings, mut places) = (Vec::<Item>::new(), Vec::new(), HashMap::new());
        let (mut mapped, mut passed_names) = (BTreeSet::new(), BTreeSet::new());
        for role in [Role::Crd, Role::CustomResources, Role::Objects, Role::Records, Role::Related] {
            for entry in backup.index.entries(role) {
                let names_kind = self.names_kind(&entry.resource);
                for object in backup.objects(entry)? {
                    let mut object = object?;
                    let source = entry.resource.target_of(&object);
                    let choice = self.choice(&source, names_kind);
                    if choice == Choice::No && !self.names.is_empty() {
                        passed_names.insert(source.name.clone());
                    }
                    if choice == Choice::No && role == Role::CustomResources && owner(&object).is_none() {
                        continue;
                    }
                    if !self.namespace_map.is_empty() {
                        relocate(&mut object, &self.namespace_map);
                    }
                    let mut item = Item::new(entry.resource.target_of(&object), role, &object, choice);
                    if item.target != source {
                        item.origin = Some(if item.is("Namespace") { source.name } else { source.namespace });
                        mapped.extend(item.origin.clone().filter(|_| choice != Choice::No));
                    }
                    if role == Role::Records && item.origin.is_some() {
                        let message = format!(
                            "the records of release {} are left out: they name its old namespace",
                            object.label("name")
                        );
                        let finding = Finding::new(
                            Code::NotRestored,
                            message,
                            "`helm upgrade --install` in the new one takes the copies on; objects of cluster scope stay the old release's",
                        );
                        if choice != Choice::No && !findings.contains(&finding) {
                            findings.push(finding);
                        }
                        continue;
                    }
                    match places.get(&item.id()).map(|at: &usize| &mut items[*at]) {
                        None => {
                            places.insert(item.id(), items.len());
                            items.push(item);
                        }
                        // A custom resource that a chart renders is saved twice.
                        Some(other) if other.origin == item.origin => {}
                        Some(other)
                            if other.choice == Choice::No || (item.is("Namespace") && item.origin.is_none()) =>
                        {
                            *other = item
                        }
                        Some(_) if choice == Choice::No || item.is("Namespace") => {}
                        Some(other) => return Err(collision(other, &item)),
                    }
                }
            }
        }
        self.check(backup, &items, &mapped, &passed_names).map(|()| (items, findings))
    }

    /// Each word of a filter must match something: what a mistyped one was meant for would stay lost.
    fn check(
        &self,
        backup: &Backup,
        items: &[Item],
        mapped: &BTreeSet<String>,
        passed_names: &BTreeSet<String>,
    ) -> Result<()> {
        let chosen = || items.iter().filter(|item| item.choice != Choice::No).map(|item| &item.target);
        let fail = |what: String, meant: Option<&str>| {
            let meant = meant.map(|it| format!("did you mean {it}? ")).unwrap_or_default();
            let error = Error::new(format!("nothing in backup {} matches{what}", backup.index.id));
            Err(error.with_hint(format!("{meant}`chartup backup show {}` lists what it holds", backup.index.id)))
        };
        let kinds = || backup.index.all().filter(|entry| entry.count > 0).map(|entry| &entry.resource);
        if let Some(word) = self.kinds.iter().find(|word| !kinds().any(|kind| is_called(kind, word))) {
            return fail(format!(" --kind {word}"), nearest(word, kinds().map(|kind| &*kind.kind)));
        }
        if let Some(glob) = self.names.iter().find(|glob| !chosen().any(|target| matches_glob(glob, &target.name))) {
            return match passed_names.iter().any(|name| matches_glob(glob, name)) {
                true => {
                    fail(format!(" --name {glob} together with --kind and -n; a Job or a Pod needs its --kind"), None)
                }
                false => fail(format!(" --name {glob}"), nearest(glob, passed_names.iter().map(|it| &**it))),
            };
        }
        if let Some(word) = self.kinds.iter().find(|word| !chosen().any(|target| is_called(&target.resource, word))) {
            return fail(format!(" --kind {word} together with --name and -n"), None);
        }
        if chosen().next().is_none() && !self.is_whole() {
            return fail(self.namespace.as_ref().map(|it| format!(" -n {it}")).unwrap_or_default(), None);
        }
        match self.namespace_map.keys().find(|old| !mapped.contains(*old)) {
            Some(unused) => fail(format!(" --namespace-map: nothing that is restored is in namespace {unused}"), None),
            None => Ok(()),
        }
    }
}

fn collision(one: &Item, other: &Item) -> Error {
    let [one, other_one] = [one, other].map(|item| item.origin.as_ref().unwrap_or(&item.target.namespace));
    Error::new(format!(
        "--namespace-map: the objects from {one} and from {other_one} would both become {}",
        other.target
    ))
    .with_hint("map them to different namespaces, or choose one with -n")
}
