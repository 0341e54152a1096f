//! What each step does. The backup, the check of rights, the runner and recovery all go by this, so no match here has a
//! wildcard arm: a new kind of step does not compile until it has said what it does.

use serde_json::Value;

use super::migration::MigrationStep;
use super::node::{NodeStep, ledger_target};
use super::{AdoptStep, ReleaseStep, RestoreStep, Step};
use crate::base::compressed::Compressed;
use crate::cluster::{Resource, Target};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    /// It leaves alone an object that exists.
    Create,
    /// It creates the object or changes it.
    Apply,
    Patch,
    PatchStatus,
    Delete,
    Evict,
    /// It writes a new release record, and later its status.
    Record,
    Update,
    /// It only waits for the object.
    Watch,
}

#[derive(Debug, Clone)]
pub struct Effect {
    pub verb: Verb,
    /// An empty name stands for objects of that kind which the step finds at its turn.
    pub target: Target,
    /// Otherwise it depends on what the step finds.
    pub is_sure: bool,
}

/// How the runner treats a step.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Category {
    #[default]
    Plain,
    /// It runs the user's code, after which nothing that was read before can be relied on.
    Hook,
    /// It waits for what other steps have written.
    Wait,
    /// It completes what other steps have put back, and so is repeated when they are.
    FollowUp,
    /// Data depends on it: if it fails, no later stage may run, even when undoing.
    GuardsData,
    /// As `GuardsData`, but its result can go stale, so a resumed run repeats it.
    GuardsDataForNow,
}

#[derive(Debug, Default)]
pub struct Effects<'a> {
    /// The one object that the step is about, which undoing puts back or takes away.
    pub subject: Option<Target>,
    pub all: Vec<Effect>,
    /// It may write to objects of any kind, which it finds at its turn.
    pub is_open_ended: bool,
    /// The objects that it carries.
    pub objects: Vec<&'a Value>,
    /// One more, where there may be very many such steps.
    pub compressed: Option<&'a Compressed>,
    pub category: Category,
}

impl<'a> Effects<'a> {
    fn on(subject: &Target, verbs: &[Verb]) -> Self {
        Self { subject: Some(subject.clone()), ..Self::default() }.sure(verbs, subject)
    }

    fn waiting_for(targets: &[Target]) -> Self {
        targets
            .iter()
            .fold(Self::default(), |effects, target| effects.sure(&[Verb::Watch], target))
            .category(Category::Wait)
    }

    fn with(mut self, verbs: &[Verb], target: &Target, is_sure: bool) -> Self {
        self.all.extend(verbs.iter().map(|verb| Effect { verb: *verb, target: target.clone(), is_sure }));
        self
    }

    fn sure(self, verbs: &[Verb], target: &Target) -> Self {
        self.with(verbs, target, true)
    }

    fn perhaps(self, verbs: &[Verb], target: &Target) -> Self {
        self.with(verbs, target, false)
    }

    /// It takes the owner off the claims of what it deletes.
    fn sparing_claims(self) -> Self {
        self.perhaps(&[Verb::Patch], &any(&Resource::claims()))
    }

    fn open_ended(self) -> Self {
        Self { is_open_ended: true, ..self }
    }

    fn carrying(mut self, objects: impl IntoIterator<Item = &'a Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    fn category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    /// The writes to objects that are known by name.
    pub fn named(&self) -> impl Iterator<Item = &Effect> {
        self.all.iter().filter(|effect| effect.verb != Verb::Watch && !effect.target.name.is_empty())
    }

    pub fn surely(&self, verb: Verb, target: &Target) -> bool {
        self.all.iter().any(|effect| effect.is_sure && effect.verb == verb && effect.target == *target)
    }

    /// Whether the step has declared that it may write to this object.
    pub fn covers(&self, target: &Target) -> bool {
        let (id, writes) = (target.id(), self.all.iter().filter(|effect| effect.verb != Verb::Watch));
        let is_it = |it: &Target| it.id() == id || (it.name.is_empty() && id.is(&it.resource.group, &it.resource.kind));
        self.is_open_ended || writes.map(|effect| &effect.target).any(is_it)
    }
}

fn any(resource: &Resource) -> Target {
    resource.target("", "")
}

fn objects_of(definition: &Value) -> Target {
    any(&Crd(definition).resource(Crd(definition).storage()))
}

impl Step {
    pub fn effects(&self) -> Effects<'_> {
        use Verb::*;
        let none = Effects::default();
        match self {
            Self::CreateRecord { release, record } => none.sure(&[Record], &release.record_target(record.revision())),
            Self::SetStatus { release, revision, .. } => none.sure(&[Update], &release.record_target(*revision)),
            Self::DeleteRecord { release, revision } => none.sure(&[Delete], &release.record_target(*revision)),
            Self::Apply(apply) => {
                let verbs: &[_] = if apply.recreate { &[Delete, Apply] } else { &[Apply] };
                Effects::on(&apply.target, verbs).carrying([&apply.object]).carrying(&apply.previous)
            }
            Self::Ensure(ensure) => {
                let apply = &ensure.apply;
                Effects::on(&apply.target, &[]).perhaps(&[Apply], &apply.target).carrying([&apply.object])
            }
            Self::Hook(hook) => {
                let verbs: &[_] = match hook.replace {
                    _ if hook.target.id().runs_once() => &[Delete, Apply, Watch],
                    true => &[Delete, Apply],
                    false => &[Apply],
                };
                let own =
                    Effects::on(&hook.target, verbs).sparing_claims().carrying([&hook.object]).category(Category::Hook);
                hook.delete_on_failure.iter().fold(own, |effects, other| effects.perhaps(&[Delete], other))
            }
            Self::Delete { target, .. } => Effects::on(target, &[Delete]),
            Self::DeleteHook { target, .. } => Effects::on(target, &[Delete]).sparing_claims(),
            Self::Create { target, object } => {
                Effects::on(target, &[Create]).perhaps(&[Patch, PatchStatus], target).carrying([object])
            }
            Self::Revert(revert) => Effects::on(&revert.target, &[Patch])
                .perhaps(&[PatchStatus, Delete, Create], &revert.target)
                .sparing_claims()
                .carrying([&revert.before])
                .carrying(&revert.after),
            Self::Patch { target, .. } if target.id().holds_data() => {
                Effects::on(target, &[Patch]).category(Category::GuardsData)
            }
            Self::Patch { target, .. } => Effects::on(target, &[Patch]),
            Self::MoveStorage { definition } => Effects::on(&Target::crd(definition.name()), &[Patch, PatchStatus])
                .sure(&[Patch], &objects_of(definition)),
            Self::DropCrd { name } => Effects::on(&Target::crd(name), &[Delete]),
            Self::Reparent { .. } => none.open_ended(),
            Self::Detach { .. } => none.open_ended().category(Category::GuardsData),
            Self::Wait { targets } => Effects::waiting_for(targets),
            Self::AwaitStopped { .. } => none,
            Self::Rescue { .. } => none.category(Category::GuardsData),
            Self::Release(step) => step.effects(),
            Self::Adopt(step) => step.effects(),
            Self::Restore(step) => step.effects(),
            Self::Migrate(step) => step.effects(),
            Self::Node(step) => step.effects(),
        }
    }

    /// See [`Effects::subject`].
    pub fn target(&self) -> Option<Target> {
        self.effects().subject
    }

    /// The objects that it may write to, as far as they are known by name.
    pub fn written(&self) -> Vec<ObjectId> {
        self.effects().named().map(|effect| effect.target.id()).collect()
    }

    /// The objects that it may change or delete, each where it can be read before the run.
    pub fn endangered(&self) -> Vec<Target> {
        if let Some(apply) = self.manifest() {
            return vec![apply.current.clone()];
        }
        let effects = self.effects();
        let is_made = |target: &Target| {
            effects.surely(Verb::Record, target)
                || (effects.surely(Verb::Create, target) && !effects.surely(Verb::Delete, target))
        };
        let mut targets: Vec<_> = effects.named().map(|it| &it.target).filter(|it| !is_made(it)).cloned().collect();
        targets.dedup();
        targets
    }
}

impl ReleaseStep {
    fn effects(&self) -> Effects<'_> {
        match self {
            Self::ReplaceStuckPods { .. } => Effects::default().perhaps(&[Verb::Delete], &any(&Resource::pods())),
            Self::Guard { .. } => Effects::default(),
            Self::AwaitWebhooks { workloads, .. } => Effects::waiting_for(workloads),
            Self::TryWebhooks { .. } | Self::TryAdmission { .. } | Self::StillRunning { .. } => {
                Effects::waiting_for(&[])
            }
            Self::KeepConverter { .. } => Effects::default().category(Category::GuardsDataForNow),
        }
    }
}

impl AdoptStep {
    fn effects(&self) -> Effects<'_> {
        match self {
            Self::Rebind(rebind) => Effects::on(&rebind.from.0, &[Verb::Delete])
                .sure(&[Verb::Patch], &rebind.volume)
                .sure(&[Verb::Create], &rebind.to.0)
                .perhaps(&[Verb::Patch], &rebind.to.0)
                .category(Category::GuardsData),
            Self::Withdraw { target, .. } => Effects::on(target, &[Verb::Patch, Verb::Delete]),
            Self::Carry { to, .. } => Effects::on(to, &[Verb::Create]).perhaps(&[Verb::Patch, Verb::PatchStatus], to),
            Self::DropCopies { targets } => {
                let each = targets.iter().fold(Effects::default(), |all, it| all.sure(&[Verb::Delete], it));
                each.open_ended().category(Category::GuardsData)
            }
        }
    }
}

impl RestoreStep {
    fn effects(&self) -> Effects<'_> {
        let follow_up = Effects::default().category(Category::FollowUp);
        match self {
            Self::Refill { pruned_by, .. } => {
                follow_up.perhaps(&[Verb::Patch, Verb::PatchStatus], &objects_of(pruned_by))
            }
            Self::RestoreMissing { .. } => follow_up.open_ended(),
            Self::BringBack { target, holds_data, .. } => Effects::on(target, &[Verb::Create])
                .perhaps(&[Verb::Patch, Verb::PatchStatus], target)
                .category(if *holds_data { Category::GuardsData } else { Category::Plain }),
            Self::GiveOwners { target, .. } => Effects::on(target, &[Verb::Patch]).category(Category::FollowUp),
            Self::ReserveVolume { volume, .. } => Effects::on(volume, &[Verb::Patch]),
        }
    }
}

impl MigrationStep {
    fn effects(&self) -> Effects<'_> {
        use Verb::*;
        let none = Effects::default();
        let effects = match self {
            Self::Copy { pair, object, status_apart } => {
                let verbs: &[_] = if *status_apart { &[Create, Patch, PatchStatus] } else { &[Create, Patch] };
                Effects { compressed: Some(object), ..Effects::on(&pair.new, verbs) }
            }
            Self::Finish { target, .. } => Effects::on(target, &[PatchStatus]),
            Self::CreateChild { target, object, .. } | Self::Reinstate { target, object } => Effects {
                compressed: Some(object),
                ..Effects::on(target, &[Create]).perhaps(&[Patch, PatchStatus], target)
            },
            Self::Repoint { target, .. } => Effects::on(target, &[Patch]),
            Self::Retire(pair) => Effects::on(&pair.old, &[Patch, Delete]),
            Self::Discard { target, .. } => Effects::on(target, &[Patch, Delete]),
            Self::Sweep { .. } => return none.open_ended().category(Category::GuardsDataForNow),
            Self::GiveBack { .. } => none.open_ended(),
            Self::Verify { .. } | Self::AwaitCollected { .. } => none,
        };
        effects.category(Category::GuardsData)
    }
}

impl NodeStep {
    fn effects(&self) -> Effects<'_> {
        use Verb::*;
        let (none, nodes, ledger) = (Effects::default(), Resource::nodes(), ledger_target());
        match self {
            // Another node may have taken the place of the planned one.
            Self::Cordon { node, .. } | Self::Uncordon { node, .. } => {
                none.sure(&[Patch], &nodes.target("", node)).perhaps(&[Patch], &any(&nodes))
            }
            Self::Roll { .. } | Self::CallOffRolls => none
                .perhaps(&[Patch], &any(&Resource::apps("Deployment")))
                .perhaps(&[Patch], &any(&Resource::apps("StatefulSet")))
                .perhaps(&[Patch, Evict], &any(&Resource::pods())),
            Self::Evict { .. } => none.perhaps(&[Evict], &any(&Resource::pods())),
            Self::OpenLedger { .. } => none.sure(&[Apply], &ledger),
            Self::Command { .. } | Self::AwaitNodes { .. } => none.perhaps(&[Patch], &ledger),
            Self::CloseLedger => none.sure(&[Delete], &ledger),
            Self::VerifyEmpty { .. }
            | Self::AwaitServer { .. }
            | Self::AwaitOwnServers
            | Self::AwaitHealth { .. }
            | Self::VerifyVersion { .. } => none,
        }
    }
}
