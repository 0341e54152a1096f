//! Saves the custom resources whose fields a CRD is about to hide.

use std::path::PathBuf;

use serde_json::Value;

use crate::Result;
use crate::base::text::{count, some_of};
use crate::cluster::{Resource, Target};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};
use crate::runner::Run;
use crate::store::YamlFile;

/// Others may have written fields during the run that only the newer schema has. It fails if they cannot be saved.
pub async fn rescue(run: &Run, definition: &Value) -> Result<()> {
    let name = definition.name();
    match save_losers(run, definition, &[]).await? {
        Ok((ids, _)) if ids.is_empty() => {}
        Ok((ids, file)) => {
            let message =
                format!("{} had fields that the old {name} lacks: {}", count(ids.len(), "object"), some_of(&ids, 3));
            let hint = format!("they are saved whole in {}", file.display());
            run.report(Finding::new(Code::CrFieldLost, message, hint).at(Severity::Warning).about_many(&ids));
        }
        // Only going back brings a dead conversion webhook up again, and the user has waived a kind that cannot be listed.
        Err(why) if why.unanswered().is_some() || run.backup.resources_of(name).is_none() => {
            let finding = Finding::not_checked(format!("whether the old {name} hides newer fields"), why);
            run.report(finding.at(Severity::Warning));
        }
        Err(why) => return Err(why),
    }
    Ok(())
}

/// Saves the objects that `definition` would cost data, and gives them with the file. The inner error says why the server
/// does not list them.
pub async fn save_losers(
    run: &Run,
    definition: &Value,
    except: &[ObjectId],
) -> Result<Result<(Vec<ObjectId>, PathBuf)>> {
    let Some(live) = run.view.get(&Target::crd(definition.name())).await? else { return Ok(Ok(Default::default())) };
    let (coming, present) = (Crd(definition), Crd(&live));
    let start = |resource: &Resource| Ok((run.backup.rescue_file(resource), Vec::new()));
    let visit = |(file, ids): &mut (YamlFile, Vec<ObjectId>), object: Value| {
        if !coming.loses(present, &object).is_empty() && !except.contains(&ObjectId::of(&object)) {
            ids.push(ObjectId::of(&object));
            file.add(object)?;
        }
        Ok(())
    };
    // Without a webhook every version holds the same fields, and the one in storage shows them all.
    let version = if present.converts_by_webhook() { coming.storage() } else { present.storage() };
    match present.try_fold(&run.view, version, |listing| listing, start, visit).await? {
        Ok((file, ids)) => {
            let path = file.path();
            file.finish().map(|_| Ok((ids, path)))
        }
        Err(why) => Ok(Err(why.context(format!("cannot list {}", present.name())))),
    }
}
