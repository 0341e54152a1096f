//! One run of a scenario behind the proxy, with a fault or without.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use regex::Regex;
use rustix::process::Signal;
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use super::{Part, Scenario, State};
use crate::site::{Ran, signal};

/// A volume is named after its claim's uid.
static VOLUME: LazyLock<Regex> = LazyLock::new(|| Regex::new("/persistentvolumes/.*").unwrap());

/// A write, known by its method and path and by how many like it came before.
pub type Write = (String, usize);

#[derive(Debug, Clone, Copy, Hash, PartialEq)]
pub enum Mishap {
    KillBefore,
    KillAfter,
    RefuseForGood,
}

#[derive(Debug, Clone, Hash)]
pub struct Case {
    pub write: Write,
    pub mishap: Mishap,
}

/// Names the writes of a run's part as they come, and strikes at that of its case.
struct Tap {
    part: Part,
    case: Option<Case>,
    namespace: String,
    backups: PathBuf,
    process: OnceLock<u32>,
    writes: Mutex<Vec<Write>>,
    has_struck: AtomicBool,
}

impl Tap {
    fn decide<S: Scenario>(&self, request: &Request) -> Fault {
        // A heartbeat comes by the clock, so it is no fixed point of the run.
        let is_heartbeat = request.method == "PUT" && request.path().contains("/leases/");
        if !request.is_write() || is_heartbeat {
            return Fault::None;
        }
        if self.part == Part::Undoing && !is_undoing(&self.backups) {
            return if S::is_its_downfall(request) { Fault::Refuse(403) } else { Fault::None };
        }
        let write = self.note(request);
        let is_reached = |case: &&Case| write.0 == case.write.0 && write.1 >= case.write.1;
        let Some(case) = self.case.as_ref().filter(is_reached) else { return Fault::None };
        self.has_struck.store(true, Ordering::SeqCst);
        let process = *self.process.wait();
        match case.mishap {
            Mishap::RefuseForGood => Fault::Refuse(403),
            _ if write != case.write => Fault::Drop,
            Mishap::KillAfter => Fault::LoseReply(Box::new(move || signal(process, Signal::KILL))),
            Mishap::KillBefore => {
                signal(process, Signal::KILL);
                Fault::Drop
            }
        }
    }

    fn note(&self, request: &Request) -> Write {
        let path = request.path().replace(&self.namespace, "ns");
        let what = format!("{} {}", request.method, VOLUME.replace(&path, "/persistentvolumes/any"));
        let mut all = self.writes.lock().unwrap();
        let write = (what.clone(), all.iter().filter(|(other, _)| *other == what).count());
        all.push(write.clone());
        write
    }
}

/// A run syncs this to its journal before its first write on the way back.
fn is_undoing(backups: &Path) -> bool {
    let folders = std::fs::read_dir(backups).into_iter().flatten().flatten();
    let mut journals = folders.filter_map(|folder| std::fs::read_to_string(folder.path().join("journal.jsonl")).ok());
    journals.any(|journal| journal.contains(r#""event":"undoing""#))
}

/// Sets a scenario up, and gives the command line whose writes are swept.
fn prepare<S: Scenario>(part: Part, helm: Helm) -> (S, String) {
    let scenario = S::new(helm);
    let line = match part {
        Part::Run => scenario.line("good"),
        Part::Undoing => scenario.line("broken"),
        Part::WayBack => scenario.way_back(scenario.site().json(&scenario.line("good"), 0)["id"].as_str().unwrap()),
    };
    (scenario, line)
}

fn run<S: Scenario>(scenario: &S, line: &str, part: Part, case: Option<Case>) -> (Ran, Arc<Tap>) {
    let (site, (process, writes, has_struck)) = (scenario.site(), Default::default());
    let (namespace, backups) = (site.namespace.clone(), site.backups());
    let tap = Arc::new(Tap { part, case, namespace, backups, process, writes, has_struck });
    let (shared, decide): (_, fn(&Tap, &Request) -> Fault) = (tap.clone(), Tap::decide::<S>);
    let proxy = Proxy::start(site.lab, move |request| decide(&shared, request)).unwrap();
    let child = scenario.command(line, &proxy).spawn().unwrap();
    tap.process.set(child.id()).unwrap();
    let ran = Ran::from(child);
    proxy.drain();
    (ran, tap)
}

/// What a run that nothing disturbs does.
pub struct Survey {
    part: Part,
    pub writes: Vec<Write>,
    before: State,
    after: State,
}

impl Survey {
    /// Helm 3's field ownership takes writes that Helm 4's does not.
    pub const HELM: Helm = Helm::V3;

    pub fn of<S: Scenario>(part: Part) -> Self {
        let (scenario, line) = prepare::<S>(part, Self::HELM);
        let before = scenario.state();
        let (ran, tap) = run(&scenario, &line, part, None);
        ran.exits(if part == Part::Undoing { 4 } else { 0 });
        let (writes, after) = (tap.writes.lock().unwrap().clone(), scenario.state());
        assert_eq!(before == after, part == Part::Undoing, "{before:#?}\n{after:#?}");
        scenario.assert_data_is_whole();
        Self { part, writes, before, after }
    }

    /// Panics unless the case is survived. Tells whether its fault fired.
    pub fn try_case<S: Scenario>(&self, case: &Case, helm: Helm, resume: bool) -> bool {
        let (scenario, line) = prepare::<S>(self.part, helm);
        let (ran, tap) = run(&scenario, &line, self.part, Some(case.clone()));
        let mut story = format!("{case:?}, with {helm:?}:\n{}", ran.all());
        match ran.code {
            Some(0) => assert_eq!(scenario.state(), self.after, "{story}"),
            Some(1 | 4) => assert_eq!(scenario.state(), self.before, "{story}"),
            code => assert!(matches!(code, None | Some(5)), "{story}"),
        }
        let repeat = (matches!(ran.code, Some(1 | 5)) && S::is_mended_by_repeating()).then_some(line);
        let recovery = format!("{}{}", scenario.recovery(), if resume { " --resume" } else { "" });
        for line in repeat.into_iter().chain([recovery]) {
            let fixed = scenario.site().chartup(&line);
            story = format!("{story}\n$ chartup {line}\n{}", fixed.all());
            assert_eq!(fixed.code, Some(0), "{story}");
        }
        let (state, midway) = (scenario.state(), S::midway());
        let whole: Vec<_> = [&self.before, &self.after].into_iter().chain(&midway).collect();
        assert!(whole.contains(&&state), "{story}\n{state:#?}\nis none of {whole:#?}");
        scenario.assert_data_is_whole();
        scenario.assert_helm_goes_on();
        tap.has_struck.load(Ordering::SeqCst) && (case.mishap == Mishap::RefuseForGood || ran.code.is_none())
    }
}
