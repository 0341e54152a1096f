//! What the commands print: text for people, and one JSON document for programs.

mod diff;
mod markdown;
pub mod nodes;
mod plan;
mod progress;
mod report;
mod stack;
mod text;

pub use plan::{Detail, plan_text};
pub use progress::Progress;
pub use report::{Exit, Report, print_json};
pub use text::Text;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}
