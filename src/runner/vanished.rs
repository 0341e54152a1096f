//! Tells the loss of a kind's custom resources during a run from their ordinary coming and going.

use std::collections::HashSet;

use futures::future::join_all;
use serde_json::Value;

use super::{ById, Run};
use crate::base::text::{count, some_of};
use crate::cluster::{Listing, Target};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Plan, Severity, Step, Verb};
use crate::store::Entry;
use crate::{Error, Result};

/// Of the objects of one kind that have no owner: all, half, or more than a few.
fn is_loss(gone: usize, all: usize) -> bool {
    gone > 0 && (gone == all || (gone > 1 && gone * 2 >= all) || (gone > 10 && gone * 10 > all))
}

impl Run {
    pub async fn check_resources(&self, plan: &Plan) -> Result<()> {
        let mut own = ById::default();
        for effects in plan.steps().map(Step::effects) {
            effects.named().filter(|it| it.verb == Verb::Delete).for_each(|it| own.insert(&it.target.id(), ()));
        }
        let searches = join_all(plan.backup_crds.iter().map(|name| self.vanished_from(name, &own))).await;
        let mut losses = Vec::new();
        for (name, result) in plan.backup_crds.iter().zip(searches) {
            let (gone, all) = match result {
                Ok((gone, _)) if gone.is_empty() => continue,
                Ok(found) => found,
                Err(error) => {
                    self.report(
                        Finding::not_checked(format!("whether objects of {name} have gone"), error)
                            .at(Severity::Warning),
                    );
                    continue;
                }
            };
            let message = format!(
                "{} of {} of {name} went during the run: {}",
                gone.len(),
                count(all, "object"),
                some_of(&gone, 3)
            );
            let is_waived = self.may_lose(&ObjectId::crd(name)) || gone.iter().all(|id| self.may_lose(id));
            if is_loss(gone.len(), all) && !is_waived {
                losses.push((message, name));
                continue;
            }
            let hint = format!("the backup holds them: `chartup restore {} --dry-run`", self.id);
            let severity =
                if is_loss(gone.len(), all) || gone.len() * 4 > all { Severity::Warning } else { Severity::Note };
            self.report(
                Finding::new(Code::DataDeleted, message, hint)
                    .at(severity)
                    .about(gone.iter().take(Finding::MOST_NAMED)),
            );
        }
        let Some((_, name)) = losses.first() else { return Ok(()) };
        let hint = format!("if the new version means that, pass --allow data-deleted=crd/{name}");
        Err(Error::new(some_of(losses.iter().map(|(message, _)| message), 3)).with_hint(hint))
    }

    /// Of the saved objects that have no owner, and that the run does not delete itself: those that have gone, and how many there were.
    async fn vanished_from(&self, name: &str, own: &ById<()>) -> Result<(Vec<ObjectId>, usize)> {
        let id = ObjectId::crd(name);
        let Some(entry) = self.backup.resources_of(name).filter(|entry| entry.count > 0 && own.get(&id).is_none())
        else {
            return Ok(Default::default());
        };
        let applied = self.journal.progress().objects().filter(|object| ObjectId::of(object) == id).last().cloned();
        let Some(definition) = applied.as_ref().or(self.before.get(&id)) else { return Ok(Default::default()) };
        if self.are_all_there(Crd(definition), entry, own).await.unwrap_or(false) {
            return Ok(Default::default());
        }
        let mut present = match Crd(definition).list_metadata(&self.view).await {
            Err(_) if self.view.get_metadata(&Target::crd(name)).await?.is_none() => Vec::new(),
            present => present?,
        };
        present.retain(|object| !object.is_terminating());
        let found = self.backup.vanished_among(&self.view, entry, &present).await?;
        let missing: HashSet<_> = found.gone.iter().map(|(target, _)| target.id()).chain(found.emptied).collect();
        let all: Vec<_> = found.unowned.into_iter().filter(|id| own.get(id).is_none()).collect();
        Ok((all.iter().filter(|id| missing.contains(id)).cloned().collect(), all.len()))
    }

    /// The usual case, which takes little memory to tell.
    async fn are_all_there(&self, crd: Crd<'_>, entry: &Entry, own: &ById<()>) -> Result<bool> {
        let visit = |(uids, old): &mut (HashSet<Box<str>>, usize), object: Value| {
            if !object.is_terminating() {
                let born = object.text("/metadata/creationTimestamp").parse::<jiff::Timestamp>();
                *old += usize::from(born.is_ok_and(|born| born <= self.since));
                uids.insert(object.uid().into());
            }
            Ok(())
        };
        let (uids, old) =
            crd.fold(&self.view, crd.storage(), Listing::metadata_only, |_| Ok(Default::default()), visit).await?;
        // Reading the backup takes far longer than counting.
        if !self.is_taken_over && old == entry.count {
            return Ok(true);
        }
        for saved in self.backup.objects(entry)? {
            let saved = saved?;
            if !uids.contains(saved.uid()) && own.get(&ObjectId::of(&saved)).is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_few_among_many_are_no_loss() {
        for (gone, all, expected) in [
            (0, 0, false),
            (1, 1, true),
            (1, 2, false),
            (2, 3, true),
            (3, 8, false),
            (10, 30, false),
            (11, 30, true),
            (50, 1000, false),
        ] {
            assert_eq!(super::is_loss(gone, all), expected, "{gone} of {all}");
        }
    }
}
