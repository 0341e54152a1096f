//! Finds a stack's last run, of which Helm may have erased the marks.

use super::config::Config;
use super::mark::{Mark, file_name};
use crate::base::text::some_of;
use crate::cluster::View;
use crate::helm::{Release, Stamp, Status};
use crate::plan::{Code, Finding, Severity};
use crate::store::{Backup, PastRun, Store};
use crate::{Error, Result};

/// `stamps` are those of all the file's releases. Also gives a blocker if there may have been a later run.
pub(super) async fn find(
    view: &View,
    config: &Config,
    stamps: &[Stamp],
    store: &Store,
) -> Result<(Mark, Option<Finding>)> {
    let (file, releases) = (file_name(config), config.releases());
    let names: Vec<_> = releases.iter().map(Release::to_string).collect();
    let in_cluster = Mark::newest(&file, stamps);
    let since = in_cluster.as_ref().map(|mark| mark.planned);
    let mut backups = store.readable(&view.identity().await?)?;
    backups.retain(|it| Some(it.index.created) > since && it.index.releases.iter().any(|name| names.contains(name)));
    // The cluster tells of these runs.
    backups.retain(|it| !stamps.iter().any(|stamp| stamp.revision.is_by(&it.index.id)));
    let (mut noted, mut unread) = (None, Vec::new());
    for backup in backups.into_iter().rev() {
        let id = backup.index.id.clone();
        match mark_of(backup) {
            Ok(Some(mark)) if mark.file == file => {
                noted = Some(mark);
                break;
            }
            Ok(_) => {}
            Err(why) => unread.push(format!("{id} ({why})")),
        }
    }
    let later = noted.filter(|mark| Some(mark.planned) > since);
    let mark = later.or(in_cluster).ok_or_else(|| {
        Error::new(format!("no release of {} has a revision from a run of the stack", config.file))
            .with_hint("`chartup rollback RELEASE` takes one release back")
    })?;
    let suspects = suspects(&mark, &releases, stamps);
    let message = if !suspects.is_empty() {
        format!("a later run may have changed {}, where Helm has erased the traces", some_of(&suspects, 5))
    } else if unread.is_empty() {
        return Ok((mark, None));
    } else {
        format!("a later run cannot be read, and may be the stack's: {}", some_of(unread, 1))
    };
    let hint = "--allow not-restored takes back this earlier run";
    Ok((mark, Some(Finding::new(Code::NotRestored, message, hint).at(Severity::Blocker))))
}

fn mark_of(backup: Backup) -> Result<Option<Mark>> {
    let Some(run) = PastRun::open(backup)? else { return Ok(None) };
    Ok(run.plan()?.stack.and_then(|text| Mark::parse(&text)))
}

/// The releases outside of the run that have a later revision of unknown origin, or may have come and gone since.
fn suspects<'a>(mark: &Mark, releases: &'a [Release], stamps: &[Stamp]) -> Vec<&'a Release> {
    let is_erased = |stamp: &&Stamp| {
        stamp.revision.run.is_none()
            && matches!(stamp.revision.status, Status::Superseded | Status::Uninstalled)
            && stamp.created.parse().is_ok_and(|created: jiff::Timestamp| created > mark.planned)
    };
    let is_suspect = |release: &&Release| {
        let name = release.to_string();
        let mut own = stamps.iter().filter(|stamp| stamp.release == **release).peekable();
        match own.peek() {
            _ if mark.releases.iter().any(|(changed, _)| *changed == name) => false,
            None => mark.entries().all(|known| *known != name),
            Some(_) => own.any(|stamp| is_erased(&stamp)),
        }
    };
    releases.iter().filter(is_suspect).collect()
}
