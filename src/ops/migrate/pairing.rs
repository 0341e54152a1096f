//! Sets each old object beside what the rules make of it, and beside what is at that place already.

use std::collections::HashMap;

use serde_json::Value;

use super::lineage::{Lineage, substance};
use super::rules::{Rules, future_uid};
use super::{MigrateRequest, Survey};
use crate::crd::Crd;
use crate::object::diff::{FieldChange, diff};
use crate::object::{Fields, managed, set};
use crate::plan::migration::{Checksums, Pair};
use crate::{Error, Result};

pub struct Move<'a> {
    pub pair: Pair,
    pub old: &'a Value,
    pub converted: Value,
    /// `converted`, pruned and defaulted as the server will store it.
    pub stored: Value,
    pub present: Option<&'a Value>,
    pub gap: Gap,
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
        let stored = Crd(&survey.new_crd).rewritten(&converted).0;
        let mut each = Move { pair, old, stored, converted, present, gap: Gap::default() };
        if let Some(present) = present {
            each.gap = Gap::between(&each, present, survey.has_status_apart(), request.rules != Rules::default());
        }
        moves.push(each);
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
}

/// How a copy that is there already stands to its old object.
#[derive(Default)]
pub struct Gap {
    /// It is neither that object's copy, nor the same thing made by other means.
    pub is_foreign: bool,
    /// The fields in which these rules would have made it differently.
    pub by_rules: Vec<String>,
    /// The old object's fields that it has never been given.
    pub lacking: Vec<String>,
    /// Those of the status, where it has gone on to a status of its own.
    pub overtaken: Vec<String>,
    /// Nobody has written its status, so the run can.
    pub needs_status: bool,
}

impl Gap {
    fn between(each: &Move, present: &Value, status_apart: bool, has_rules: bool) -> Self {
        let lineage = Lineage::of(present).filter(|lineage| lineage.is_from(&each.pair.old, each.old));
        let is_foreign =
            present.is_terminating() || (lineage.is_none() && substance(present) != substance(&each.stored));
        let mut gap = Self { is_foreign, ..Self::default() };
        let mut wanted = each.stored.clone();
        // What the new schema would prune is lacking too.
        json_patch::merge(&mut wanted, &each.converted);
        let (differences, converted) = (diff(present, &wanted), Checksums::of(&each.converted));
        let writers = managed::entries(present).iter().filter(|entry| entry["subresource"] == "status");
        let writers: Vec<_> = writers.map(|entry| entry.text("/manager")).collect();
        for part in [Part::Metadata, Part::Spec, Part::Status] {
            let fields: Vec<_> = differences.iter().filter(|it| part.lacks(it)).map(|it| it.path.clone()).collect();
            let is_new = lineage.as_ref().is_none_or(|it| part.of(&it.source) != part.of(&each.pair.checksums));
            let is_ruled_anew =
                has_rules && lineage.as_ref().is_some_and(|it| part.of(&it.converted) != part.of(&converted));
            let has_its_own = lineage.is_some() && (!status_apart || writers.iter().any(|it| *it != "chartup"));
            match part {
                _ if fields.is_empty() => {}
                _ if is_ruled_anew && !is_new => gap.by_rules.extend(fields),
                Part::Status if status_apart && writers.is_empty() && !is_foreign => gap.needs_status = true,
                Part::Status if is_new && has_its_own => gap.overtaken = fields,
                _ if is_new => gap.lacking.extend(fields),
                _ => {}
            }
        }
        gap
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Metadata,
    Spec,
    Status,
}

impl Part {
    fn of(self, checksums: &Checksums) -> &str {
        match self {
            Self::Metadata => &checksums.metadata,
            Self::Spec => &checksums.spec,
            Self::Status => &checksums.status,
        }
    }

    /// Whether a difference from the copy to the old object is something of this part that the copy lacks.
    fn lacks(self, difference: &FieldChange) -> bool {
        let (path, is_wanted) = (&difference.path, difference.after.is_some());
        let is_bookkeeping =
            path.contains("\"chartup/") || path.contains("\"kubectl.kubernetes.io/") || path.contains(".chartup/");
        match path.split(['.', '[']).next() {
            Some("metadata") => {
                let is_mark = path.starts_with("metadata.labels") || path.starts_with("metadata.annotations");
                self == Self::Metadata && is_mark && is_wanted && !is_bookkeeping
            }
            Some("status") => self == Self::Status && is_wanted,
            _ => self == Self::Spec,
        }
    }
}
