//! Sets each old object beside what the rules make of it, and beside what is at that place already.

use serde_json::Value;

use super::lineage::{Lineage, spec_fields};
use super::rules::{Rules, future_uid};
use super::{MigrateRequest, Survey};
use crate::base::compressed::Compressed;
use crate::base::shared::Shared;
use crate::crd::Crd;
use crate::object::diff::{FieldChange, diff};
use crate::object::{Fields, ObjectId, managed, set};
use crate::plan::migration::{Checksums, Pair, Sum};
use crate::runner::ById;
use crate::{Error, Result};

pub struct Move<'a> {
    pub pair: Shared<Pair>,
    pub old: &'a Compressed,
    pub converted: Compressed,
    pub present: Option<&'a Compressed>,
    pub gap: Gap,
    new_crd: &'a Value,
}

pub fn pair<'a>(survey: &'a Survey, request: &MigrateRequest) -> Result<Vec<Move<'a>>> {
    let (mut by_name, mut by_source) = (ById::default(), ById::default());
    for present in &survey.present {
        let copy = present.unpack();
        by_name.insert(&ObjectId::of(&copy), present);
        if let Some(lineage) = Lineage::of(&copy).filter(|it| it.crd == request.from) {
            by_source.insert(&survey.extent.old.target(copy.namespace(), &lineage.name).id(), present);
        }
    }
    let (mut moves, mut pairs) = (Vec::with_capacity(survey.olds.len()), ById::<Shared<Pair>>::default());
    for compressed in &survey.olds {
        let old = &compressed.unpack();
        let (source, converted) = (survey.extent.old.target_of(old), request.rules.convert(old, &survey.extent.new)?);
        let present = by_source.get(&source.id()).or(by_name.get(&ObjectId::of(&converted))).copied();
        let copy = present.map(Compressed::unpack);
        let new = survey.extent.new.target_of(copy.as_ref().unwrap_or(&converted));
        if let Some(other) = pairs.get(&new.id()) {
            return Err(Error::new(format!("both {} and {source} would become {new}", other.old))
                .with_hint("let the rules give them different names"));
        }
        let pair =
            Pair { old: source, uid: old.uid().into(), new, checksums: Checksums::of(old), earlier: present.is_some() };
        let mut each = Move {
            pair: pair.into(),
            old: compressed,
            converted: Compressed::new(&converted),
            present,
            gap: Gap::default(),
            new_crd: &survey.new_crd,
        };
        if let Some(copy) = &copy {
            each.gap = Gap::between(&each, copy, survey.has_status_apart(), request.rules != Rules::default());
        }
        pairs.insert(&each.pair.new.id(), each.pair.clone());
        moves.push(each);
    }
    Ok(moves)
}

impl Move<'_> {
    /// `converted`, pruned and defaulted as the server will store it.
    pub fn stored(&self) -> Value {
        Crd(self.new_crd).rewritten(&self.converted.unpack()).0
    }

    /// The copy, as rules see their owner.
    pub fn owner(&self) -> Value {
        self.present.map(Compressed::unpack).unwrap_or_else(|| {
            let mut owner = self.stored();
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
        let (mut wanted, converted) = (each.stored(), each.converted.unpack());
        let lineage = Lineage::of(present).filter(|lineage| lineage.is_from(&each.pair.old, &each.old.unpack()));
        let is_foreign =
            present.is_terminating() || (lineage.is_none() && spec_fields(present) != spec_fields(&wanted));
        let mut gap = Self { is_foreign, ..Self::default() };
        // What the new schema would prune is lacking too.
        json_patch::merge(&mut wanted, &converted);
        let (differences, converted) = (diff(present, &wanted), Checksums::of(&converted));
        let writers = managed::entries(present).iter().filter(|entry| entry["subresource"] == "status");
        let writers: Vec<_> = writers.map(|entry| entry.text("/manager")).collect();
        for part in [Part::Metadata, Part::Spec, Part::Status] {
            let fields: Vec<_> = differences.iter().filter(|it| part.lacks(it)).map(|it| it.path.clone()).collect();
            let is_new = lineage.as_ref().is_none_or(|it| part.of(&it.source) != part.of(&each.pair.checksums));
            let has_other_rules =
                has_rules && lineage.as_ref().is_some_and(|it| part.of(&it.converted) != part.of(&converted));
            let has_its_own = lineage.is_some() && (!status_apart || writers.iter().any(|it| *it != "chartup"));
            match part {
                _ if fields.is_empty() => {}
                _ if has_other_rules && !is_new => gap.by_rules.extend(fields),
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
    fn of(self, checksums: &Checksums) -> Sum {
        match self {
            Self::Metadata => checksums.metadata,
            Self::Spec => checksums.spec,
            Self::Status => checksums.status,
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
