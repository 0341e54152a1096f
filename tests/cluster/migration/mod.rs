//! `chartup migrate --from --to`

mod datasets;
mod refusals;
mod runs;
