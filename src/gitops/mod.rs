//! Flux and Argo CD: which releases are theirs, and how they apply a chart.

pub mod argo;
pub mod flux;
mod kustomize;
mod managers;

use helmchart::render::Rendered;
pub use managers::{Manager, Managers};
use serde_json::Value;

use crate::Result;
use crate::helm::is_kept;

/// The one that will carry a plan out, in place of chartup.
#[derive(Clone)]
pub enum Controller {
    Flux(flux::Flux),
    Argo(argo::Argo),
}

impl Controller {
    pub fn name(&self) -> &'static str {
        if self.argo().is_some() { "Argo CD" } else { "Flux" }
    }

    pub fn argo(&self) -> Option<&argo::Argo> {
        if let Self::Argo(argo) = self { Some(argo) } else { None }
    }

    /// Does to a render what it does before it applies.
    pub fn post_render(&self, rendered: &mut Rendered) -> Result<()> {
        match self {
            Self::Flux(flux) => flux.post_render(rendered),
            Self::Argo(_) => argo::sort_hooks(rendered),
        }
    }

    /// Why it leaves a live object that the chart no longer renders. `None` if it prunes it.
    pub fn spares(&self, live: &Value) -> Option<&'static str> {
        match self {
            Self::Flux(_) => is_kept(live).then_some("it is marked `keep`"),
            Self::Argo(argo) => argo.spares(live),
        }
    }

    /// Whether it sends the object whole, so that what others have set goes.
    pub fn replaces(&self, object: &Value) -> bool {
        match self {
            Self::Flux(flux) => flux.replaces,
            Self::Argo(argo) => argo.is_on(object, "Replace=true") && !argo.recreates(object),
        }
    }

    pub fn takes_ownership(&self) -> bool {
        match self {
            Self::Flux(flux) => flux.takes_ownership(),
            Self::Argo(_) => true,
        }
    }
}
