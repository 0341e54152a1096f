//! Which backups are no longer needed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::verify::rescued;
use super::{Index, PastRun, Role, Store};
use crate::Result;
use crate::base::error::Read;
use crate::plan::Operation;

/// A folder without an index that is older than this is not being written any more.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

impl Store {
    /// The folders beyond the newest `keep` sound backups of each subject. A run that has not ended, cannot be read, or
    /// holds the only copy of rescued fields is never among them.
    pub fn surplus(&self, keep: usize) -> Result<Vec<PathBuf>> {
        let (mut kept, mut surplus) = (HashMap::new(), Vec::new());
        for (folder, backup) in self.read_all()?.into_iter().rev() {
            let backup = match backup {
                Read::Known(backup) => backup,
                Read::Absent if is_abandoned(&folder) => {
                    surplus.push(folder);
                    continue;
                }
                Read::Absent | Read::Unknown(_) => continue,
            };
            let operation =
                match PastRun::open(backup.clone()).map(|run| run.map(|run| (run.progress.ending, run.plan()))) {
                    Ok(Some((Some(_), Ok(plan)))) => Some(plan.operation),
                    Ok(None) => None,
                    Ok(Some(_)) | Err(_) => continue,
                };
            let Index { cluster, releases, description, .. } = &backup.index;
            let subject = match operation {
                _ if !releases.is_empty() => releases.join(" "),
                Some(Operation::Drain | Operation::UpgradeNodes) => "nodes".into(),
                _ => description.clone(),
            };
            let is_deliberate = operation == Some(Operation::Backup);
            let (newer, has_deliberate): &mut (usize, bool) =
                kept.entry((cluster.uid.clone().unwrap_or_else(|| cluster.server.clone()), subject)).or_default();
            // A run's backup holds only what the run concerns, so it does not replace one that was asked for.
            if *newer < keep || (keep > 0 && is_deliberate && !*has_deliberate) {
                if backup.verify().is_ok() {
                    (*newer, *has_deliberate) = (*newer + 1, *has_deliberate || is_deliberate);
                }
            } else if keep == 0 || rescued(&folder).is_ok_and(|files| files.is_empty()) {
                surplus.push(folder);
            }
        }
        surplus.sort();
        Ok(surplus)
    }
}

/// Another tool may name its folders by the time too, so this must hold nothing but the start of a backup.
fn is_abandoned(folder: &Path) -> bool {
    let age = folder.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
    let is_ours = |entry: std::io::Result<std::fs::DirEntry>| {
        let name = entry.map(|entry| entry.file_name().to_string_lossy().into_owned()).unwrap_or_default();
        Role::ALL.iter().any(|role| role.folder() == name) || name.ends_with(".partial")
    };
    age > Some(ABANDONED) && std::fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_ours))
}
