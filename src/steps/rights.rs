//! Asks, before the first write, whether the user may take the steps of a plan.

use std::collections::BTreeSet;

use crate::base::text::some_of;
use crate::cluster::{Needs, View};
use crate::plan::Finding;

/// `for_review` says that the plan is only for reading, perhaps by somebody who may not write.
pub async fn check(view: &View, needs: &Needs, for_review: bool) -> Option<Finding> {
    let missing = match view.unmet(needs).await {
        Ok(missing) if missing.is_empty() => return None,
        Ok(missing) => missing,
        Err(error) => return Some(Finding::not_checked("the user's permissions", error)),
    };
    let is_read = |verb: &str| matches!(verb, "get" | "list");
    let is_read_only = needs.all().all(|need| is_read(need.0) || missing.contains(&need));
    if !(is_read_only && for_review) {
        return Some(Finding::lacks_rights(needs, &missing));
    }
    let unread: BTreeSet<_> = missing.iter().filter(|need| is_read(need.0)).map(|need| need.1.qualified()).collect();
    let unread = if unread.is_empty() { String::new() } else { format!(", and cannot read {}", some_of(unread, 8)) };
    Some(Finding::not_checked("what the server would refuse", format!("these credentials are read-only{unread}")))
}
