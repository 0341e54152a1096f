//! The upgrade of many releases at once.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{Bench, Link, Meter, Tool, upgrades};

const RELEASES: usize = 10;
const OBJECTS: usize = 50;

/// Each tool upgrades releases of its own, which helmfile has installed. Both take all of them side by side.
pub fn beside_helmfile(bench: &Bench) -> Result<()> {
    upgrades::write_chart(bench)?;
    let work = format!("Upgrade {RELEASES} releases of {OBJECTS} ConfigMaps, all changed, 20 ms");
    let (mut round, mut installed) = (0, Vec::new());
    bench.compare(&work, &Helm::BOTH.map(Tool::Helmfile), |tool, meter| {
        let helm = if let Tool::Helmfile(helm) = tool { helm } else { Helm::V4 };
        let namespace = tool.name().to_lowercase().replace([',', ' '], "");
        if !installed.contains(&tool) {
            installed.push(tool);
            bench.prepare(Tool::Kubectl, &format!("create namespace {namespace}"))?;
            write_stack(bench, &namespace, 0)?;
            Meter::new(&bench.lab).run(bench.command(Tool::Helmfile(helm), Link::Loopback, "sync --skip-deps"))?;
        }
        round += 1;
        write_stack(bench, &namespace, round)?;
        let line = match tool {
            Tool::Chartup => format!("execute --config chartup.yaml --parallel {RELEASES}"),
            _ => "sync --skip-deps".into(),
        };
        meter.run(bench.command(tool, Link::Distant, &line)).map(drop)
    })
}

fn write_stack(bench: &Bench, namespace: &str, round: usize) -> Result<()> {
    let values = json!({"count": OBJECTS, "changed": OBJECTS, "round": round});
    let releases = |values: Value| {
        let release =
            |number| json!({"name": format!("r{number}"), "namespace": namespace, "chart": "./maps", "values": values});
        Value::from_iter((0..RELEASES).map(release))
    };
    bench.write("helmfile.yaml", &format!("releases: {}", releases(json!([values]))))?;
    bench.write("chartup.yaml", &format!("format: 1\nreleases: {}", releases(values)))
}
