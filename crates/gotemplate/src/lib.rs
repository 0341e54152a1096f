//! Go templates, Sprig, and Go's YAML, JSON and fmt, for chartup.
