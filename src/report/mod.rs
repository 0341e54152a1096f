//! Results as data. Text for people, Markdown, and one JSON document for programs are views of them.

mod diff;
pub mod markdown;
pub mod nodes;
mod plan;
mod recover;
mod run;
mod stack;
pub mod text;

pub use plan::{Detail, plan_text};
pub use run::{Exit, Report};
pub use text::Text;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,

    Markdown,
}
