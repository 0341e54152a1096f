//! Faults in the upgrade of an operator that changes its storage version, and on the ways back from it.

use serde_json::json;
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use super::*;
use crate::faults::{Part, Scenario, State, sweep};
use crate::site::{Ran, uid};

/// The new operator converts, serves its webhook at another path, and stores every Widget anew. The webhook intercepts the
/// operator's own Deployment too.
struct OperatorUpgrade {
    shop: Shop,
    helm: Helm,
    uid: String,
}

impl Scenario for OperatorUpgrade {
    fn new(helm: Helm) -> Self {
        let shop = Shop::installed(helm, &["deployments"]);
        shop.until_seen_by(1);
        let new = [
            shop.widgets(&["v1", "v2"]),
            operator("operator-2"),
            hook(),
            shop.admission(2, &["deployments"]),
            widget_v2("own", 2),
        ];
        shop.chart_of("1.1.0", &new);
        shop.chart_of("1.1.1", &[&new[..], &[failing_hook()]].concat());
        Self { uid: uid(&shop.get("Widget/w")).into(), shop, helm }
    }

    fn site(&self) -> &Site<'static> {
        &self.shop
    }

    fn line(&self, image: &str) -> String {
        format!("execute rel v1.1.{} --migrate-storage --timeout 30s", u8::from(image == "broken"))
    }

    fn way_back(&self, _: &str) -> String {
        "rollback rel --timeout 30s".into()
    }

    fn state(&self) -> State {
        let (shop, crd, webhook) = (&self.shop, self.shop.get("CRD/widgets"), self.shop.webhook());
        let record = shop.helm(self.helm, "get metadata rel -o json").json();
        let parts = [
            (
                "crd",
                json!([
                    crd["spec"]["versions"],
                    crd["spec"]["conversion"]["strategy"],
                    crd["status"]["storedVersions"]
                ]),
            ),
            ("webhook", json!([webhook["rules"], webhook["clientConfig"]["service"], webhook["matchConditions"]])),
            ("operator", json!(image(&shop.get("Deployment/app")))),
            (
                "own",
                json!([
                    shop.find("Widget/own").map(|it| it["spec"].clone()),
                    shop.find("ConfigMap/settings").is_some()
                ]),
            ),
            ("release", json!([record["version"], record["status"]])),
        ];
        shop.anonymous(parts.map(|(key, value)| (key.into(), value.to_string())).into())
    }

    fn assert_data_is_whole(&self) {
        for version in self.shop.get("CRD/widgets")["spec"]["versions"].as_array().unwrap() {
            let version = version["name"].as_str().unwrap();
            let all = self.shop.get(&format!("Widget.{version}/?limit=9"));
            let widget = all["items"].as_array().unwrap().iter().find(|it| name(it) == "w").unwrap();
            let spec = if version == "v1" { json!({"size": 7}) } else { json!({"capacity": 7}) };
            assert_eq!((uid(widget), &widget["spec"]), (&*self.uid, &spec));
        }
    }

    fn assert_helm_goes_on(&self) {
        let is_first = image(&self.shop.get("Deployment/app")).ends_with("operator-1");
        self.shop.helm(self.helm, if is_first { "upgrade rel v1.0.0" } else { "upgrade rel v1.1.0" });
    }
}

#[test]
fn faults_in_an_operators_upgrade() {
    sweep::<OperatorUpgrade>(Part::Run, 2);
}

#[test]
fn faults_in_undoing_a_failed_operators_upgrade() {
    sweep::<OperatorUpgrade>(Part::Undoing, 1);
}

#[test]
fn a_new_resource_is_deleted_even_after_its_version_has_gone() {
    let scenario = OperatorUpgrade::new(Helm::V4);
    let refuse = |request: &Request| match request.method == "DELETE" && request.path().contains("/v2/") {
        true => Fault::Refuse(403),
        false => Fault::None,
    };
    let proxy = Proxy::start(scenario.site().lab, refuse).unwrap();
    Ran::of(scenario.command(&scenario.line("broken"), &proxy)).exits(4);
    assert!(scenario.shop.find("Widget/own").is_none());
}

#[test]
fn faults_in_an_operators_rollback() {
    sweep::<OperatorUpgrade>(Part::WayBack, 1);
}
