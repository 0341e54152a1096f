//! Results as data. Text for people, Markdown, and one JSON document for programs are views of them.

mod backups;
mod compare;
mod diff;
mod findings;
pub mod markdown;
pub mod nodes;
mod noise;
mod plan;
mod recover;
mod run;
mod stack;
mod summary;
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
