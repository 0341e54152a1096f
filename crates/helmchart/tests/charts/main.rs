//! Compares with the real Helm 3 and Helm 4 wherever they can be asked.

mod dependencies;
mod errors;
mod loading;
mod manifests;
mod objects;
mod properties;
mod records;
mod registries;
mod repositories;
mod server;
mod subcharts;
mod support;
mod unread;
mod values;
