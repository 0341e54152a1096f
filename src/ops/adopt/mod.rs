//! Plans that hand objects, or a whole release, to another release.

mod bindings;
mod build;
mod callers;
mod certificates;
mod checks;
mod handover;
mod inventory;
mod leftovers;
mod moved;
mod namespace;
mod neighbours;
mod relocation;
mod search;
mod selection;
pub mod steps;
pub mod undo;
mod volumes;
mod whole;

pub use selection::Selection;

use crate::base::text::{count, some_of};
use crate::cluster::{Discovery, Listing, View};
use crate::helm::Release;
use crate::object::{Fields, ObjectId, ObjectRef};
use crate::ops::release::{ReleaseState, UpgradeRequest};
use crate::plan::{Code, Finding, Plan};
use crate::{Error, Result};

pub struct AdoptRequest {
    /// `None` takes objects that no release owns.
    pub from: Option<Release>,
    /// The release that receives, with its chart and values if `has_chart`.
    pub upgrade: UpgradeRequest,
    pub has_chart: bool,
    pub all: bool,
    pub selection: Selection,
    /// What goes along with a whole release. Their names are globs.
    pub included: Vec<ObjectRef>,
    pub stop: Vec<ObjectRef>,
    pub stop_selector: Option<String>,
    /// Kinds, each with a condition that all of its objects must have.
    pub require: Vec<(String, String)>,
}

pub async fn plan_adoption(view: &View, request: &AdoptRequest) -> Result<Plan> {
    let to = &request.upgrade.release;
    if request.from.as_ref() == Some(to) {
        return Err(Error::new(format!("--from and --to are both {to}"))
            .with_hint("name the release that is to receive with --to"));
    }
    let donor = async {
        match &request.from {
            Some(from) => ReleaseState::read(view, from).await.map(Some),
            None => Ok(None),
        }
    };
    let (receiver, donor) = futures::try_join!(ReleaseState::read(view, to), donor)?;
    if let Some(split) = donor.iter().chain([&receiver]).map(ReleaseState::release).find(|it| it.home() != it.namespace)
    {
        let message = format!(
            "release {split} has its objects in {}, as Flux does it, and cannot give or take any",
            split.home()
        );
        return Err(Error::new(message).with_hint("move its records into that namespace first"));
    }
    let unmet = unmet(view, &receiver.discovery, &request.require).await?;
    let mut plan = match donor {
        Some(donor) if request.all => whole::plan(view, request, donor, receiver).await?,
        donor => handover::plan(view, request, donor, receiver).await?,
    };
    if !plan.stages.is_empty() {
        plan.findings.extend(unmet);
    }
    plan.waive(&request.upgrade.options.waivers());
    Ok(plan.finish(request.upgrade.options.show_secrets))
}

async fn unmet(view: &View, discovery: &Discovery, requirements: &[(String, String)]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (kind, condition) in requirements {
        let resource = discovery.meant(kind, "--require")?;
        let note = |lacking: &mut Vec<_>, object: serde_json::Value| {
            if !object.holds(condition) {
                lacking.push(ObjectId::of(&object));
            }
            Ok::<_, Error>(())
        };
        let lacking = view.fold(&Listing::of(resource), || Ok(Vec::new()), note).await?;
        if !lacking.is_empty() {
            let message = format!("{} not {condition}: {}", count(lacking.len(), &resource.kind), some_of(&lacking, 3));
            findings.push(
                Finding::new(Code::RequirementUnmet, message, "wait until all are, and run it again")
                    .about_many(&lacking),
            );
        }
    }
    Ok(findings)
}

/// The deployed record of a release that is to give something away.
async fn deployed<'a>(view: &View, donor: &'a ReleaseState) -> Result<&'a crate::helm::Record> {
    let release = donor.release();
    match donor.base() {
        None => Err(release.not_found(view, "").await),
        Some(base) if donor.history.deployed().is_some() => Ok(base),
        Some(_) => Err(Error::new(format!("release {release} has no deployed revision"))
            .with_hint("upgrade it, or recover it, first")),
    }
}
