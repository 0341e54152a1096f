//! Waits, by watches, until objects are ready or cannot become so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::diagnose::diagnose;
use super::settle::Settling;
use crate::base::error::Read;
use crate::cluster::{ApiError, Change, Listing, Resource, Target};
use crate::object::ready::{Readiness, completion, is_current_pod, is_workload, readiness, troubles};
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// Registries have short outages, and the kubelet tries again.
const IMAGE_PATIENCE: Duration = Duration::from_secs(60);
/// How far the watch of pods may be behind that of their workload, and how long a controller takes to make a pod.
const LAG: Duration = Duration::from_secs(3);

pub async fn until_ready(run: &Run, targets: &[Target]) -> Result<()> {
    let mut wait = Wait::new(run, targets, readiness);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    targets.iter().for_each(|target| groups.entry((&target.resource, &target.namespace)).or_default().push(target));
    for ((resource, namespace), targets) in groups {
        let listing = Listing::of(resource).within(namespace);
        let listing = if let [only] = targets[..] { listing.where_field("metadata.name", &only.name) } else { listing };
        wait.watch(Source::Targets(targets.iter().map(|target| target.id()).collect()), listing, None);
    }
    wait.finish().await?;
    for (pod, why) in wait.settling.late_endings() {
        let message = format!("the new {pod} has restarted while the others came up: {why}");
        run.report(Finding::new(Code::Unhealthy, message, "look at its log").about([pod]));
    }
    for (id, workload) in wait.seen() {
        Finding::not_verified(run.before.get(id), workload).into_iter().for_each(|finding| run.report(finding));
    }
    Ok(())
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
    /// Pods or ReplicaSets, by their uid.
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

    /// Those of its present template.
    fn current_pods(&self, workload: &Value) -> Vec<&'a Value> {
        let sets = || self.of(workload, "ReplicaSet");
        let pods = self.of(workload, "Pod").chain(sets().flat_map(|set| self.of(set, "Pod")));
        pods.filter(|pod| !pod.is_terminating() && is_current_pod(workload, pod, sets())).collect()
    }

    fn unready_pods(&self, workload: &Value) -> Vec<&'a Value> {
        self.current_pods(workload).into_iter().filter(|pod| !pod.holds("Ready")).collect()
    }
}

/// What is still awaited, each with the reason.
#[derive(Default)]
struct Pending {
    unready: Vec<(ObjectId, String)>,
    /// These are ready, so the timeout is not for them.
    settling: Vec<(ObjectId, String)>,
}

struct Wait<'a> {
    run: &'a Run,
    judge: fn(&Value) -> Readiness,
    states: BTreeMap<ObjectId, State>,
    sources: Vec<Source>,
    watched_namespaces: HashSet<String>,
    examined_claims: HashSet<ObjectId>,
    unpullable_since: HashMap<String, Instant>,
    settling: Settling,
    ready_since: HashMap<ObjectId, Instant>,
    /// The workloads that have no pod of their template, each with when it was last seen to.
    podless_since: HashMap<ObjectId, Instant>,
    sees_pods: bool,
    tasks: JoinSet<()>,
    sender: mpsc::UnboundedSender<(usize, Result<Change, ApiError>)>,
    receiver: mpsc::UnboundedReceiver<(usize, Result<Change, ApiError>)>,
}

impl<'a> Wait<'a> {
    fn new(run: &'a Run, targets: &[Target], judge: fn(&Value) -> Readiness) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let states = targets.iter().map(|target| (target.id(), State::Unread)).collect();
        Self {
            run,
            judge,
            states,
            sources: Vec::new(),
            watched_namespaces: HashSet::new(),
            examined_claims: HashSet::new(),
            unpullable_since: HashMap::new(),
            settling: Settling::default(),
            ready_since: HashMap::new(),
            podless_since: HashMap::new(),
            sees_pods: true,
            tasks: JoinSet::new(),
            sender,
            receiver,
        }
    }

    fn seen(&self) -> impl Iterator<Item = (&ObjectId, &Value)> {
        self.states
            .iter()
            .filter_map(|(id, state)| if let State::Seen(object) = state { Some((id, object)) } else { None })
    }

    fn watch(&mut self, source: Source, listing: Listing, since: Option<String>) {
        let (cluster, sender, index) = (self.run.cluster.clone(), self.sender.clone(), self.sources.len());
        self.sources.push(source);
        self.tasks.spawn(async move {
            let error = cluster.follow(listing, since, |change| drop(sender.send((index, Ok(change))))).await;
            let _ = sender.send((index, Err(error)));
        });
    }

    async fn finish(&mut self) -> Result<()> {
        let (started, timeout) = (Instant::now(), self.run.settings.timeout);
        loop {
            self.look_closer().await;
            self.help_pods_start().await?;
            let Pending { unready: pending, settling } = match self.review() {
                Ok(pending) if pending.unready.is_empty() && pending.settling.is_empty() => return Ok(()),
                Ok(pending) => pending,
                Err((id, why)) => return Err(self.explain(&id, format!("{id} failed: {why}")).await),
            };
            let line = |(id, why): &(ObjectId, String)| self.run.secrets.hide_text(&format!("{id}: {why}"));
            let mut lines: Vec<_> = pending.iter().map(line).collect();
            if started.elapsed() >= timeout && !pending.is_empty() {
                let message =
                    format!("not ready after {} s: {}", timeout.as_secs(), crate::base::text::some_of(&lines, 5));
                let error = self.explain(&pending[0].0, message).await;
                return Err(error.with_hint("if it only needs longer, raise --timeout"));
            }
            lines.extend(settling.iter().map(line));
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
            (Source::Context(_), Err(error)) => {
                self.sees_pods = false;
                self.run.report(Finding::not_checked("whether pods restart, or fail early", error))
            }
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

    /// Starts to watch the pods of what is not ready or must settle, and excuses claims that bind only once a pod uses them.
    async fn look_closer(&mut self) {
        let unready = self.states.iter().filter_map(|(id, state)| match state {
            State::Seen(object) if (self.judge)(object) != Readiness::Ready || self.must_settle(object) => {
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

    /// Whether the run may have given it new pods that are meant to last.
    fn must_settle(&self, object: &Value) -> bool {
        let generation = |object: &Value| (object.uid().to_owned(), object.int("/metadata/generation"));
        !self.run.settings.settle.is_zero()
            && is_workload(object)
            && pod_template(object).is_some_and(|pod| matches!(pod.text("/spec/restartPolicy"), "Always"))
            && self.run.before.get(&ObjectId::of(object)).is_none_or(|before| generation(before) != generation(object))
    }

    /// A workload that gets no pod may be held up by the very webhook that its pods serve.
    async fn help_pods_start(&mut self) -> Result<()> {
        let offspring = self.offspring();
        // Under `Recreate` the old pods count as the present ones until they have gone.
        let is_held_up = |object: &Value| object.kind() == "Deployment" && object.int("/status/updatedReplicas") == 0;
        let has_none = |(id, object): &(&ObjectId, &Value)| {
            (id.group == "apps" || id.is("batch", "Job"))
                && (self.judge)(object) != Readiness::Ready
                && (offspring.current_pods(object).is_empty() || is_held_up(object))
        };
        let mut podless = HashMap::new();
        for (id, workload) in self.seen().filter(has_none).collect::<Vec<_>>() {
            let mut since = self.podless_since.get(id).copied().unwrap_or_else(Instant::now);
            if since.elapsed() > LAG / 2 && self.sees_pods {
                self.run.let_pods_start(workload).await?;
                since = Instant::now();
            }
            podless.insert(id.clone(), since);
        }
        self.podless_since = podless;
        Ok(())
    }

    /// The first reason why a workload's new pods have not settled, or why one of them never will.
    fn settle(&self, workload: &Value, pods: &[&Value], settling: &mut Settling, ready_for: Duration) -> Readiness {
        let (period, now) = (self.run.settings.settle, self.run.cluster.now());
        let mut verdict = Readiness::Ready;
        for pod in pods.iter().filter(|pod| self.run.has_made(pod) || self.run.is_taken_over) {
            match settling.judge(pod, period, now) {
                Readiness::Failed(why) => return Readiness::Failed(format!("pod {}: {why}", pod.name())),
                Readiness::Waiting(why) if pod.holds("Ready") => {
                    verdict = Readiness::Waiting(format!("pod {} {why}", pod.name()))
                }
                _ => {}
            }
        }
        let made = ["/status/updatedReplicas", "/status/updatedNumberScheduled"].map(|count| workload.int(count));
        let made = if matches!(workload.kind(), "Pod" | "ReplicaSet") { 1 } else { made[0] + made[1] };
        let ready = pods.iter().filter(|pod| pod.holds("Ready")).count();
        if (ready as i64) < made && ready_for < if self.sees_pods { LAG } else { period } {
            return Readiness::Waiting("it must stay ready".into());
        }
        verdict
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
    fn review(&mut self) -> Result<Pending, (ObjectId, String)> {
        let (mut settling, mut ready_since) = (std::mem::take(&mut self.settling), HashMap::new());
        let (mut pending, mut unpullable, offspring) = (Pending::default(), HashMap::new(), self.offspring());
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
            if let State::Seen(workload) = state
                && self.must_settle(workload)
            {
                let since = self.ready_since.get(id).copied().unwrap_or_else(Instant::now);
                ready_since.extend((verdict == Readiness::Ready).then(|| (id.clone(), since)));
                match self.settle(workload, &offspring.current_pods(workload), &mut settling, since.elapsed()) {
                    Readiness::Failed(why) => return Err((id.clone(), why)),
                    Readiness::Waiting(why) if verdict == Readiness::Ready => pending.settling.push((id.clone(), why)),
                    _ => {}
                }
            }
            let mut why = match verdict {
                Readiness::Ready => continue,
                Readiness::Failed(why) => return Err((id.clone(), why)),
                Readiness::Waiting(why) => why,
            };
            if let State::Seen(workload) = state {
                for pod in offspring.unready_pods(workload) {
                    for trouble in troubles(pod) {
                        why = format!("pod {}: {trouble}", pod.name());
                        // A Job has its own limit, and its controller says when that is reached.
                        let mut hopeless = !id.is("batch", "Job")
                            && trouble.is_crash_loop()
                            && trouble.restarts >= i64::from(self.run.settings.max_restarts);
                        if trouble.is_image_pull() {
                            let since = self.unpullable_since.get(pod.uid()).copied().unwrap_or_else(Instant::now);
                            unpullable.insert(pod.uid().to_owned(), since);
                            hopeless = since.elapsed() >= IMAGE_PATIENCE;
                        }
                        if hopeless && self.run.has_made(pod) {
                            return Err((id.clone(), why));
                        }
                    }
                }
            }
            pending.unready.push((id.clone(), why));
        }
        (self.unpullable_since, self.settling, self.ready_since) = (unpullable, settling, ready_since);
        Ok(pending)
    }

    async fn explain(&self, id: &ObjectId, message: String) -> Error {
        let Some(State::Seen(object) | State::Gone(Some(object))) = self.states.get(id) else {
            return Error::new(message);
        };
        let badness = |pod: &&Value| {
            (troubles(pod).count(), !pod.holds("Ready"), pod.int("/status/containerStatuses/0/restartCount"))
        };
        let pod = self
            .offspring()
            .current_pods(object)
            .into_iter()
            .max_by_key(badness)
            .filter(|pod| badness(pod) != (0, false, 0));
        Error::new([vec![message], diagnose(&self.run.cluster, object, pod).await].concat().join("\n"))
    }
}
