//! The render, the comparison and the upgrade of a chart that the user names.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::lab::Helm;

use super::{Bench, Link, Meter, Tool};

pub fn beside_helm(bench: &Bench, pair: &Path) -> Result<()> {
    for version in ["old", "new"] {
        std::os::unix::fs::symlink(pair.join(version), bench.lab.dir().join(version))?;
    }
    bench.write("values.yaml", &std::fs::read_to_string(pair.join("values.yaml")).unwrap_or_default())?;
    let (name, helms) = (pair.file_name().unwrap_or_default().to_string_lossy(), Helm::BOTH.map(Tool::Helm));
    // A render is short, and so needs more runs for a steady median.
    bench.compare_often(bench.runs * 5, &format!("Render {name}"), &helms, |tool, meter| {
        meter.run(bench.command(tool, Link::Loopback, "template rel new -f values.yaml")).map(drop)
    })?;
    bench.compare_often(bench.runs * 3, &format!("Compare {name}; Helm twice, then diff"), &helms, |tool, meter| {
        match tool {
            Tool::Helm(helm) => render_both_and_diff(bench, helm, meter),
            _ => meter.run(bench.command(tool, Link::Loopback, "compare old new -f values.yaml")).map(drop),
        }
    })?;
    bench.compare(&format!("Upgrade {name}, 20 ms; Helm after kubectl"), &helms, |tool, meter| {
        let helm = if let Tool::Helm(helm) = tool { helm } else { Helm::V4 };
        bench.prepare(Tool::Helm(helm), "install rel old -n ns --create-namespace -f values.yaml --wait")?;
        match tool {
            Tool::Helm(helm) => by_hand(bench, helm, meter)?,
            _ => drop(meter.run(bench.command(tool, Link::Distant, "execute rel new -n ns"))?),
        }
        bench.prepare(Tool::Helm(helm), "uninstall rel -n ns --wait")?;
        bench.prepare(Tool::Kubectl, "delete crd --all")
    })
}

fn render_both_and_diff(bench: &Bench, helm: Helm, meter: &mut Meter) -> Result<()> {
    for version in ["old", "new"] {
        let line = format!("template rel {version} -f values.yaml --include-crds");
        let output = meter.run(bench.command(Tool::Helm(helm), Link::Loopback, &line))?;
        std::fs::rename(output, bench.lab.dir().join(format!("{version}.yaml")))?;
    }
    let mut diff = Command::new("sh");
    // Exit code 1 says that they differ.
    diff.current_dir(bench.lab.dir()).args(["-c", "diff -u old.yaml new.yaml; test $? -le 1"]);
    meter.run(diff).map(drop)
}

/// What a careful user does without chartup: dump the CRDs and their objects, apply the CRDs, and upgrade with
/// rollback on.
fn by_hand(bench: &Bench, helm: Helm, meter: &mut Meter) -> Result<()> {
    let aside = |tool, line| Meter::new(&bench.lab).run(bench.command(tool, Link::Loopback, line));
    let names = std::fs::read_to_string(aside(Tool::Kubectl, "get crd -o jsonpath={.items[*].metadata.name}")?)?;
    let crds = std::fs::read_to_string(aside(Tool::Helm(Helm::V4), "show crds new")?)?;
    bench.write("crds.yaml", &crds)?;
    let mut lines = Vec::new();
    if !names.is_empty() {
        lines.extend(["get crd -o yaml".into(), format!("get {} -A -o yaml", names.replace(' ', ","))]);
    }
    if !crds.trim().is_empty() {
        lines.push("apply --server-side --force-conflicts -f crds.yaml".into());
    }
    for line in lines {
        meter.run(bench.command(Tool::Kubectl, Link::Distant, &line))?;
    }
    let safely = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    meter
        .run(bench.command(Tool::Helm(helm), Link::Distant, &format!("upgrade rel new -n ns -f values.yaml {safely}")))
        .map(drop)
}
