//! Datasets in an old API group, with their claims, volumes, Jobs and controllers.

use std::sync::LazyLock;

use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options};
use xtask::proxy::Request;

use crate::charts::*;
use crate::faults::{Part, Scenario, State, sweep};
use crate::site::{Site, name, uid};

/// A migration lists every kind, and waits for the garbage collector. Other tests break both with their CRDs.
static LAB: LazyLock<Lab> = LazyLock::new(|| Lab::start(Options { audit_log: true, ..Options::default() }).unwrap());

pub const MIGRATE: &str = "migrate --from datasets.old.example.io --to datasets.example.io";
pub const STOP: &str = "--stop Deployment/new --keep-stopped Deployment/old";
pub const SOURCES: [&str; 5] = ["S3", "HTTP", "GIT", "NFS", "PVC"];

pub struct Datasets {
    pub site: Site<'static>,
    /// The uids of the claims and the volume.
    data: Vec<String>,
}

pub fn definition(group: &str, option: &str) -> Value {
    let options = json!({"type": "object", "properties": strings(&["region", option])});
    let source =
        json!({"type": "object", "properties": {"type": {"type": "string", "enum": SOURCES}, "options": options}});
    let names = json!({"kind": "Dataset", "plural": "datasets"});
    let patch = json!({"metadata": {"name": format!("datasets.{group}")}, "spec": {"group": group, "names": names}});
    with(crd(json!({"source": source, "dataSyncRound": {"type": "integer"}})), patch)
}

impl Datasets {
    pub fn of(sources: &[&str]) -> Self {
        let mut all = Self { site: Site::on(&LAB), data: Vec::new() };
        let site = &all.site;
        site.write("rules.yaml", include_str!("../../../examples/dataset-rules.yaml"));
        site.request(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition("old.example.io", "rcloneOp"),
        );
        site.create(definition("example.io", "syncMode"));
        site.until("the old CRD", || site.lab.api().get(&all.old_path("")).is_some());
        for controller in ["old", "new"] {
            let labels = json!({"app": controller});
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
            site.create(with(deployment("good"), json!({"metadata": {"name": controller}, "spec": spec})));
        }
        all.data = sources.iter().flat_map(|source| all.add(source)).collect();
        all
    }

    fn add(&self, source: &str) -> Vec<String> {
        let (site, id) = (&self.site, source.to_lowercase());
        let options = if ["S3", "HTTP"].contains(&source) { json!({"rcloneOp": "copy"}) } else { Value::Null };
        let dataset = self.create_old(&id, json!({"spec": {"source": {"type": source, "options": options}}}));
        site.request("PATCH", &self.old_path(&format!("/{id}/status")), &json!({"status": {"pvcName": id}}));
        let labelled = |name: &str| json!({"metadata": {"name": name, "labels": {"dataset.baize.io/name": id}}});
        let claim = with(claim("1Gi"), with(labelled(&id), json!({"spec": {"storageClassName": "none"}})));
        let mut data = vec![site.create(owned_by(claim, &dataset))];
        if source == "NFS" {
            let spec =
                json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": "/data"}});
            let volume = owned_by(with(labelled(&site.namespace), json!({"spec": spec})), &dataset);
            data.push(site.request("POST", "/api/v1/persistentvolumes", &volume));
        }
        if source == "GIT" {
            site.create(owned_by(with(job("good"), json!({"metadata": {"name": "dataset-git-round-1"}})), &dataset));
        }
        data.iter().map(|object| uid(object).to_owned()).collect()
    }

    pub fn create_old(&self, name: &str, patch: Value) -> Value {
        let metadata = json!({"name": name, "finalizers": ["old.test/clean-up"], "labels": {"team": name}, "annotations": {"note": "kept"}});
        let dataset = json!({"apiVersion": "old.example.io/v1", "kind": "Dataset", "metadata": metadata, "spec": {"source": {"type": "PVC"}}});
        self.site.request("POST", &self.old_path(""), &with(dataset, patch))
    }

    pub fn old_path(&self, rest: &str) -> String {
        format!("/apis/old.{}/v1/namespaces/{}/datasets{rest}", self.site.group, self.site.namespace)
    }

    pub fn olds(&self) -> Vec<Value> {
        self.site
            .lab
            .api()
            .get(&self.old_path(""))
            .and_then(|list| list["items"].as_array().cloned())
            .unwrap_or_default()
    }

    pub fn children(&self) -> Vec<Value> {
        let volume = self.site.lab.api().get(&format!("/api/v1/persistentvolumes/{}", self.site.namespace));
        [self.site.list("PersistentVolumeClaim"), self.site.list("Job"), Vec::from_iter(volume)].concat()
    }

    pub fn replicas(&self) -> [Value; 2] {
        ["old", "new"].map(|name| self.site.get(&format!("Deployment/{name}"))["spec"]["replicas"].clone())
    }
}

impl Drop for Datasets {
    fn drop(&mut self) {
        let api = self.site.lab.api();
        for old in self.olds() {
            api.request(
                "PATCH",
                &self.old_path(&format!("/{}", name(&old))),
                Some(&json!({"metadata": {"finalizers": null}})),
            );
        }
        for crd in ["CRD/datasets", "CRD/datasets.old"] {
            api.request("DELETE", &self.site.path(crd), None);
        }
    }
}

impl Scenario for Datasets {
    fn new(_: Helm) -> Self {
        Self::of(&["S3", "NFS"])
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, _: &str) -> String {
        format!("{MIGRATE} --rules rules.yaml {STOP} --delete-old")
    }

    /// Its last step, so that there is the most to undo.
    fn is_its_downfall(request: &Request) -> bool {
        request.method == "DELETE" && request.path().contains("/customresourcedefinitions/")
    }

    fn recovery(&self) -> &'static str {
        "recover"
    }

    /// An owner is told by its name, and by whether the uid is that of a live one.
    fn state(&self) -> State {
        let datasets = [self.olds(), self.site.list("Dataset")].concat();
        let mut state = State::from([("replicas".into(), json!(self.replicas()).to_string())]);
        state.extend(self.site.find("CRD/datasets.old").map(|crd| ("crd".into(), crd["spec"].to_string())));
        for object in datasets.iter().chain(&self.children()) {
            let owner =
                |it: &Value| json!([it["apiVersion"], it["name"], datasets.iter().any(|live| it["uid"] == uid(live))]);
            let (metadata, is_dataset) = (&object["metadata"], object["kind"] == "Dataset");
            let owners: Vec<_> = metadata["ownerReferences"].as_array().into_iter().flatten().map(owner).collect();
            let data = is_dataset.then(|| {
                json!([object["spec"], object["status"], metadata["finalizers"], metadata["annotations"]["note"]])
            });
            let key = format!("{} {} {}", object["apiVersion"], object["kind"], name(object))
                .replace(&self.site.namespace, "ns");
            let labels = Some(&metadata["labels"]).filter(|_| !name(object).contains("round"));
            state.insert(key, json!([owners, labels, data, metadata["deletionTimestamp"]]).to_string());
        }
        self.site.anonymous(state)
    }

    fn assert_data_is_whole(&self) {
        let children = self.children();
        let live: Vec<_> =
            children.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()).map(uid).collect();
        assert!(self.data.iter().all(|uid| live.contains(&&**uid)), "{children:#?}");
    }

    fn assert_helm_goes_on(&self) {
        // No release is concerned; what must go on is the migration.
        self.site.chartup(&format!("{} --dry-run", self.line(""))).exits(0);
    }
}

#[test]
fn faults_in_a_migration() {
    sweep::<Datasets>(Part::Run, 2);
}

#[test]
fn faults_in_undoing_a_failed_migration() {
    sweep::<Datasets>(Part::Undoing, 1);
}

#[test]
fn faults_in_the_undo_of_a_migration() {
    sweep::<Datasets>(Part::WayBack, 1);
}
