//! The local control plane, the demo and the benchmarks.

pub mod lab;
pub mod proxy;
pub mod tools;
