//! The binary against a real control plane, with both real Helms as oracles.

mod adoption;
mod apply_table;
mod backups;
mod bad_input;
mod charts;
mod connection;
mod crd_findings;
mod data;
mod failures;
mod faults;
mod findings;
mod flaky;
mod generated;
mod graph;
mod harm;
mod locking;
mod migration;
mod nodes;
mod plans;
mod policies;
mod recovery;
mod reference;
mod samples;
mod site;
mod stacks;
mod upgrades;
