//! What earlier releases have stored still opens whole. The files in `tests/samples/` are frozen.

use std::path::Path;

use serde_json::json;
use xtask::lab::{Lab, Options};

use crate::site::{Site, image};

const RUN: &str = "tests/samples/run-format-1";

#[test]
fn a_run_of_format_1_is_read_and_restored() {
    // On a cluster of its own, since the sample's names are fixed.
    let lab = Lab::start(Options::default()).unwrap();
    let mut site = Site::on(&lab);
    (site.namespace, site.group) = ("default".into(), "example.io".into());
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join(RUN);
    let plan = chartup::Plan::load(&sample.join("plan.json")).unwrap();
    assert!(plan.has_changes() && plan.findings().iter().any(|finding| finding.allowed));

    let shown = site.json(&format!("backup show {}", sample.display()), 0);
    assert_eq!(shown["run"], "rolled-back");
    site.chartup(&format!("restore {} --other-cluster", sample.display())).exits(0);
    let widget = site.get("Widget.v1alpha1/cart");
    assert_eq!(
        (&widget["spec"], &widget["status"]),
        (&json!({"size": 3, "note": "keep me"}), &json!({"phase": "Ready"}))
    );
    assert_eq!(image(&site.get("Deployment/rel")), "example.invalid/operator:1.0.0");
    assert_eq!(site.get("ConfigMap/legacy")["data"]["mode"], "old");
}
