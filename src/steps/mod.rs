//! The steps that several operations use, and the way back from them.

pub mod apply;
mod crd;
pub mod delete;
pub mod detach;
mod diagnose;
pub mod displaced;
pub mod hook;
mod orphans;
pub mod owners;
pub mod record;
pub mod rescue;
pub mod revert;
pub mod rights;
mod settle;
pub mod stop;
pub mod storage;
pub mod undo;
pub mod wait;

use serde_json::Value;

use crate::cluster::{ApiResult, Target, Writer};
use crate::object::Fields;
use crate::runner::Run;

/// Reads an object, lets `change` say what it should be, and writes that, until nobody gets in between. `known` saves
/// the first read. Gives `None` if the object is not there.
pub async fn edit(
    run: &Run,
    writer: &Writer,
    (target, subresource): (&Target, &str),
    known: Option<&Value>,
    change: impl Fn(&mut Value),
) -> ApiResult<Option<Value>> {
    use crate::cluster::Absent;
    let change = &change;
    Writer::until_no_conflict(|conflicts| async move {
        let live = match known.filter(|known| conflicts == 0 && !known.resource_version().is_empty()) {
            Some(known) => known.clone(),
            None => match run.view.get(target).await? {
                Some(live) => live,
                None => return Ok(None),
            },
        };
        let mut wanted = live.clone();
        change(&mut wanted);
        writer.rewrite(target, subresource, &live, &wanted).await.or_absent()
    })
    .await
}
