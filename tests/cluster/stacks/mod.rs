//! `chartup.yaml`, and walks through versions.

mod between;
mod environments;
mod failures;
mod faults;
mod gates;
mod order;
mod unit;
mod walks;

use serde_json::Value;
use xtask::lab::Helm;

use crate::site::{Site, yaml};

/// Writes the chart `NAME/VERSION`, whose Deployment has the release's name and runs the image tag in `.Values.tag`.
fn chart(site: &Site, name: &str, version: &str, files: &[(&str, &str)]) {
    let workload =
        yaml(&[crate::charts::deployment("{{ .Values.tag }}")]).replace(": app\n", ": {{ .Release.Name }}\n");
    let (metadata, values) =
        (format!("apiVersion: v2\nname: {name}\nversion: {version}\n"), format!("tag: v{version}\n"));
    let own = [("Chart.yaml", &*metadata), ("values.yaml", &values), ("templates/workload.yaml", &workload)];
    own.iter().chain(files).for_each(|(path, text)| site.write(&format!("{name}/{version}/{path}"), text));
}

/// Installs each of these at 1.0.0, and writes its 1.1.0.
fn install(site: &Site, names: &[&str]) {
    for (name, helm) in names.iter().zip(Helm::BOTH.iter().cycle()) {
        ["1.0.0", "1.1.0"].iter().for_each(|version| chart(site, name, version, &[]));
        site.helm(*helm, &format!("install {name} {name}/1.0.0"));
    }
    for name in names {
        site.until("the release", || site.get(&format!("Deployment/{name}"))["status"]["availableReplicas"] == 1);
    }
}

/// Writes a chartup.yaml that takes each release to its 1.1.0, with these further keys.
fn stack(site: &Site, entries: &[(&str, &str)]) {
    let lines = entries.iter().map(|(name, keys)| format!("- {{name: {name}, chart: ./{name}/1.1.0, {keys}}}\n"));
    site.write("chartup.yaml", &format!("releases:\n{}", lines.collect::<String>()));
}

fn column<'a>(document: &'a Value, key: &str) -> Vec<&'a str> {
    document["releases"].as_array().unwrap().iter().map(|release| release[key].as_str().unwrap_or("-")).collect()
}

/// Each release with its chart's version, as Helm lists them.
fn deployed(site: &Site) -> Vec<String> {
    let listed = site.helm(Helm::V4, "list --deployed -o json").json();
    listed.as_array().unwrap().iter().map(|release| release["chart"].as_str().unwrap().to_owned()).collect()
}
