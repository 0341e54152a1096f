//! The local control plane, the demo and the benchmarks.
