//! Faults in an upgrade, in its undoing, and in `chartup rollback`.

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{Part, Scenario, State, sweep};
use crate::charts::*;
use crate::site::{Site, name, uid};

/// An upgrade that changes a CRD's storage version, adds a CRD with an object, runs a hook and prunes an object.
pub struct Upgrade {
    site: Site<'static>,
    helm: Helm,
    widgets: Vec<Value>,
}

impl Scenario for Upgrade {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        site.fixture("operator");
        site.helm(helm, "install rel operator/1.0.0");
        let old = json!({"apiVersion": "example.io/v1alpha1", "status": {"phase": "Ready"}});
        let owner = site.create(with(widget("owner", json!({"size": 1, "note": "data"})), old.clone()));
        let child = site.create(owned_by(with(widget("child", json!({"size": 2})), old), &owner));
        site.until("the operator", || site.get("Deployment/rel")["status"]["availableReplicas"] == 1);
        Self { site, helm, widgets: vec![owner, child] }
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, image: &str) -> String {
        format!("execute rel operator/1.1.0 --migrate-storage --set image=example.invalid/{image}")
    }

    fn way_back(&self, _: &str) -> String {
        "rollback rel".into()
    }

    fn assert_helm_goes_on(&self) {
        self.site.helm(self.helm, "upgrade rel operator/1.0.0 --set logLevel=later,image=example.invalid/later");
    }

    fn state(&self) -> State {
        let site = &self.site;
        let mut state = State::new();
        for kind in ["ConfigMap", "Deployment", "Gadget", "Job"] {
            for object in site.list(kind) {
                let essence = json!([object["metadata"]["labels"], object["spec"], object["data"]]);
                state.insert(format!("{kind}/{}", name(&object)), essence.to_string());
            }
        }
        for crd in ["CRD/widgets", "CRD/gadgets"] {
            state.extend(
                site.find(crd)
                    .map(|live| (crd.into(), json!([live["spec"], live["status"]["storedVersions"]]).to_string())),
            );
        }
        let record = site.helm(self.helm, "get metadata rel -o json").json();
        state.insert("release".into(), json!([record["version"], record["status"]]).to_string());
        state.insert(
            "deployed".into(),
            site.statuses()
                .iter()
                .filter(|status| *status == "deployed" || status.starts_with("pending"))
                .count()
                .to_string(),
        );
        site.anonymous(state)
    }

    fn assert_data_is_whole(&self) {
        for saved in &self.widgets {
            let essence = |widget: &Value| {
                json!([uid(widget), widget["metadata"]["ownerReferences"], widget["spec"], widget["status"]])
            };
            assert_eq!(essence(&self.site.get(&format!("Widget.v1alpha1/{}", name(saved)))), essence(saved));
        }
    }
}

#[test]
fn faults_in_an_upgrade() {
    sweep::<Upgrade>(Part::Run, 2);
}

#[test]
fn faults_in_undoing_a_failed_upgrade() {
    sweep::<Upgrade>(Part::Undoing, 2);
}

#[test]
fn faults_in_a_rollback() {
    sweep::<Upgrade>(Part::WayBack, 1);
}
