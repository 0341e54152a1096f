//! Faults in a restore.

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{Part, Scenario, State, sweep};
use crate::charts::*;
use crate::site::{Site, name, uid};

/// An uninstalled release comes back with its CRD, its custom resources and its records, to a child that has survived.
struct Restore {
    site: Site<'static>,
    helm: Helm,
    backup: String,
    saved: State,
}

impl Scenario for Restore {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        site.fixture("operator");
        site.helm(helm, "install rel operator/1.0.0");
        let old = json!({"apiVersion": "example.io/v1alpha1", "status": {"phase": "Ready"}});
        let owner = site.create(with(widget("owner", json!({"size": 1, "note": "data"})), old.clone()));
        site.create(owned_by(with(widget("child", json!({"size": 2})), old), &owner));
        // In doubt, a backup also takes a CRD that Helm has just made for another test.
        let is_alone = |id: &String| {
            let index = std::fs::read_to_string(site.backups().join(id).join("index.json")).unwrap();
            !index.replace(&site.group, "").contains(".test")
        };
        let create = || site.json("backup create rel", 0)["id"].as_str().unwrap().to_owned();
        let backup = std::iter::repeat_with(create).take(200).find(is_alone).unwrap();
        // Its finalizer keeps it there, with the old uid, after the collector has come for it.
        let held = json!({"metadata": {"finalizers": ["example.io/hold"]}});
        site.create(owned_by(with(config_map("survivor", json!({})), held), &owner));
        let mut restore = Self { site, helm, backup, saved: State::new() };
        restore.saved = restore.data();

        let site = &restore.site;
        site.helm(helm, "uninstall rel");
        site.delete("CRD/widgets");
        site.until("the CRD to go", || site.find("CRD/widgets").is_none());
        restore
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, _: &str) -> String {
        format!("restore {}", self.backup)
    }

    fn recovery(&self) -> &'static str {
        "recover"
    }

    fn is_mended_by_repeating() -> bool {
        true
    }

    /// An owner is told by its name, if the uid is that of a live one.
    fn state(&self) -> State {
        let (site, widgets) = (&self.site, self.site.list("Widget.v1alpha1"));
        let mut state = State::from([("records".into(), site.statuses().join(" "))]);
        state.extend(site.find("CRD/widgets").map(|crd| ("crd".into(), crd["spec"].to_string())));
        state.extend(site.find("Secret/credentials").map(|_| ("credentials".into(), "there".into())));
        for object in [site.list("ConfigMap"), site.list("Deployment"), widgets.clone()].concat() {
            let (metadata, is_widget) = (&object["metadata"], object["kind"] == "Widget");
            let owner = |it: &Value| json!(widgets.iter().find(|live| it["uid"] == uid(live)).map(name));
            let owners: Vec<_> = metadata["ownerReferences"].as_array().into_iter().flatten().map(owner).collect();
            let status = is_widget.then_some(&object["status"]);
            let essence = json!([metadata["labels"], owners, object["spec"], object["data"], status]);
            state.insert(name(&object).into(), essence.to_string());
        }
        state.remove("kube-root-ca.crt");
        site.anonymous(state)
    }

    /// A restore is never undone, so whatever befell it, all is back in the end.
    fn assert_data_is_whole(&self) {
        assert_eq!(self.data(), self.saved);
        self.site.chartup(&format!("backup verify {}", self.backup)).exits(0);
    }

    fn assert_helm_goes_on(&self) {
        self.site.helm(self.helm, "upgrade rel operator/1.0.0 --set logLevel=later,image=example.invalid/later");
    }
}

impl Restore {
    fn data(&self) -> State {
        let mut data = self.state();
        data.insert("password".into(), self.site.get("Secret/credentials")["data"].to_string());
        data
    }
}

#[test]
fn faults_in_a_restore() {
    sweep::<Restore>(Part::Run, 1);
}
