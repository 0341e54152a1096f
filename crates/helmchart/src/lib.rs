//! Helm charts for chartup: sources, loading, values and rendering.
