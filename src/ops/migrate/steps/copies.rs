//! Makes the copies, and checks that they hold all that the old objects do.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{living, writer};
use crate::base::shared::Shared;
use crate::base::text::some_of;
use crate::cluster::{ApiError, Target, Writer};
use crate::object::{Fields, ObjectId, take};
use crate::ops::migrate::lineage::Lineage;
use crate::ops::migrate::rules::Rules;
use crate::plan::migration::{Checksums, Extent, Pair};
use crate::plan::{Code, Finding, Plan, Severity};
use crate::runner::{ById, Run};
use crate::steps::edit;
use crate::{Error, Result};

pub const STOP_THE_WRITER: &str =
    "stop what writes to the old objects, with --stop if it is a controller, and run it again";

/// The server refuses a field that it would otherwise drop.
fn careful_writer(run: &Run, copy: &Target) -> Writer {
    if run.waivers.permits(Code::CrFieldLost, copy) { writer(run) } else { writer(run).strict() }
}

/// Gives the copy's checksums, by which undoing tells whether somebody has edited it.
pub async fn copy(run: &Run, plan: &Plan, pair: &Pair, planned: Value, status_apart: bool) -> Result<Value> {
    let old = living(run, &pair.old).await?.filter(|old| old.uid() == pair.uid);
    let old = old.ok_or_else(|| Error::new("it has been deleted since the plan was made").with_hint("run it again"))?;
    // A controller goes on writing until it has stopped.
    let is_same = Checksums::of(&old) == pair.checksums && old.owners() == planned.owners();
    let mut object = if is_same { planned } else { Rules::of(plan)?.convert(&old, &pair.new.resource)? };
    if object.name() != pair.new.name {
        return Err(Error::new("it has changed, and the rules now give it another name").with_hint(STOP_THE_WRITER));
    }
    Lineage::stamp(&mut object, (&pair.old, &old), &run.id);
    let status = if status_apart { take(&mut object, &["status"]) } else { None };
    let made = match careful_writer(run, &pair.new).create(&pair.new, &object).await {
        Err(error) if error.already_exists() => {
            let is_ours = |live: &Value| Lineage::of(live).is_some_and(|lineage| lineage.run == run.id);
            living(run, &pair.new).await?.filter(is_ours).ok_or_else(|| {
                Error::new("somebody else has made one of that name since the plan was made").with_hint("run it again")
            })?
        }
        made => made?,
    };
    let left = match status.filter(|status| !status.is_null()) {
        Some(status) => write_status(run, &pair.new, Some(&made), &status).await?,
        None => made,
    };
    Ok(json!(Checksums::of(&left)))
}

pub async fn write_status(run: &Run, target: &Target, known: Option<&Value>, status: &Value) -> Result<Value> {
    let put = |live: &mut Value| live["status"] = status.clone();
    let written = edit(run, &careful_writer(run, target), (target, "status"), known, put).await?;
    written.ok_or_else(|| Error::new("the copy has been deleted"))
}

/// The old objects, by what has become of them since they were copied.
#[derive(Default)]
struct Olds<'a> {
    unseen: HashMap<&'a str, &'a Pair>,
    made: Vec<ObjectId>,
    written: Vec<ObjectId>,
    /// Changed since the backup, and copied as they are now.
    newer: Vec<Value>,
}

/// Gives, as a list, the old objects that have changed since the backup, so that undoing brings back the newest.
pub async fn verify(run: &Run, extent: &Extent, pairs: &[Shared<Pair>]) -> Result<Value> {
    let source = |copy: &Value| (!copy.is_terminating()).then(|| Lineage::of(copy).map(|lineage| lineage.source));
    let sources = ById::list(&run.view, &extent.new_listing().metadata_only(), source).await?;
    let lost = pairs.iter().map(|pair| pair.new.id()).filter(|id| sources.get(id).is_none()).collect();
    let start =
        || Ok(Olds { unseen: pairs.iter().map(|pair| (pair.uid.as_str(), &**pair)).collect(), ..Olds::default() });
    let visit = |olds: &mut Olds, old: Value| {
        if !extent.names(&old) || old.is_terminating() {
            return Ok(());
        }
        let id = ObjectId::of(&old);
        match olds.unseen.remove(old.uid()).map(|pair| (pair, sources.get(&pair.new.id()))) {
            None => olds.made.push(id),
            Some((pair, Some(source))) if !pair.is_carried(&old, source.as_ref()) => olds.written.push(id),
            _ if run.former(&id).is_some_and(|saved| Checksums::of(&saved) != Checksums::of(&old)) => {
                olds.newer.push(old)
            }
            _ => {}
        }
        Ok::<_, ApiError>(())
    };
    let Olds { unseen, made, written, newer } = run.view.fold(&extent.old_listing(), start, visit).await?;
    let troubles =
        [("old objects were made", made), ("old objects were written to", written), ("copies were deleted", lost)];
    if let Some((what, ids)) = troubles.into_iter().find(|(_, ids)| !ids.is_empty()) {
        return Err(Error::new(format!("{what} during the run: {}", some_of(ids, 5))).with_hint(STOP_THE_WRITER));
    }
    if !unseen.is_empty() {
        let ids: Vec<_> = unseen.values().map(|pair| &pair.old).collect();
        let message = format!("deleted or relabelled during the run, after they had been copied: {}", some_of(&ids, 3));
        let finding = Finding::new(Code::ObjectKept, message, "their copies stay; delete those if they are not needed");
        run.report(finding.at(Severity::Warning).about(ids));
    }
    Ok(json!({"items": newer}))
}
