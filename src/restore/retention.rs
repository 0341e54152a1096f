//! Which backups are no longer needed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Result;
use crate::backup::{Index, Shelf};
use crate::plan::Operation;
use crate::run::PastRun;

/// A folder without an index that is older than this is not being written any more.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

/// The folders beyond the newest `keep` sound backups of each subject. Those of unfinished runs are never among them.
pub fn surplus(shelf: &Shelf, keep: usize) -> Result<Vec<PathBuf>> {
    let (mut kept, mut surplus) = (HashMap::new(), Vec::new());
    for backup in shelf.backups()?.iter().rev() {
        let is_deliberate = match PastRun::open(backup.clone()) {
            Ok(Some(run)) if run.progress.ending.is_some() => {
                run.plan().is_ok_and(|plan| plan.operation == Operation::Backup)
            }
            Ok(None) => false,
            _ => continue,
        };
        let Index { cluster, releases, description, .. } = &backup.index;
        let subject = if is_deliberate && releases.is_empty() { description.clone() } else { releases.join(" ") };
        let (newer, has_deliberate): &mut (usize, bool) =
            kept.entry((cluster.uid.clone().unwrap_or_else(|| cluster.server.clone()), subject)).or_default();
        // A run's backup holds only what the run concerns, so it does not replace one that was asked for.
        if *newer >= keep && !(keep > 0 && is_deliberate && !*has_deliberate) {
            surplus.push(backup.folder.clone());
        } else if backup.verify().is_ok() {
            (*newer, *has_deliberate) = (*newer + 1, *has_deliberate || is_deliberate);
        }
    }
    surplus.extend(shelf.folders()?.into_iter().filter(|folder| is_abandoned(folder)));
    surplus.sort();
    Ok(surplus)
}

fn is_abandoned(folder: &Path) -> bool {
    let age = folder.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
    !folder.join("index.json").exists() && !folder.join("journal.jsonl").exists() && age > Some(ABANDONED)
}
