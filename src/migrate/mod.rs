//! Plans that move custom resources.

mod storage;

pub use storage::plan_storage_migration;
