//! Deletes owners so that neither the garbage collector nor a controller's clean-up touches their children.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::copies::STOP_THE_WRITER;
use super::{living, writer};
use crate::base::text::count;
use crate::cluster::{Absent, ApiResult, Listing, Propagation, Resource, Target};
use crate::object::managed::{self, CHARTUP};
use crate::object::{Fields, is_built_in, take};
use crate::ops::migrate::lineage::{Lineage, MADE_BY};
use crate::plan::migration::{Checksums, Pair};
use crate::plan::{Code, Finding};
use crate::runner::{ById, Event, Run};
use crate::steps::delete;
use crate::{Error, Result};

const EDITED: &str = "somebody has edited it";

/// What `judge` makes of an object that is about to be deleted.
enum Decision {
    Delete,
    NotOurs,
    Keep,
}

/// Tells whether the decision was to keep it.
async fn remove(run: &Run, target: &Target, judge: impl Fn(&Value) -> Decision) -> ApiResult<bool> {
    let is_kept = AtomicBool::new(false);
    let may_go = |live: &Value| {
        let decision = judge(live);
        is_kept.store(matches!(decision, Decision::Keep), Ordering::SeqCst);
        matches!(decision, Decision::Delete)
    };
    delete::bare(run, target, Propagation::Orphan, may_go).await?;
    Ok(is_kept.into_inner())
}

pub async fn retire(run: &Run, pair: &Pair) -> Result<()> {
    let copy = living(run, &pair.new).await?.ok_or_else(|| Error::new("its copy has been deleted"))?;
    let source = Lineage::of(&copy).map(|lineage| lineage.source);
    let judge = |old: &Value| {
        if old.uid() == pair.uid && pair.is_carried(old, source.as_ref()) { Decision::Delete } else { Decision::Keep }
    };
    match remove(run, &pair.old, judge).await? {
        true => Err(Error::new("it was written to during the run").with_hint(STOP_THE_WRITER)),
        false => Ok(()),
    }
}

pub async fn discard(
    run: &Run,
    target: &Target,
    id: &str,
    source: Option<&Target>,
    left: Option<&Checksums>,
) -> Result<()> {
    let keep = |why: &str| {
        let hint = "delete it, with --cascade=orphan, if it is not needed";
        run.report(
            Finding::new(Code::ObjectKept, format!("{target} of {} stays: {why}", target.resource.api_version()), hint)
                .about([target]),
        );
    };
    // A step that was cut short has left no checksums. `chartup undo` passes none, since it has looked for edits itself.
    let is_edited = |live: &Value, differs: fn(&Checksums, &Checksums) -> bool| match left {
        Some(left) => differs(&Checksums::of(live), left),
        None => id == run.id && has_other_author(live),
    };
    let Some(source) = source else {
        // Built-in controllers annotate what they are given, and bind it.
        let is_edited = |made: &Value| !is_built_in(made.group()) && is_edited(made, |now, left| now.spec != left.spec);
        match living(run, target).await?.filter(|live| live.annotation(MADE_BY) == id) {
            Some(made) if is_edited(&made) => keep(EDITED),
            Some(made) => writer(run).delete(target, made.uid(), Propagation::Background).await?,
            None => {}
        }
        return Ok(());
    };
    let has_source = living(run, source).await?.is_some();
    let judge = |copy: &Value| match Lineage::of(copy).is_some_and(|lineage| lineage.run == id) {
        true if has_source && !is_edited(copy, Checksums::is_edit_of) => Decision::Delete,
        true => Decision::Keep,
        false => Decision::NotOurs,
    };
    if remove(run, target, judge).await? {
        keep(if has_source { EDITED } else { "the old object has gone" });
    }
    Ok(())
}

/// Whether somebody else has written more to it than a controller's bookkeeping.
fn has_other_author(live: &Value) -> bool {
    let mut theirs = managed::written_by(live, |entry| {
        !managed::is_subresource(entry) && !entry.text("/manager").starts_with(CHARTUP)
    });
    let marks = ["labels", "annotations"].map(|key| take(&mut theirs, &["metadata", key]));
    marks.iter().any(Option::is_some)
        || theirs.entries("").any(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
}

/// The collector works at its own pace, so the timeout counts from the last object that went.
pub async fn until_collected(run: &Run, resource: &Resource, namespace: &str) -> Result<()> {
    let listing = Listing::of(resource).within(namespace).metadata_only();
    let is_held =
        |object: &Value| object.is_terminating() && object.items("/metadata/finalizers").contains(&json!("orphan"));
    let mut left = usize::MAX;
    while left > 0 {
        let fewer = || async {
            let held = ById::list(&run.view, &listing, |object| is_held(object).then_some(())).await.or_absent()?;
            let held = held.unwrap_or_default().values().count();
            run.emit(Event::Waiting(vec![format!("the garbage collector has {} to go", count(held, "object"))]));
            // Each look is a whole list, which must not slow the collector down.
            tokio::time::sleep(std::time::Duration::from_millis(held.min(2000) as u64)).await;
            Ok((held < left).then_some(held))
        };
        left = run.poll(run.settings.timeout, fewer).await?.ok_or_else(|| {
            Error::new("the garbage collector has not let them go")
                .with_hint("check kube-controller-manager, or raise --timeout")
        })?;
    }
    Ok(())
}
