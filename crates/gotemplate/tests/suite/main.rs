//! The crate's tests. Most compare with both real Helms.

mod cases;
mod certificates;
mod durations;
mod errors;
mod limits;
mod oracle;
mod properties;
mod usage;
mod yaml;
