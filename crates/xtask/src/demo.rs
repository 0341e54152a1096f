//! `cargo xtask demo`: a good upgrade and a failing one, on a control plane that is gone afterwards.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::lab::{Helm, Lab, Options};

use crate::project;

const WIDGETS: &str = "
apiVersion: example.io/v1alpha1
kind: Widget
metadata: {name: cart}
spec: {size: 3, note: keep me}
---
apiVersion: example.io/v1alpha1
kind: Widget
metadata: {name: till}
spec: {size: 1}
";
const SHOW_WIDGETS: &str = "get widgets -o custom-columns=NAME:.metadata.name,SIZE:.spec.size,NOTE:.spec.note";

pub fn run() -> Result<()> {
    let program = project::build_chartup(false)?;
    println!("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.");
    let demo = Demo { lab: Lab::start(Options::default())?, program };
    let widgets = demo.lab.dir().join("widgets.yaml");
    std::fs::write(&widgets, WIDGETS)?;

    heading("Helm installs an operator, and people create custom resources");
    step("helm", demo.lab.helm(Helm::V4), "install shop operator/1.0.0 --set logLevel=debug --wait", 0)?;
    ensure!(demo.lab.kubectl().args(["create", "-f"]).arg(&widgets).status()?.success(), "cannot create the widgets");

    heading("A good upgrade: it changes one CRD, and adds another with an object of it");
    demo.chartup("execute shop operator/1.1.0 --yes --settle 1s", 0)?;

    heading("The next version's schema drops a field that is in use");
    demo.chartup("plan shop operator/1.2.0", 3)?;

    heading("Forced through, it also crashes, and is rolled back");
    demo.chartup("execute shop operator/1.2.0 --yes --settle 1s --allow cr-field-lost", 4)?;

    heading("Nothing is lost, and Helm still manages the release");
    step("kubectl", demo.lab.kubectl(), SHOW_WIDGETS, 0)?;
    step("helm", demo.lab.helm(Helm::V4), "history shop", 0)?;
    let cart = demo.lab.api().get("/apis/example.io/v1/namespaces/default/widgets/cart").unwrap_or_default();
    ensure!(cart["spec"]["note"] == "keep me", "the widget has lost its note");
    println!("\nStopping the control plane, and removing its files.");
    Ok(())
}

struct Demo {
    lab: Lab,
    program: PathBuf,
}

impl Demo {
    fn chartup(&self, arguments: &str, expected: i32) -> Result<()> {
        step("chartup", project::chartup(&self.program, &self.lab), arguments, expected)
    }
}

fn heading(text: &str) {
    println!("\n# {text}");
}

fn step(name: &str, mut command: Command, arguments: &str, expected: i32) -> Result<()> {
    println!("$ {name} {arguments}");
    let status =
        command.args(arguments.split(' ')).current_dir(Path::new(project::ROOT).join("charts-fixtures")).status()?;
    ensure!(status.code() == Some(expected), "{name} ended with {status}, not {expected}");
    Ok(())
}
