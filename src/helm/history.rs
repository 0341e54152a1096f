//! What a release's revisions mean.

use super::{Record, Release, Status};
use crate::Result;
use crate::cluster::View;

/// What a record's labels say.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    pub number: u32,
    pub status: Status,
    pub uid: String,
    /// The chartup run that wrote it.
    pub run: Option<String>,
}

impl Revision {
    pub fn is_by(&self, run: &str) -> bool {
        self.run.as_deref() == Some(run)
    }
}

#[derive(Debug, Clone)]
pub struct History {
    pub release: Release,
    /// Oldest first.
    pub revisions: Vec<Revision>,
}

impl History {
    pub fn new(release: Release, mut revisions: Vec<Revision>) -> Self {
        revisions.sort_by_key(|revision| revision.number);
        Self { release, revisions }
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn next_number(&self) -> u32 {
        self.newest().map_or(1, |newest| newest.number.saturating_add(1))
    }

    pub fn with_status(&self, wanted: impl Fn(Status) -> bool) -> impl DoubleEndedIterator<Item = &Revision> {
        self.revisions.iter().filter(move |revision| wanted(revision.status))
    }

    /// An uninstall marks only the newest revision, and may leave an older one as `deployed`.
    pub fn deployed(&self) -> Option<&Revision> {
        let mut since_installed = self.revisions.iter().rev().take_while(|it| it.status != Status::Uninstalled);
        since_installed.find(|it| it.status == Status::Deployed)
    }

    pub fn is_installed(&self) -> bool {
        self.newest().is_some_and(|newest| newest.status != Status::Uninstalled)
    }

    /// The revision whose values an upgrade carries on.
    pub fn base(&self) -> Option<&Revision> {
        self.deployed().or(self.newest()).filter(|_| self.is_installed())
    }

    /// The revisions whose objects may be in the cluster, oldest first: the last to be complete, and those since.
    pub fn present(&self) -> &[Revision] {
        let last = |status| self.revisions.iter().rposition(|revision| revision.status == status);
        let reinstalled = last(Status::Uninstalled).map_or(0, |index| index + 1);
        let complete = last(Status::Deployed).or(last(Status::Superseded)).unwrap_or(0);
        &self.revisions[complete.max(reinstalled)..]
    }

    /// The revisions to delete so that at most `most` remain, where 0 means no limit. The deployed one stays.
    pub fn surplus(&self, most: usize) -> impl Iterator<Item = &Revision> {
        let excess = if most == 0 { 0 } else { self.revisions.len().saturating_sub(most) };
        self.revisions
            .iter()
            .filter(|revision| Some(*revision) != self.deployed() && Some(*revision) != self.newest())
            .take(excess)
    }

    /// The newest revision below `below` that was deployed in full.
    pub async fn last_good(&self, view: &View, below: u32) -> Result<Option<Record>> {
        let candidates = self.with_status(|status| matches!(status, Status::Deployed | Status::Superseded));
        for revision in candidates.rev().filter(|revision| revision.number < below) {
            let record = self.release.record(view, revision.number).await?;
            if record.was_good() {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    fn history(statuses: &[Status]) -> History {
        let revision =
            |(status, number): (&Status, u32)| Revision { number, status: *status, uid: String::new(), run: None };
        History::new(
            Release::new("ns", "rel", Default::default()).unwrap(),
            statuses.iter().zip(1..).map(revision).collect(),
        )
    }

    fn numbers<'a>(revisions: impl IntoIterator<Item = &'a Revision>) -> Vec<u32> {
        revisions.into_iter().map(|revision| revision.number).collect()
    }

    #[test]
    fn objects_of_failed_revisions_count_as_present() {
        assert_eq!(numbers(history(&[Superseded, Failed, Deployed, Failed, Failed]).present()), [3, 4, 5]);
        assert_eq!(numbers(history(&[Failed, Failed]).present()), [1, 2]);
        assert!(history(&[Superseded, Uninstalled]).present().is_empty());
        assert_eq!(numbers(history(&[Deployed, Uninstalled, Failed]).base()), [3]);
    }

    #[test]
    fn trimming_spares_the_deployed_revision() {
        assert_eq!(numbers(history(&[Superseded, Deployed, Failed, Failed]).surplus(2)), [1, 3]);
        assert_eq!(history(&[Superseded, Deployed]).surplus(0).count(), 0);
    }
}
