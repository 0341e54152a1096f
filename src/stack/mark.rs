//! What a stack's run notes beside each record that it writes, so that the cluster knows the stack.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::config::Config;
use super::{ReleasePlan, StackPlan};
use crate::base::keys::keys;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::helm::{Driver, Release, Revision, Stamp, Status};
use crate::plan::{Code, Finding};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    format: u32,
    /// The name of the stack's lowest file, without its folder.
    pub file: String,
    /// Tells one run from another.
    pub planned: Timestamp,
    /// Those that it changes, in their order, as `namespace/name`, each with the good revision that it had.
    pub releases: Vec<(String, Option<u32>)>,
    /// The other entries.
    others: Vec<String>,
}

keys!(struct Mark { format: "format", file: "file", planned: "planned", releases: "releases", others: "others" });

pub(super) fn file_name(config: &Config) -> String {
    config.file.rsplit('/').next().unwrap_or_default().into()
}

impl Mark {
    pub fn of(stamp: &Stamp) -> Option<Self> {
        Self::parse(stamp.stack.as_ref()?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|mark: &Self| mark.format <= FORMAT)
    }

    /// The last that a file of this name has left.
    pub fn newest(file: &str, stamps: &[Stamp]) -> Option<Self> {
        let marks = stamps.iter().filter_map(|stamp| Some((&stamp.created, Self::of(stamp)?)));
        marks
            .filter(|(_, mark)| mark.file == file)
            .max_by_key(|(created, mark)| (*created, mark.planned))
            .map(|(_, mark)| mark)
    }

    pub fn entries(&self) -> impl Iterator<Item = &String> {
        self.releases.iter().map(|(release, _)| release).chain(&self.others)
    }

    /// The revisions that its run has given a release.
    pub fn written<'a>(&self, release: &Release, stamps: &'a [Stamp]) -> impl Iterator<Item = &'a Revision> {
        let is_its = move |stamp: &&Stamp| {
            stamp.release == *release && Self::of(stamp).is_some_and(|it| it.planned == self.planned)
        };
        stamps.iter().filter(is_its).map(|stamp| &stamp.revision)
    }

    /// A run that changes only what `earlier` has left undone is the rest of that one.
    fn continuing(self, mut earlier: Self, changed: &[&Release], stamps: &[Stamp]) -> Self {
        for (release, (name, good)) in changed.iter().zip(&self.releases) {
            let written: Vec<_> = earlier.written(release, stamps).map(|it| (it.number, it.status)).collect();
            let Some((_, before)) = earlier.releases.iter_mut().find(|(known, _)| known == name) else { return self };
            let has_stood = |(_, status): &(u32, Status)| matches!(status, Status::Deployed | Status::Superseded);
            match written.iter().max_by_key(|(number, _)| *number) {
                None if before == good => {}
                Some(last) if !has_stood(last) => *before = if written.iter().any(has_stood) { *before } else { *good },
                _ => return self,
            }
        }
        let others =
            self.entries().filter(|name| earlier.releases.iter().all(|(known, _)| known != *name)).cloned().collect();
        Self { others, ..earlier }
    }
}

impl StackPlan {
    /// Ties the plan to the files that it was made from, and names the releases that have left them.
    pub async fn of_config(mut self, view: &View, config: &Config) -> Self {
        let may_change =
            |planned: &&ReleasePlan| planned.has_changes() || planned.steps.iter().any(|step| step.later.is_some());
        let (planned, listed) = (Vec::from_iter(self.releases.iter().filter(may_change)), config.releases());
        let changed = Vec::from_iter(planned.iter().map(|it| &it.release));
        let mut mark = Mark {
            format: FORMAT,
            file: file_name(config),
            planned: Timestamp::now(),
            releases: planned.iter().map(|it| (it.release.to_string(), it.good_revision())).collect(),
            others: listed.iter().filter(|it| !changed.contains(it)).map(Release::to_string).collect(),
        };
        let left = departed(&mark, &stamps(view, &listed).await);
        let mut past = Vec::new();
        for read in futures::future::join_all(listed.iter().map(|release| release.stamps(view))).await {
            match read {
                Ok(stamps) => past.extend(stamps),
                Err(why) => self.findings.push(Finding::not_checked("whether this run continues an earlier one", why)),
            }
        }
        if let Some(earlier) = Mark::newest(&mark.file, &past) {
            mark = mark.continuing(earlier, &changed, &past);
        }
        for step in self.releases.iter_mut().flat_map(|planned| &mut planned.steps) {
            step.plan.stack = serde_json::to_string(&mark).ok();
        }
        self.context.clone_from(&config.context);
        if !left.is_empty() {
            let message = format!("no longer in {}, and still installed: {}", config.file, some_of(left, 10));
            let hint = "chartup uninstalls nothing: `helm uninstall` does";
            self.findings.push(Finding::new(Code::ReleaseUnlisted, message, hint));
        }
        self
    }
}

/// Those of the whole cluster, or else of the stack's namespaces.
async fn stamps(view: &View, listed: &[Release]) -> Vec<Stamp> {
    let driver = listed.first().map_or(Driver::default(), |release| release.driver);
    if let Ok(all) = driver.deployed_stamps(view, "").await {
        return all;
    }
    let namespaces = BTreeSet::from_iter(listed.iter().map(|release| &release.namespace));
    let lists = futures::future::join_all(namespaces.into_iter().map(|it| driver.deployed_stamps(view, it))).await;
    lists.into_iter().flatten().flatten().collect()
}

/// The installed releases that an earlier run's file had, and `now` lacks. Files of one name that share no release are
/// different stacks.
fn departed(now: &Mark, stamps: &[Stamp]) -> BTreeSet<String> {
    let listed: BTreeSet<_> = now.entries().collect();
    let deployed = stamps.iter().filter(|stamp| stamp.revision.status == Status::Deployed);
    let deployed: Vec<_> = deployed.map(|stamp| (stamp.release.to_string(), Mark::of(stamp))).collect();
    let is_ours = |mark: &Mark| mark.file == now.file && mark.entries().any(|release| listed.contains(release));
    let marks = deployed.iter().filter_map(|(_, mark)| mark.as_ref()).filter(|mark| is_ours(mark));
    let former: BTreeSet<_> = marks.flat_map(Mark::entries).collect();
    let has_left = |(release, mark): &&(String, Option<Mark>)| {
        former.contains(release) && !listed.contains(release) && mark.as_ref().is_none_or(is_ours)
    };
    deployed.iter().filter(has_left).map(|(release, _)| release.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(file: &str, names: &str) -> Mark {
        let releases = names.split(' ').map(|name| (format!("ns/{name}"), Some(1))).collect();
        Mark { format: FORMAT, file: file.into(), planned: Timestamp::UNIX_EPOCH, releases, others: Vec::new() }
    }

    fn stamp(name: &str, number: u32, status: Status, mark: Option<&Mark>) -> Stamp {
        Stamp {
            release: Release::new("ns", name, Driver::Secret).unwrap(),
            revision: Revision { number, status, uid: String::new(), run: None },
            created: String::new(),
            user: None,
            stack: mark.map(|mark| serde_json::to_string(mark).unwrap()),
        }
    }

    #[test]
    fn a_mark_of_format_1_is_read() {
        let stack = Some(include_str!("../../tests/samples/stack-mark-format-1.json").into());
        let mark = Mark::of(&Stamp { stack, ..stamp("a", 2, Status::Deployed, None) }).unwrap();
        assert_eq!(mark.releases, [("shop/db".into(), Some(4)), ("shop/web".into(), None)]);
        assert_eq!((&*mark.file, mark.entries().count()), ("chartup.yaml", 3));
    }

    #[test]
    fn a_run_continues_one_that_has_left_all_its_releases_undone() {
        use Status::*;
        let earlier = mark("c.yaml", "a b");
        for (story, of_b, good, expected) in [
            ("not started", &[][..], 1, Some(1)),
            ("changed by something else", &[], 2, None),
            ("failed and undone", &[Failed], 3, Some(3)),
            ("walked half the way", &[Superseded, Failed], 4, Some(1)),
            ("done", &[Deployed], 2, None),
            ("done and taken back", &[Superseded], 3, None),
        ] {
            let stamps = Vec::from_iter(
                of_b.iter().zip(2..).map(|(status, number)| stamp("b", number, *status, Some(&earlier))),
            );
            let now = Mark { planned: Timestamp::MAX, releases: vec![("ns/b".into(), Some(good))], ..earlier.clone() };
            let now = now.continuing(earlier.clone(), &[&stamp("b", 1, Deployed, None).release], &stamps);
            assert_eq!(now.releases.get(1).and_then(|it| it.1), expected, "{story}");
        }
    }

    #[test]
    fn a_release_has_left_if_this_stack_had_it_and_no_other_has_it_now() {
        let (ours, moved, foreign) = (mark("c.yaml", "a b"), mark("other.yaml", "b"), mark("c.yaml", "b z"));
        for (of_a, of_b, expected) in [
            (Some(&ours), Some(&ours), true),
            (Some(&ours), None, true),
            (None, Some(&ours), true),
            (None, None, false),
            (Some(&ours), Some(&moved), false),
            (None, Some(&foreign), false),
        ] {
            let stamps = [stamp("a", 2, Status::Deployed, of_a), stamp("b", 2, Status::Deployed, of_b)];
            assert_eq!(departed(&mark("c.yaml", "a"), &stamps).contains("ns/b"), expected, "{of_a:?} {of_b:?}");
        }
    }
}
