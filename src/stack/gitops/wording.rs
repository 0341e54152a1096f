//! Makes a plan speak of the controller's run.

use crate::gitops::Controller;
use crate::plan::{Code, OnFailure, Severity};
use crate::stack::VersionStep;

/// Takes out of a plan what only a run of chartup's would do, or stop at.
pub fn as_its_own(step: &mut VersionStep, controller: &Controller) {
    let (plan, is_argo) = (&mut step.plan, controller.argo().is_some());
    step.later = None;
    (plan.settings.on_failure, plan.backup_crds, plan.preview.irreversible) = (OnFailure::GoOn, Vec::new(), Vec::new());
    plan.title += &format!(", by {}", controller.name());
    plan.preview.record_changes &= !is_argo;
    plan.preview.crd_policy.iter_mut().for_each(|choice| choice.reason = format!("as {} would", controller.name()));
    plan.findings.retain(|it| !(is_argo && matches!(it.code, Code::ReleaseTooLarge | Code::Drift)));
    for finding in &mut plan.findings {
        match finding.code {
            Code::VersionDowngrade | Code::ReleaseLocked => {
                (finding.severity, finding.hint) = (Severity::Warning, String::new())
            }
            Code::ForeignOwner if controller.takes_ownership() => {
                (finding.severity, finding.hint) = (Severity::Warning, format!("{} would take it", controller.name()))
            }
            Code::ImmutableField if finding.hint.contains("--recreate") => {
                finding.hint = "keep the old value, or delete the object once this is merged".into()
            }
            Code::CrdStoredVersion => {
                finding.hint = "`chartup migrate --storage` rewrites them; do that before the merge".into()
            }
            Code::DataDeleted if finding.message.contains("would be recreated") => {
                let waiver = finding.hint.split_once("; ").unwrap_or_default().1;
                finding.hint = format!("let it be neither a hook nor replaced by force; {waiver}")
            }
            Code::CrdSkipped => finding.hint.clear(),
            _ if is_argo => {
                finding.hint =
                    finding.hint.replace("helm.sh/resource-policy=keep", "argocd.argoproj.io/sync-options=Prune=false")
            }
            _ => {}
        }
    }
    plan.findings.sort_by_key(|finding| finding.severity);
}
