//! What Flux or Argo CD prunes and leaves, with none of chartup's care.

use std::collections::BTreeMap;

use super::objects::Wanted;
use super::{Pruned, Survey};
use crate::gitops::{Controller, argo};
use crate::plan::{Code, Finding, Severity};

impl Survey {
    pub(super) fn follow(&mut self, controller: &Controller, wanted: &mut Wanted) {
        if let Some(argo) = controller.argo() {
            self.live.values_mut().for_each(argo::count_as_helms);
            let manifests = wanted.values_mut().map(|(_, placed)| placed).chain(self.earlier.iter_mut().flatten());
            for placed in manifests {
                self.live.get(&placed.target.id()).into_iter().for_each(|live| argo.keep(&mut placed.object, live));
            }
        }
        let earlier: BTreeMap<_, _> =
            self.earlier.iter().flatten().map(|placed| (placed.target.id(), placed)).collect();
        for (id, placed) in earlier {
            // To Helm, a CRD that moves into crds/ has left the release.
            let stays = wanted.get(&id).is_some_and(|(in_folder, _)| !in_folder || controller.argo().is_some());
            let live = self.live.get(&id).or(Some(&placed.object).filter(|_| self.is_unreadable(&placed.target)));
            let Some(live) = live.filter(|_| !stays) else { continue };
            match controller.spares(live) {
                None => {
                    wanted.remove(&id);
                    self.pruned.push(Pruned { target: placed.target.in_version_of(live), live: live.clone() });
                }
                Some(_) if id.is_crd() => {}
                Some(why) => {
                    let severity = if why.contains("by hand") { Severity::Warning } else { Severity::Note };
                    let message = format!("{id} leaves the release and stays: {why}");
                    self.findings.push(Finding::new(Code::ObjectKept, message, "").at(severity).about([id]));
                    self.left.push(live.clone());
                }
            }
        }
    }
}
