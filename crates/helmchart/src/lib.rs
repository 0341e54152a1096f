//! Helm charts without Helm: their sources, their values, and rendering them as Helm 3 or Helm 4 would.
//!
//! ```no_run
//! use helmchart::render::{self, Capabilities, Request};
//! use helmchart::values::Overrides;
//! use helmchart::{Chart, Dialect};
//!
//! let chart = Chart::load("charts/web".as_ref())?;
//! let values = Overrides { set: vec!["replicas=3".into()], ..Overrides::default() }.load(Dialect::Helm4)?.values;
//! let capabilities = Capabilities::offline(Dialect::Helm4);
//! let request = Request::new("web", "default", &values, Dialect::Helm4, &capabilities);
//! print!("{}", render::render(&chart, &request)?.manifest);
//! # Ok::<(), helmchart::Error>(())
//! ```
//!
//! Everything here blocks.
#![warn(missing_docs)]

mod chart;
mod dialect;
mod documents;
mod error;
mod fields;
pub mod limits;
pub mod manifest;
pub mod net;
mod pattern;
pub mod render;
pub mod source;
mod threads;
pub mod values;

pub use chart::Chart;
pub use dialect::Dialect;
pub use error::{Error, Result};
pub use gotemplate::{semver, yaml};

/// A tree of values. To templates an integer is an `int64`, and any other number a `float64`.
pub type Values = serde_json::Map<String, serde_json::Value>;
