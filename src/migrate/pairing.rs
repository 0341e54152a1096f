//! Sets each old object beside what the rules make of it, and beside what is at that place already.

use std::collections::HashMap;

use serde_json::Value;

use super::{MigrateRequest, Survey};
use crate::crd::Crd;
use crate::object::{Fields, managed, set};
use crate::plan::migration::{Checksums, Lineage, Pair, substance};
use crate::rules::future_uid;
use crate::{Error, Result};

pub struct Move<'a> {
    pub pair: Pair,
    pub old: &'a Value,
    pub converted: Value,
    /// `converted`, pruned and defaulted as the server will store it.
    pub stored: Value,
    pub present: Option<&'a Value>,
}

pub fn pair<'a>(survey: &'a Survey, request: &MigrateRequest) -> Result<Vec<Move<'a>>> {
    let by_name: HashMap<_, _> = survey.present.iter().map(|it| ((it.namespace(), it.name()), it)).collect();
    let lineages =
        survey.present.iter().filter_map(|it| Some((Lineage::of(it).filter(|it| it.crd == request.from)?, it)));
    let by_source: HashMap<_, _> = lineages.map(|(lineage, it)| ((it.namespace(), lineage.name), it)).collect();
    let (mut moves, mut sources) = (Vec::new(), HashMap::new());
    for old in &survey.olds {
        let (source, converted) = (survey.extent.old.target_of(old), request.rules.convert(old, &survey.extent.new)?);
        let present = by_source.get(&(old.namespace(), old.name().to_owned()));
        let present = present.or(by_name.get(&(old.namespace(), converted.name()))).copied();
        let new = survey.extent.new.target_of(present.unwrap_or(&converted));
        if let Some(other) = sources.insert(new.id(), source.clone()) {
            return Err(Error::new(format!("both {other} and {source} would become {new}"))
                .with_hint("let the rules give them different names"));
        }
        let pair =
            Pair { old: source, uid: old.uid().into(), new, checksums: Checksums::of(old), earlier: present.is_some() };
        moves.push(Move { pair, old, stored: Crd(&survey.new_crd).rewritten(&converted).0, converted, present });
    }
    Ok(moves)
}

impl Move<'_> {
    /// The copy, as rules see their owner.
    pub fn owner(&self) -> Value {
        self.present.cloned().unwrap_or_else(|| {
            let mut owner = self.stored.clone();
            set(&mut owner, &["metadata", "uid"], future_uid(&self.pair.uid));
            owner
        })
    }

    /// What is at the copy's place is neither its copy, nor the same thing made by other means.
    pub fn is_taken(&self) -> bool {
        self.present.is_some_and(|present| {
            let is_copy = Lineage::of(present).is_some_and(|lineage| lineage.is_from(&self.pair.old, self.old));
            present.is_terminating() || (!is_copy && substance(present) != substance(&self.stored))
        })
    }

    /// The old object has something that the copy from an earlier run lacks.
    pub fn is_behind(&self) -> bool {
        let Some(present) = self.present else { return false };
        let has_all = |map: &str| {
            let mut entries = self.stored.entries(map);
            let is_bookkeeping = |key: &str| key.starts_with("chartup/") || key.starts_with("kubectl.kubernetes.io/");
            entries.all(|(key, value)| present.at(map)[key] == *value || is_bookkeeping(key))
        };
        let is_unchanged = Lineage::of(present).is_some_and(|it| it.checksums.content == self.pair.checksums.content);
        let is_covered = substance(present) == substance(&self.stored)
            && substance(&self.stored) == substance(&self.pruned_nothing())
            && has_all("/metadata/labels")
            && has_all("/metadata/annotations");
        !is_unchanged && !is_covered
    }

    /// `stored`, with whatever the new schema would prune left in.
    fn pruned_nothing(&self) -> Value {
        let mut whole = self.stored.clone();
        json_patch::merge(&mut whole, &self.converted);
        whole
    }

    /// The run that made the copy ended before it wrote the status.
    pub fn lacks_status(&self) -> bool {
        self.present.is_some_and(|present| {
            Lineage::of(present).is_some()
                && !self.converted["status"].is_null()
                && present["status"] != self.stored["status"]
                && !managed::entries(present).iter().any(|entry| entry["subresource"] == "status")
        })
    }
}
