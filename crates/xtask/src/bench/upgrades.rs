//! Upgrades of a generated chart.

use anyhow::Result;
use xtask::lab::Helm;

use super::{Bench, Link, Tool};

const TEMPLATE: &str = r#"{{- range $index := until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $.Release.Name }}-{{ $index }}}
data:
  round: {{ lt $index (int $.Values.changed) | ternary $.Values.round 0 | quote }}
  settings: {{ repeat 20 "key=value;" }}
{{- end }}
"#;

pub fn write_chart(bench: &Bench) -> Result<()> {
    bench.write("maps/Chart.yaml", "apiVersion: v2\nname: maps\nversion: 1.0.0\n")?;
    bench.write("maps/values.yaml", "{count: 1, changed: 0, round: 0}")?;
    bench.write("maps/templates/maps.yaml", TEMPLATE)
}

/// Each tool upgrades a release of its own, which Helm has installed.
fn upgrade(bench: &Bench, (count, changed): (usize, usize), link: Link, peers: &[Tool]) -> Result<()> {
    let place = if link == Link::Distant { "20 ms" } else { "loopback" };
    let (mut round, mut installed) = (0, Vec::new());
    bench.compare(&format!("Upgrade {count} ConfigMaps, {changed} changed, {place}"), peers, |tool, meter| {
        let helm = if let Tool::Helm(helm) = tool { helm } else { Helm::V4 };
        let namespace =
            format!("n{count}-{changed}-{}-{}", link as u8, peers.iter().position(|peer| *peer == tool).unwrap_or(9));
        let release = format!("rel maps -n {namespace} --set count={count},changed={changed}");
        if !installed.contains(&tool) {
            installed.push(tool);
            bench.prepare(Tool::Helm(helm), &format!("install {release} --create-namespace"))?;
        }
        round += 1;
        let verb = if tool == Tool::Chartup { "execute" } else { "upgrade" };
        meter.run(bench.command(tool, link, &format!("{verb} {release},round={round}"))).map(drop)
    })
}

pub fn beside_helm(bench: &Bench) -> Result<()> {
    write_chart(bench)?;
    let cases = [(500, Link::Loopback), (500, Link::Distant), (5, Link::Distant)];
    cases.into_iter().try_for_each(|(changed, link)| upgrade(bench, (500, changed), link, &Helm::BOTH.map(Tool::Helm)))
}

pub fn at_scale(bench: &Bench) -> Result<()> {
    write_chart(bench)?;
    for (first, releases) in [(0, 100), (100, 1000)] {
        (first..releases).try_for_each(|number| {
            let mut install =
                bench.command(Tool::Chartup, Link::Loopback, &format!("execute r{number} maps --install"));
            anyhow::ensure!(install.output()?.status.success(), "cannot install release r{number}");
            Ok(())
        })?;
        bench.compare(&format!("List {releases} releases"), &[], |tool, meter| {
            meter.run(bench.command(tool, Link::Loopback, "list -A")).map(drop)
        })?;
    }
    [500, 5000].into_iter().try_for_each(|count| upgrade(bench, (count, count), Link::Loopback, &[]))
}
