//! The patches that go because the release had a post-renderer, and this run has none.

use helmchart::Chart;

use crate::base::text::some_of;
use crate::object::diff::diff;
use crate::object::intent;
use crate::ops::release::patches;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding};

pub async fn check(Facts { view, state, goal, survey, .. }: Facts<'_>) -> Vec<Finding> {
    let is_without = state.controller.is_none()
        && goal.renderer.as_ref().is_some_and(|renderer| renderer.request.post_renderer.is_none());
    let changes = !survey.pruned.is_empty()
        || survey.items.iter().any(|item| !item.manifest_is_same && !item.apply.previous.is_empty());
    let Some(base) = state.base().filter(|base| is_without && changes && base.was_post_rendered() != Some(false))
    else {
        return Vec::new();
    };
    let found = match Chart::from_record(base.chart()) {
        Ok(chart) => patches(view, state, base, chart.into(), None).await.ok(),
        Err(_) => None,
    };
    let hint = "give --post-renderer again, unless they are meant to go";
    let Some(found) = found else {
        // Helm heads each object with its template's path, which Kustomize and its like drop.
        let has_lost_sources = !base.manifest().trim().is_empty() && !base.manifest().contains("# Source: ");
        let is_certain = base.was_post_rendered().is_some()
            || has_lost_sources
            || base.manifest().contains("generated-by-postrender");
        let message = format!(
            "revision {} went through a post-renderer and this one does not, so its patches would go",
            base.revision()
        );
        return Vec::from_iter(is_certain.then(|| Finding::new(Code::Drift, message, hint)));
    };
    let (after, mut lost) = (survey.after(), Vec::new());
    for (id, fields) in found {
        let changed = survey
            .live
            .get(&id)
            .zip(after.get(&id))
            .map(|(live, planned)| diff(&intent(live), &intent(planned)))
            .unwrap_or_default();
        let paths: Vec<_> = fields
            .iter()
            .filter(|field| changed.iter().any(|it| it.overlaps(field)))
            .map(|field| &field.path)
            .collect();
        match () {
            () if fields.is_empty() && survey.is_pruned(&id) => lost.push((id.to_string(), id)),
            () if !paths.is_empty() => lost.push((format!("{} of {id}", some_of(paths, 2)), id)),
            () => {}
        }
    }
    let message = format!(
        "revision {} has what its chart and values do not give, as after a post-renderer, and that would go: {}",
        base.revision(),
        some_of(lost.iter().map(|(what, _)| what), 3)
    );
    Vec::from_iter(
        (!lost.is_empty()).then(|| Finding::new(Code::Drift, message, hint).about(lost.into_iter().map(|(_, id)| id))),
    )
}
