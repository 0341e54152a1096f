//! Go's `text/template`, Sprig and Helm's conversion functions, with the same output as Helm's, byte for byte.
//!
//! ```
//! use gotemplate::{Engine, Value};
//!
//! let mut engine = Engine::new();
//! engine.parse("greeting", b"Hello, {{ .name | default \"world\" | title }}!")?;
//! let data = Value::from(&serde_json::json!({"name": "chart"}));
//! assert_eq!(engine.render("greeting", &data)?, b"Hello, Chart!");
//! # Ok::<(), gotemplate::Error>(())
//! ```
//!
//! Values and engines are single-threaded; errors can be sent between threads.
#![warn(missing_docs)]

mod draws;
mod engine;
mod error;
mod exec;
mod function;
mod functions;
mod go;
pub mod limits;
pub mod semver;
mod syntax;
mod value;
pub mod yaml;

pub use draws::{Draw, DrawKind};
pub use engine::{Compiled, Compiler, Engine};
pub use error::{Error, ErrorKind, Location};
pub use exec::Context;
pub use function::{Method, Param, Signature};
pub use go::duration::parse_duration;
pub use go::number::shortest as format_float;
pub use go::regexp::translate_regexp;
pub use syntax::Mentions;
pub use value::{Element, List, Map, Object, Str, Type, Usage, Value};
