//! Fields that are not the chart's to decide: what a controller has filled in, an autoscaler has set, or a claim has become.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

use super::{Item, Survey};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Listing, View};
use crate::graph::scale_target;
use crate::object::leaves::{Path, Segment, leaves_where};
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId, claim, managed, set, take};
use crate::ops::release::Goal;
use crate::plan::{Apply, Code, Finding, Operation};

impl Survey {
    pub(super) async fn keep_filled(&mut self, view: &View, goal: &Goal) -> Result<()> {
        let autoscaled = self.autoscaled(view).await?;
        for item in &mut self.items {
            let (id, Some(live)) = (item.id(), &item.live) else { continue };
            let apply = &mut item.apply;
            let mut kept = filled_in(apply, live);
            let mut is_edited = !kept.is_empty();
            if autoscaled.contains(&id) && !asks_for_count(apply, live) {
                kept.extend(
                    (item.planned["spec"]["replicas"] != live["spec"]["replicas"])
                        .then(|| format!("the {} replicas that its autoscaler goes by", live["spec"]["replicas"])),
                );
                leave_replicas(apply, live);
                is_edited = true;
            }
            if claim::is_claim(live) {
                let is_asked_to_shrink = goal.operation != Operation::Rollback
                    && apply.previous.first().is_some_and(|old| claim::is_larger(old, &apply.object));
                if !is_asked_to_shrink && claim::keep_size(&mut apply.object, live) {
                    kept.push(format!("its size of {}, since a claim cannot shrink", live.text(claim::SIZE)));
                }
                apply.previous.iter().for_each(|old| claim::keep_binding(&mut apply.object, live, old));
                is_edited = true;
            }
            if is_edited {
                item.planned = preview(live, &apply.previous, &apply.object);
            }
            if !kept.is_empty() {
                self.findings
                    .push(Finding::new(Code::FieldKept, format!("{id} keeps {}", some_of(kept, 3)), "").about([&id]));
            }
        }
        self.spare_in_repairs(&autoscaled);
        Ok(())
    }

    /// Undoing applies the last good revision's manifests over what failed ones have left.
    fn spare_in_repairs(&mut self, autoscaled: &BTreeSet<ObjectId>) {
        if self.earlier.len() < 2 {
            return;
        }
        for placed in self.earlier.iter_mut().flatten() {
            let (id, object) = (placed.target.id(), &mut placed.object);
            let Some(live) = self.live.get(&id) else { continue };
            let mut apply = Apply::new(placed.target.clone(), std::mem::take(object), Vec::new());
            filled_in(&mut apply, live);
            if autoscaled.contains(&id) {
                leave_replicas(&mut apply, live);
            }
            if claim::is_claim(live) {
                claim::keep_size(&mut apply.object, live);
                claim::keep_binding(&mut apply.object, live, live);
            }
            *object = apply.object;
        }
    }

    /// The objects that an autoscaler will govern. The live ones are listed only where the count is at stake.
    async fn autoscaled(&mut self, view: &View) -> Result<BTreeSet<ObjectId>> {
        let mut targets: BTreeSet<_> = self.items.iter().filter_map(|item| scale_target(&item.planned)).collect();
        let is_rescaled = |item: &&Item| {
            item.live.as_ref().is_some_and(|live| {
                live["spec"]["replicas"].is_number() && live["spec"]["replicas"] != item.planned["spec"]["replicas"]
            })
        };
        let at_stake: Vec<_> =
            self.items.iter().filter(is_rescaled).filter(|item| !targets.contains(&item.id())).collect();
        let Some(autoscalers) = self.discovery.preferred("autoscaling", "HorizontalPodAutoscaler") else {
            return Ok(targets);
        };
        let goes = |it: &Value| {
            self.is_pruned(&ObjectId::of(it))
                || self.pruned.iter().any(|pruned| it.owners().iter().any(|owner| owner["uid"] == pruned.live.uid()))
        };
        let stays_as_it_is = |it: &Value| !goes(it) && self.items.iter().all(|item| item.id() != ObjectId::of(it));
        let mut findings = Vec::new();
        for namespace in BTreeSet::from_iter(at_stake.iter().map(|item| &item.apply.target.namespace)) {
            match view.list_where(&Listing::of(autoscalers).within(namespace), stays_as_it_is).await {
                Ok(found) => targets.extend(found.iter().filter_map(scale_target)),
                Err(error) if error.is_denied() => {
                    // The count's manager is the next best witness.
                    let is_autoscaler = |entry: &Value| {
                        entry["subresource"] == "scale" && !entry.text("/manager").starts_with("kubectl")
                    };
                    let scaled =
                        at_stake.iter().filter(|item| item.live.iter().flat_map(managed::entries).any(is_autoscaler));
                    targets.extend(scaled.map(|item| item.id()));
                    findings
                        .push(Finding::not_checked("whether an autoscaler governs the replicas that change", error));
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.findings.extend(findings);
        Ok(targets)
    }
}

/// Whether the user has changed the count so as to stop the pods, to start them, or to have more at once.
fn asks_for_count(apply: &Apply, live: &Value) -> bool {
    let (wanted, present) = (&apply.object["spec"]["replicas"], live.int("/spec/replicas"));
    let is_changed = apply.previous.last().is_none_or(|old| old["spec"]["replicas"] != *wanted);
    wanted.as_i64().is_some_and(|wanted| is_changed && (wanted == 0 || wanted > present))
}

/// A field that no manifest has is left alone, whatever it is by then. But a new object must start with a count.
fn leave_replicas(apply: &mut Apply, live: &Value) {
    for manifest in apply.previous.iter_mut().chain([&mut apply.object]) {
        take(manifest, &["spec", "replicas"]);
    }
    if apply.recreate {
        set(&mut apply.object, &["spec", "replicas"], live["spec"]["replicas"].clone());
    }
}

fn is_placeholder(value: &Value) -> bool {
    let is_blank = |text: &str| {
        let text = text.trim().to_lowercase();
        matches!(&*text, "" | "{}" | "[]" | "changeme" | "change-me" | "dummy" | "tbd")
            || (text.len() < 40 && text.contains("placeholder"))
    };
    match value {
        Value::String(text) => {
            text.len() < 64
                && (is_blank(text)
                    || BASE64_STANDARD.decode(text).is_ok_and(|bytes| str::from_utf8(&bytes).is_ok_and(is_blank)))
        }
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// Takes each placeholder that somebody has filled in out of the manifests, and says which.
fn filled_in(apply: &mut Apply, live: &Value) -> Vec<String> {
    if apply.target.id().is_crd() || !managed::entries(live).iter().any(managed::is_foreign) {
        return Vec::new();
    }
    let manifests = || apply.previous.iter().chain([&apply.object]);
    let mut paths: Vec<Path> = Vec::new();
    for (path, _) in manifests().flat_map(|manifest| leaves_where(manifest, is_placeholder)) {
        let is_open = path.get(&apply.object).is_none_or(is_placeholder);
        if is_open && !paths.contains(&path) && path.get(live).is_some_and(|value| !is_placeholder(value)) {
            paths.push(path);
        }
    }
    if !paths.is_empty() {
        let theirs = managed::written_by_others(live);
        paths.retain(|path| {
            path.get(&theirs).is_some() && path.0.len() > 1 && !matches!(path.0.last(), Some(Segment::Item(..)))
        });
    }
    for path in &paths {
        // A list that the server replaces whole would lose what its items leave out.
        let must_spell_out = apply.recreate || (path.is_in_list() && !path.is_under("/webhooks"));
        let value = path.get(live).filter(|_| must_spell_out).cloned();
        apply.previous.iter_mut().for_each(|manifest| path.put(manifest, None));
        path.put(&mut apply.object, value);
    }
    paths.iter().map(|path| format!("the {path} that was filled in")).collect()
}
