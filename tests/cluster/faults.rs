//! At a write of a change or of its rollback, chartup is killed before it, killed after it, or refused for good.
//!
//! A seeded sample runs by default, and all with `CHARTUP_FAULTS=all`, which `cargo xtask faults` sets.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use regex::Regex;
use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::*;
use crate::site::{Ran, Site, name, signal, uid};

const SAMPLE: usize = 4;
const CASES_AT_ONCE: usize = 4;

/// A volume is named after its claim's uid.
static VOLUME: LazyLock<Regex> = LazyLock::new(|| Regex::new("/persistentvolumes/.*").unwrap());

pub type State = BTreeMap<String, String>;

/// A change to make, on a site of its own.
pub trait Scenario: Sized {
    fn new(helm: Helm) -> Self;
    fn site(&self) -> &Site<'static>;
    /// The command line. It fails if the image is `broken`.
    fn line(&self, image: &str) -> String;
    /// All that the change is about, in words that are the same at every site.
    fn state(&self) -> State;
    fn assert_data_is_whole(&self);
    fn assert_helm_goes_on(&self);

    fn recovery(&self) -> &'static str {
        "recover rel"
    }

    fn command(&self, image: &str, proxy: &Proxy) -> Command {
        let mut command = self.site().command(&self.line(image));
        command.env("KUBECONFIG", proxy.kubeconfig());
        command
    }
}

/// An upgrade that changes a CRD's storage version, adds a CRD with an object, runs a hook and prunes an object.
pub struct Upgrade {
    site: Site<'static>,
    helm: Helm,
    widgets: Vec<Value>,
}

impl Scenario for Upgrade {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        site.fixture("operator");
        site.helm(helm, "install rel operator/1.0.0");
        let old = json!({"apiVersion": "example.io/v1alpha1", "status": {"phase": "Ready"}});
        let owner = site.create(with(widget("owner", json!({"size": 1, "note": "data"})), old.clone()));
        let child = site.create(owned_by(with(widget("child", json!({"size": 2})), old), &owner));
        site.until("the operator", || site.get("Deployment/rel")["status"]["availableReplicas"] == 1);
        Self { site, helm, widgets: vec![owner, child] }
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, image: &str) -> String {
        format!("execute rel operator/1.1.0 --migrate-storage --set image=example.invalid/{image}")
    }

    fn assert_helm_goes_on(&self) {
        self.site.helm(self.helm, "upgrade rel operator/1.0.0 --set logLevel=later,image=example.invalid/later");
    }

    fn state(&self) -> State {
        let site = &self.site;
        let mut state = State::new();
        for kind in ["ConfigMap", "Deployment", "Gadget", "Job"] {
            for object in site.list(kind) {
                let essence = json!([object["metadata"]["labels"], object["spec"], object["data"]]);
                state.insert(format!("{kind}/{}", name(&object)), essence.to_string());
            }
        }
        for crd in ["CRD/widgets", "CRD/gadgets"] {
            state.extend(
                site.find(crd)
                    .map(|live| (crd.into(), json!([live["spec"], live["status"]["storedVersions"]]).to_string())),
            );
        }
        let record = site.helm(self.helm, "get metadata rel -o json").json();
        state.insert("release".into(), json!([record["version"], record["status"]]).to_string());
        state.insert(
            "deployed".into(),
            site.statuses()
                .iter()
                .filter(|status| *status == "deployed" || status.starts_with("pending"))
                .count()
                .to_string(),
        );
        site.anonymous(state)
    }

    fn assert_data_is_whole(&self) {
        for saved in &self.widgets {
            let essence = |widget: &Value| {
                json!([uid(widget), widget["metadata"]["ownerReferences"], widget["spec"], widget["status"]])
            };
            assert_eq!(essence(&self.site.get(&format!("Widget.v1alpha1/{}", name(saved)))), essence(saved));
        }
    }
}

/// A write, known by its method and path and by how many like it came before.
type Write = (String, usize);

#[derive(Debug, Clone, Copy, Hash, PartialEq)]
enum Mishap {
    KillBefore,
    KillAfter,
    RefuseForGood,
}

/// Names the writes of one run as they come.
#[derive(Default)]
struct Writes(Mutex<Vec<Write>>);

impl Writes {
    fn note(&self, request: &Request, namespace: &str) -> Option<Write> {
        // A heartbeat comes by the clock, so it is no fixed point of the run.
        let is_heartbeat = request.method == "PUT" && request.path().contains("/leases/");
        (request.is_write() && !is_heartbeat).then_some(())?;
        let (what, mut all) = (
            format!(
                "{} {}",
                request.method,
                VOLUME.replace(&request.path().replace(namespace, "ns"), "/persistentvolumes/any")
            ),
            self.0.lock().unwrap(),
        );
        let write = (what.clone(), all.iter().filter(|(other, _)| *other == what).count());
        all.push(write.clone());
        Some(write)
    }
}

/// The writes of a run that nothing disturbs, and the states before and after it.
fn undisturbed<S: Scenario>(image: &str, exit: i32) -> (Vec<Write>, [State; 2]) {
    let (scenario, writes) = (S::new(Helm::V3), Arc::<Writes>::default());
    let (namespace, seen) = (scenario.site().namespace.clone(), writes.clone());
    let proxy = Proxy::start(scenario.site().lab, move |request| {
        seen.note(request, &namespace).map_or(Fault::None, |_| Fault::None)
    })
    .unwrap();
    let before = scenario.state();
    Ran::of(scenario.command(image, &proxy)).exits(exit);
    let mut writes = writes.0.lock().unwrap().clone();
    // Side by side they come in any order, which must not change the sample.
    let rollback =
        writes.iter().position(|write| write.0.starts_with("POST") && write.0.ends_with("/secrets") && write.1 == 1);
    writes.drain(..rollback.filter(|_| exit != 0).unwrap_or(0));
    writes.sort();
    (writes, [before, scenario.state()])
}

/// Tells whether the write came up.
fn survives<S: Scenario>(image: &str, write: &Write, mishap: Mishap, number: usize, states: &[State]) -> bool {
    let scenario = S::new(Helm::BOTH[number % 2]);
    let (process, struck, writes) = (Arc::new(OnceLock::new()), Arc::new(AtomicBool::new(false)), Writes::default());
    let (victim, has_struck, wanted, namespace) =
        (process.clone(), struck.clone(), write.clone(), scenario.site().namespace.clone());
    let strike = move |request: &Request| {
        let Some(write) = writes.note(request, &namespace).filter(|write| write.0 == wanted.0 && write.1 >= wanted.1)
        else {
            return Fault::None;
        };
        has_struck.store(true, Ordering::SeqCst);
        let process = *victim.wait();
        match mishap {
            Mishap::RefuseForGood => Fault::Refuse(403),
            _ if write != wanted => Fault::Drop,
            Mishap::KillAfter => Fault::LoseReply(Box::new(move || signal(process, Signal::KILL))),
            Mishap::KillBefore => {
                signal(process, Signal::KILL);
                Fault::Drop
            }
        }
    };
    let proxy = Proxy::start(scenario.site().lab, strike).unwrap();
    let run = scenario.command(image, &proxy).spawn().unwrap();
    process.set(run.id()).unwrap();
    let ran = Ran::from(run);
    proxy.drain();

    let story = format!("{mishap:?} at {write:?}:\n{}", ran.all());
    match ran.code {
        Some(0) => assert_eq!(scenario.state(), states[1], "{story}"),
        Some(1 | 4) => assert_eq!(scenario.state(), states[0], "{story}"),
        code => assert!(matches!(code, None | Some(5)), "{story}"),
    }
    let recovered =
        scenario.site().chartup(&format!("{} {}", scenario.recovery(), if number % 4 == 3 { "--resume" } else { "" }));
    let (story, state) = (format!("{story}\n{}", recovered.all()), scenario.state());
    assert_eq!(recovered.code, Some(0), "{story}");
    assert!(states.contains(&state), "{story}\n{state:#?}\nis none of {states:#?}");
    scenario.assert_data_is_whole();
    scenario.assert_helm_goes_on();
    struck.load(Ordering::SeqCst)
}

/// With `of_rollback` the change fails, and the writes are those that undo it.
pub fn survives_at_every_write<S: Scenario>(of_rollback: bool) {
    let (image, exit) = if of_rollback { ("broken", 4) } else { ("good", 0) };
    let (writes, states) = undisturbed::<S>(image, exit);
    let mishaps = [Mishap::KillBefore, Mishap::KillAfter, Mishap::RefuseForGood];
    let mut cases: Vec<_> = writes.iter().flat_map(|write| mishaps.map(|mishap| (write, mishap))).collect();
    if std::env::var("CHARTUP_FAULTS").as_deref() != Ok("all") {
        cases.sort_by_key(|case| {
            let mut hasher = DefaultHasher::new();
            case.hash(&mut hasher);
            hasher.finish()
        });
        cases.truncate(SAMPLE);
    }
    let (queue, missed) = (Mutex::new(cases.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..CASES_AT_ONCE {
            scope.spawn(|| {
                while let Some((number, (write, mishap))) = next() {
                    // A write that only a conflict brings about may not come up again.
                    if !survives::<S>(image, write, *mishap, number, &states) {
                        missed.lock().unwrap().push(write);
                    }
                }
            });
        }
    });
    let missed = missed.into_inner().unwrap();
    println!(
        "{} writes, {} cases survived; the write did not come up in {}: {missed:?}",
        writes.len(),
        cases.len(),
        missed.len()
    );
    assert!(missed.iter().all(|write| write.1 > 0) && missed.len() < cases.len() / 2);
}

#[test]
fn faults_in_an_upgrade() {
    survives_at_every_write::<Upgrade>(false);
}

#[test]
fn faults_in_a_rollback() {
    survives_at_every_write::<Upgrade>(true);
}
