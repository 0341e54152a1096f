//! chartup upgrades Helm releases without losing data.
