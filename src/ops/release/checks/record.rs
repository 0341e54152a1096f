//! Whether the new record can be written: nobody holds the release, and it is not too large.

use crate::helm::MAX_RECORD_BYTES;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, busy};

/// For the hooks' results and a failure's description, which are added later.
const RECORD_HEADROOM: usize = 2048;

pub fn check(Facts { state, goal, .. }: Facts) -> Vec<Finding> {
    let (release, mut findings) = (state.release(), Vec::new());
    findings.extend(busy(&state.history).filter(|_| !goal.abandon_pending && !state.is_moving()));
    let size = goal.record.encode().len();
    if size + RECORD_HEADROOM > MAX_RECORD_BYTES {
        let message =
            format!("the release's record would take {} KiB, and may take {}", size >> 10, MAX_RECORD_BYTES >> 10);
        let hint = "leave large files out of the chart with .helmignore, or move large CRDs into a subchart's crds/";
        findings.push(
            Finding::new(Code::ReleaseTooLarge, message, hint).about([release.record_target(goal.record.revision())]),
        );
    }
    findings
}
