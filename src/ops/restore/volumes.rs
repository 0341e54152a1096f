//! Gives each claim that comes back its old volume, and keeps workloads off empty ones.

use std::collections::HashSet;

use futures::future::join_all;
use serde_json::Value;

use super::item::{Choice, Fate, Item, Now};
use super::lost::{is_on_another_volume, is_stranded};
use super::survey::Survey;
use crate::base::error::Read;
use crate::base::text::some_of;
use crate::cluster::{Resource, Target, View};
use crate::graph;
use crate::object::{Fields, set, take};
use crate::plan::{Code, Finding, RestoreStep, Severity};
use crate::store::Role;

const POLICY: &str = "/spec/persistentVolumeReclaimPolicy";

/// How a claim can get its volume back.
#[derive(Debug, PartialEq)]
pub enum Binding {
    /// The volume is there, and free but for the claim with this uid, which has gone.
    Reserve {
        released_by: String,
        is_being_reclaimed: bool,
    },
    /// Only the volume's object has gone.
    Remake,
    Unknown(String),
    /// Why the data is out of reach.
    Never(String),
}

/// What is known of a claim's volume.
pub struct Volume {
    pub saved: Option<Value>,
    pub live: Read<Value>,
    /// The claim that the live one is bound to.
    pub holder: Read<Value>,
}

/// `origin` is the claim's namespace in the backup.
pub fn binding(claim: &Value, origin: &str, volume: &Volume, is_other_cluster: bool) -> Binding {
    let live = match (&volume.live, &volume.saved) {
        (Read::Unknown(why), _) => return Binding::Unknown(why.to_string()),
        (Read::Known(live), _) if live.is_terminating() => return Binding::Never("is being deleted".into()),
        (Read::Known(live), _) => live,
        // In another cluster, that the object is absent says nothing of the disk.
        (Read::Absent, Some(saved)) if is_other_cluster || saved.text(POLICY) == "Retain" => return Binding::Remake,
        (Read::Absent, Some(_)) => return Binding::Never("has been deleted, and its data with it".into()),
        (Read::Absent, None) => return Binding::Never("is neither in the cluster nor in the backup".into()),
    };
    let reference = live.at("/spec/claimRef");
    let (namespace, name, uid) = (reference.text("/namespace"), reference.text("/name"), reference.text("/uid"));
    match &volume.holder {
        Read::Known(holder) if holder.uid() == uid => Binding::Never(format!("is in use by {namespace}/{name}")),
        Read::Unknown(_) if live["status"]["phase"] == "Bound" => {
            Binding::Never(format!("is in use by {namespace}/{name}"))
        }
        _ if reference.is_object() && (name != claim.name() || ![claim.namespace(), origin].contains(&namespace)) => {
            Binding::Never(format!("has been given to {namespace}/{name} since"))
        }
        _ => Binding::Reserve {
            released_by: uid.into(),
            is_being_reclaimed: !uid.is_empty() && live.text(POLICY) == "Delete",
        },
    }
}

pub fn on_another_volume(claim: &Item) -> Finding {
    let (saved, live) = (claim.saved(), claim.live().unwrap_or_default());
    let now = Some(live.text("/spec/volumeName")).filter(|it| !it.is_empty()).unwrap_or("none yet");
    let message =
        format!("{} has another volume than {}, which it had: {now}", claim.target, saved.text("/spec/volumeName"));
    let hint = "if the new one holds nothing of worth, stop its pods, delete the claim, and restore it";
    Finding::new(Code::DataDetached, message, hint).about([&claim.target])
}

async fn read_volume(view: &View, survey: &Survey, name: &str) -> Volume {
    let target = Resource::volumes().target("", name);
    let live = view.read(&target).await;
    let holder = match &live {
        Read::Known(live) if live.at("/spec/claimRef").is_object() => {
            view.read(
                &Resource::claims().target(live.text("/spec/claimRef/namespace"), live.text("/spec/claimRef/name")),
            )
            .await
        }
        _ => Read::Absent,
    };
    Volume { saved: survey.find(&target.id()).map(Item::saved), live, holder }
}

#[derive(Default)]
pub struct Bindings {
    /// These come before the claims are made.
    pub reservations: Vec<RestoreStep>,
    /// For claims that are there already, once their volumes are.
    pub rebindings: Vec<RestoreStep>,
    pub claims: Vec<Target>,
}

/// With `only_lost`, a claim that stays without its data stops the restore, which was for just that.
pub async fn bind(view: &View, survey: &mut Survey, only_lost: bool) -> Bindings {
    let severity = if only_lost { Severity::Blocker } else { Severity::Warning };
    guard_workloads(view, survey, severity).await;
    let is_unbound = |it: &Item| it.fate == Fate::Create || (it.choice != Choice::No && is_stranded(it));
    let claims = survey.items.iter().enumerate().filter(|(_, it)| it.is("PersistentVolumeClaim") && is_unbound(it));
    let claims: Vec<_> = claims
        .map(|(at, item)| (at, item.saved()))
        .filter(|(_, claim)| !claim.text("/spec/volumeName").is_empty())
        .collect();
    let volumes = join_all(Vec::from_iter(
        claims.iter().map(|(_, claim)| read_volume(view, survey, claim.text("/spec/volumeName"))),
    ))
    .await;
    let mut bindings = Bindings::default();
    for ((at, claim), volume) in claims.into_iter().zip(volumes) {
        let (target, name) = (survey.items[at].target.clone(), claim.text("/spec/volumeName"));
        let address = Resource::volumes().target("", name);
        let origin = survey.items[at].origin.as_deref().unwrap_or_default();
        let (place, is_there) = (survey.place(&address.id()), survey.items[at].fate != Fate::Create);
        let steps = if is_there { &mut bindings.rebindings } else { &mut bindings.reservations };
        let mut warn = |message: String, hint: &str| {
            survey.findings.push(Finding::new(Code::NotRestored, message, hint).about([&target]))
        };
        match binding(&claim, origin, &volume, survey.is_other_cluster) {
            Binding::Reserve { released_by, is_being_reclaimed } => {
                if is_being_reclaimed {
                    warn(
                        format!("{address} is released under the policy Delete, so its data may be on the way out"),
                        "check the data once the pods run",
                    );
                }
                steps.push(RestoreStep::ReserveVolume { volume: address, claim: target.clone(), released_by });
                bindings.claims.push(target);
            }
            Binding::Remake => {
                let Some(item) = place.map(|at| &mut survey.items[at]) else { continue };
                if item.role == Role::Related {
                    let hint = "a backup holds no volume's contents: the disk must still be there, in reach, and used by no other cluster";
                    warn(format!("{address} is recreated, with the policy Retain, for the disk that it had"), hint);
                }
                // Under `Delete`, this cluster could destroy a disk that another still has.
                item.edit(|volume| set(volume, &["spec", "persistentVolumeReclaimPolicy"], "Retain"));
                item.fate = Fate::Create;
                if is_there {
                    steps.push(RestoreStep::ReserveVolume {
                        volume: address,
                        claim: target.clone(),
                        released_by: String::new(),
                    });
                }
                bindings.claims.push(target);
            }
            Binding::Unknown(why) => {
                warn(
                    format!(
                        "{target} stays Pending until the claimRef of {address} is cleared, which cannot be read: {why}"
                    ),
                    "ask whoever may change volumes",
                );
            }
            Binding::Never(why) if is_there => {
                let message = format!("{target} stays without its data: its volume {name} {why}");
                let finding = Finding::new(Code::DataDetached, message, "recreate it from the storage's own snapshot")
                    .about([&target]);
                survey.findings.push(if only_lost {
                    finding.or_waive("restores the rest", "")
                } else {
                    finding.at(severity)
                });
            }
            Binding::Never(why) => {
                let message = format!("{target} would start empty: its volume {name} {why}");
                let hint = "make the claim yourself first, from the storage's own snapshot";
                survey.findings.push(
                    Finding::new(Code::DataDetached, message, hint).about([&target]).or_waive("starts it empty", ""),
                );
                survey.items[at].edit(|claim| drop(take(claim, &["spec", "volumeName"])));
            }
        }
    }
    bindings
}

/// A StatefulSet makes an empty claim for each that it does not find.
async fn guard_workloads(view: &View, survey: &mut Survey, of_bystanders: Severity) {
    let (mut mounted, mut findings) = (HashSet::new(), Vec::new());
    for item in survey.items.iter().filter(|item| item.fate == Fate::Create && !item.is_custom()) {
        let saved = item.saved();
        mounted.extend(graph::uses(&saved));
        let start = saved.int("/spec/ordinals/start");
        let templates = saved.items("/spec/volumeClaimTemplates").iter();
        let names = templates.flat_map(|template| {
            (start..start + saved.int("/status/replicas"))
                .map(|ordinal| format!("{}-{}-{ordinal}", template.name(), item.target.name))
        });
        let claims: Vec<_> = names.map(|name| Resource::claims().target(&item.target.namespace, &name)).collect();
        mounted.extend(claims.iter().map(Target::id));
        let mut lacking = Vec::new();
        for claim in claims.iter().filter(|claim| !survey.is_whole && survey.place(&claim.id()).is_none()) {
            if !matches!(view.read(claim).await, Read::Known(_)) {
                lacking.push(claim.id());
            }
        }
        if !lacking.is_empty() {
            let message = format!(
                "{} would start on empty volumes: neither the cluster nor the backup has {}",
                item.target,
                some_of(&lacking, 3)
            );
            let finding = Finding::new(
                Code::DataDetached,
                message,
                "make those claims first, each with the volumeName of its old volume",
            );
            findings.push(finding.about([&item.target]).or_waive("starts it empty", ""));
        }
    }
    let is_coming = |item: &Item| survey.owners_of(item).any(|owner| survey.items[owner].fate == Fate::Create);
    for item in
        survey.items.iter().filter(|item| item.is("PersistentVolumeClaim") && matches!(item.now, Now::Present { .. }))
    {
        if !is_on_another_volume(&item.saved(), &item.live().unwrap_or_default()) {
            continue;
        }
        if mounted.contains(&item.id()) || is_coming(item) {
            findings.push(on_another_volume(item).or_waive("starts the pods on it", ""));
        } else if item.choice != Choice::No && of_bystanders == Severity::Blocker {
            findings.push(on_another_volume(item).or_waive("restores the rest", ""));
        } else if item.choice != Choice::No {
            findings.push(on_another_volume(item).at(Severity::Warning));
        }
    }
    survey.findings.extend(findings);
}
