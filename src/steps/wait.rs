//! Waits, by watches, until objects are ready or cannot become so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::diagnose::diagnose;
use crate::base::error::Read;
use crate::cluster::{ApiError, Change, Listing, Resource, Target};
use crate::object::ready::{Readiness, completion, is_current_pod, is_workload, readiness, troubles};
use crate::object::{Fields, ObjectId};
use crate::plan::Finding;
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// Registries have short outages, and the kubelet tries again.
const IMAGE_PATIENCE: Duration = Duration::from_secs(60);

pub async fn until_ready(run: &Run, targets: &[Target]) -> Result<()> {
    let mut wait = Wait::new(run, targets, readiness);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    targets.iter().for_each(|target| groups.entry((&target.resource, &target.namespace)).or_default().push(target));
    for ((resource, namespace), targets) in groups {
        let listing = Listing::of(resource).within(namespace);
        let listing = if let [only] = targets[..] { listing.where_field("metadata.name", &only.name) } else { listing };
        wait.watch(Source::Targets(targets.iter().map(|target| target.id()).collect()), listing, None);
    }
    wait.finish().await
}

pub async fn until_complete(run: &Run, target: &Target, created: &Value) -> Result<()> {
    let mut wait = Wait::new(run, std::slice::from_ref(target), completion);
    wait.states.insert(target.id(), State::Seen(created.clone()));
    // From its creation on, so that a Job which ends and is deleted at once is still seen to end.
    let listing = Listing::of(&target.resource).within(&target.namespace).where_field("metadata.name", &target.name);
    wait.watch(Source::Targets(vec![target.id()]), listing, Some(created.resource_version().into()));
    wait.finish().await
}

enum Source {
    Targets(Vec<ObjectId>),
    /// Pods or ReplicaSets, which only explain and hasten a verdict.
    Context(HashMap<String, Value>),
}

enum State {
    Unread,
    Seen(Value),
    /// With how it was last seen.
    Gone(Option<Value>),
    /// There is no point in waiting for it.
    Excused,
}

/// Pods and ReplicaSets by the uid of their owner.
#[derive(Default)]
struct Offspring<'a>(HashMap<&'a str, Vec<&'a Value>>);

impl<'a> Offspring<'a> {
    fn of(&self, owner: &Value, kind: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.get(owner.uid()).into_iter().flatten().copied().filter(move |child| child.kind() == kind)
    }

    fn unready_pods(&self, workload: &Value) -> Vec<&'a Value> {
        let sets = || self.of(workload, "ReplicaSet");
        let pods = self.of(workload, "Pod").chain(sets().flat_map(|set| self.of(set, "Pod")));
        pods.filter(|pod| !pod.holds("Ready") && !pod.is_terminating() && is_current_pod(workload, pod, sets()))
            .collect()
    }
}

struct Wait<'a> {
    run: &'a Run,
    judge: fn(&Value) -> Readiness,
    states: BTreeMap<ObjectId, State>,
    sources: Vec<Source>,
    watched_namespaces: HashSet<String>,
    examined_claims: HashSet<ObjectId>,
    unpullable_since: HashMap<String, Instant>,
    tasks: JoinSet<()>,
    sender: mpsc::UnboundedSender<(usize, Result<Change, ApiError>)>,
    receiver: mpsc::UnboundedReceiver<(usize, Result<Change, ApiError>)>,
}

impl<'a> Wait<'a> {
    fn new(run: &'a Run, targets: &[Target], judge: fn(&Value) -> Readiness) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let states = targets.iter().map(|target| (target.id(), State::Unread)).collect();
        let (sources, watched_namespaces, examined_claims, unpullable_since, tasks) = Default::default();
        Self {
            run,
            judge,
            states,
            sources,
            watched_namespaces,
            examined_claims,
            unpullable_since,
            tasks,
            sender,
            receiver,
        }
    }

    fn watch(&mut self, source: Source, listing: Listing, since: Option<String>) {
        let (cluster, sender, index) = (self.run.cluster.clone(), self.sender.clone(), self.sources.len());
        self.sources.push(source);
        self.tasks.spawn(async move {
            let error = cluster.follow(listing, since, |change| drop(sender.send((index, Ok(change))))).await;
            let _ = sender.send((index, Err(error)));
        });
    }

    async fn finish(mut self) -> Result<()> {
        let (started, timeout) = (Instant::now(), self.run.settings.timeout);
        loop {
            self.look_closer().await;
            let pending = match self.review() {
                Ok(pending) if pending.is_empty() => return Ok(()),
                Ok(pending) => pending,
                Err((id, why)) => return Err(self.explain(&id, format!("{id} failed: {why}")).await),
            };
            let lines: Vec<_> =
                pending.iter().map(|(id, why)| self.run.secrets.hide_text(&format!("{id}: {why}"))).collect();
            if started.elapsed() >= timeout {
                let message =
                    format!("not ready after {} s: {}", timeout.as_secs(), crate::base::text::some_of(&lines, 5));
                let error = self.explain(&pending[0].0, message).await;
                return Err(error.with_hint("if it only needs longer, raise --timeout"));
            }
            self.run.emit(Event::Waiting(lines));
            tokio::select! {
                Some(message) = self.receiver.recv() => self.take(message)?,
                () = sleep(Duration::from_millis(250)) => {}
                error = self.run.stopped() => return Err(error),
            }
            while let Ok(message) = self.receiver.try_recv() {
                self.take(message)?;
            }
        }
    }

    fn take(&mut self, (index, change): (usize, Result<Change, ApiError>)) -> Result<()> {
        match (&mut self.sources[index], change) {
            (Source::Context(_), Err(error)) => self.run.report(Finding::not_checked("whether pods fail early", error)),
            (Source::Context(objects), Ok(Change::All(all))) => {
                *objects = all.into_iter().map(|it| (it.uid().into(), it)).collect()
            }
            (Source::Context(objects), Ok(Change::Put(object))) => drop(objects.insert(object.uid().into(), object)),
            (Source::Context(objects), Ok(Change::Gone(object))) => drop(objects.remove(object.uid())),
            (Source::Targets(_), Err(error)) => {
                return Err(Error::from(error).context("cannot wait for the release's objects"));
            }
            (Source::Targets(ids), Ok(Change::All(all))) => {
                let mut all: HashMap<_, _> = all.into_iter().map(|object| (ObjectId::of(&object), object)).collect();
                for id in ids.iter() {
                    let state = match (all.remove(id), self.states.remove(id)) {
                        (_, Some(State::Excused)) => State::Excused,
                        (Some(object), _) => State::Seen(object),
                        (None, Some(State::Seen(last) | State::Gone(Some(last)))) => State::Gone(Some(last)),
                        (None, _) => State::Gone(None),
                    };
                    self.states.insert(id.clone(), state);
                }
            }
            (Source::Targets(_), Ok(Change::Put(object))) => self.update(ObjectId::of(&object), State::Seen(object)),
            (Source::Targets(_), Ok(Change::Gone(object))) => {
                self.update(ObjectId::of(&object), State::Gone(Some(object)))
            }
        }
        Ok(())
    }

    fn update(&mut self, id: ObjectId, new: State) {
        if let Some(state) = self.states.get_mut(&id).filter(|state| !matches!(state, State::Excused)) {
            *state = new;
        }
    }

    /// Starts to watch the pods of what is not ready, and excuses claims that bind only once a pod uses them.
    async fn look_closer(&mut self) {
        let unready = self.states.iter().filter_map(|(id, state)| match state {
            State::Seen(object) if (self.judge)(object) != Readiness::Ready => {
                Some((id.clone(), is_workload(object), object.text("/spec/storageClassName").to_owned()))
            }
            _ => None,
        });
        for (id, has_pods, class) in unready.collect::<Vec<_>>() {
            if has_pods && self.watched_namespaces.insert(id.namespace.clone()) {
                for resource in [Resource::pods(), Resource::apps("ReplicaSet")] {
                    self.watch(Source::Context(HashMap::new()), Listing::of(&resource).within(&id.namespace), None);
                }
            }
            if id.is("", "PersistentVolumeClaim") && !class.is_empty() && self.examined_claims.insert(id.clone()) {
                let classes = Resource::new("storage.k8s.io", "v1", "StorageClass", "storageclasses", false);
                let class = self.run.view.read(&classes.target("", &class)).await;
                if matches!(class, Read::Known(class) if class["volumeBindingMode"] == "WaitForFirstConsumer") {
                    self.states.insert(id, State::Excused);
                }
            }
        }
    }

    fn offspring(&self) -> Offspring<'_> {
        let maps =
            self.sources.iter().filter_map(|it| if let Source::Context(objects) = it { Some(objects) } else { None });
        let mut offspring = Offspring::default();
        for object in maps.flat_map(HashMap::values) {
            let owners = object.owners().iter().map(|owner| owner.text("/uid"));
            // A pod that is waited for stands for itself.
            for uid in owners.chain((object.kind() == "Pod").then(|| object.uid())) {
                offspring.0.entry(uid).or_default().push(object);
            }
        }
        offspring
    }

    /// What is still awaited and why, or what has failed.
    fn review(&mut self) -> Result<Vec<(ObjectId, String)>, (ObjectId, String)> {
        let (mut pending, mut unpullable, offspring) = (Vec::new(), HashMap::new(), self.offspring());
        for (id, state) in &self.states {
            let verdict = match state {
                State::Unread => Readiness::Waiting("not read yet".into()),
                State::Excused => Readiness::Ready,
                State::Seen(object) => (self.judge)(object),
                State::Gone(None) if id.runs_once() => {
                    self.run.report(Finding::not_checked(format!("how {id} ended"), "it had already been deleted"));
                    Readiness::Ready
                }
                State::Gone(last) => match last.as_ref().filter(|_| id.runs_once()).map(self.judge) {
                    Some(ended @ (Readiness::Ready | Readiness::Failed(_))) => ended,
                    _ => Readiness::Failed("it has been deleted".into()),
                },
            };
            let mut why = match verdict {
                Readiness::Ready => continue,
                Readiness::Failed(why) => return Err((id.clone(), why)),
                Readiness::Waiting(why) => why,
            };
            if let State::Seen(workload) = state {
                for pod in offspring.unready_pods(workload) {
                    let created = pod.text("/metadata/creationTimestamp").parse::<Timestamp>();
                    let is_new = created.is_ok_and(|created| created.as_second() >= self.run.since.as_second() - 3);
                    for trouble in troubles(pod) {
                        why = format!("pod {}: {trouble}", pod.name());
                        let mut hopeless =
                            trouble.is_crash_loop() && trouble.restarts >= i64::from(self.run.settings.max_restarts);
                        if trouble.is_image_pull() {
                            let since = self.unpullable_since.get(pod.uid()).copied().unwrap_or_else(Instant::now);
                            unpullable.insert(pod.uid().to_owned(), since);
                            hopeless = since.elapsed() >= IMAGE_PATIENCE;
                        }
                        if hopeless && is_new {
                            return Err((id.clone(), why));
                        }
                    }
                }
            }
            pending.push((id.clone(), why));
        }
        self.unpullable_since = unpullable;
        Ok(pending)
    }

    async fn explain(&self, id: &ObjectId, message: String) -> Error {
        let Some(State::Seen(object) | State::Gone(Some(object))) = self.states.get(id) else {
            return Error::new(message);
        };
        let pod = self.offspring().unready_pods(object).into_iter().max_by_key(|pod| troubles(pod).count());
        Error::new([vec![message], diagnose(&self.run.cluster, object, pod).await].concat().join("\n"))
    }
}
