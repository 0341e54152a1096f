//! Handing objects to another release, and moving a whole one.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::faults::{Part, Scenario, State, sweep};
use crate::site::{Site, codes, finding, name, uid};

/// The namespace that things go to.
pub fn elsewhere(site: &Site) -> String {
    format!("{}-new", site.namespace)
}

fn find_elsewhere(site: &Site, reference: &str) -> Option<Value> {
    site.lab
        .api()
        .get(&site.path(reference).replace(&format!("/{}/", site.namespace), &format!("/{}/", elsewhere(site))))
}

fn owner(object: &Value) -> &Value {
    &object["metadata"]["annotations"]["meta.helm.sh/release-name"]
}

/// The chart and status of each release in both namespaces.
pub fn releases(site: &Site) -> String {
    let list = |namespace: &str| site.json(&format!("list -n {namespace}"), 0)["releases"].as_array().unwrap().clone();
    let all = [list(&site.namespace), list(&elsewhere(site))].concat();
    Value::from_iter(all.iter().map(|it| json!([it["namespace"], it["name"], it["status"]]))).to_string()
}

/// A controller that an umbrella chart bundles becomes the release `queue` in another namespace.
pub struct Handover {
    site: Site<'static>,
    helm: Helm,
    widget: Value,
}

impl Handover {
    fn shared(&self) -> [Value; 3] {
        let rbac = |path: &str| {
            self.site.lab.api().get(&format!("/apis/rbac.authorization.k8s.io/v1/{path}/{}", self.site.group))
        };
        [self.site.find("CRD/widgets"), rbac("clusterroles"), rbac("namespaces/kube-system/rolebindings")]
            .map(Option::unwrap)
    }
}

impl Scenario for Handover {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        site.fixture("umbrella");
        site.helm(helm, "install rel umbrella --wait");
        let widget = site.create(with(
            widget("a", json!({"size": 1})),
            json!({"status": {"conditions": [{"type": "Admitted", "status": "True"}]}}),
        ));
        Self { site, helm, widget }
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, image: &str) -> String {
        let releases = format!("--from rel --to {}/queue", elsewhere(&self.site));
        format!(
            "adopt {releases} --chart umbrella/charts/queue --stop Deployment/rel --require widgets.example.io=Admitted --set image=example.invalid/{image}"
        )
    }

    fn state(&self) -> State {
        let (site, mut state) = (&self.site, State::new());
        for object in self.shared() {
            state.insert(
                object["kind"].to_string(),
                json!([object["metadata"]["annotations"], object["metadata"]["labels"], object["subjects"]])
                    .to_string(),
            );
        }
        for release in ["rel", "queue"] {
            let webhook = site.find(&format!("ValidatingWebhookConfiguration/{release}.{}", site.group));
            state.insert(format!("webhook {release}"), webhook.is_some().to_string());
        }
        state.insert("old".into(), site.get("Deployment/rel")["spec"]["replicas"].to_string());
        state.insert(
            "new".into(),
            json!(["Deployment/queue", "Service/webhook"].map(|it| find_elsewhere(site, it).is_some())).to_string(),
        );
        state.insert(
            "listed".into(),
            site.helm(self.helm, "get manifest rel").stdout.contains("CustomResourceDefinition").to_string(),
        );
        state.insert("releases".into(), releases(site));
        site.anonymous(state)
    }

    fn assert_data_is_whole(&self) {
        assert_eq!(self.site.get("Widget/a"), self.widget);
    }

    fn assert_helm_goes_on(&self) {
        let is_adopted = owner(&self.shared()[0]) == "queue";
        self.site
            .helm(self.helm, &format!("upgrade rel umbrella --set queue.enabled={},queue.replicas=2", !is_adopted));
        if is_adopted {
            self.site.helm(self.helm, &format!("upgrade queue umbrella/charts/queue -n {}", elsewhere(&self.site)));
        }
    }
}

#[test]
fn a_bundled_controller_becomes_a_release_that_helm_cannot_take_back() {
    for helm in Helm::BOTH {
        let case = Handover::new(helm);
        let (site, uids) = (&case.site, || case.shared().map(|object| uid(&object).to_owned()));
        let before = uids();
        assert!(finding(&site.json(&case.line("2"), 0), "still-rendered").contains("--set queue.enabled=false"));
        assert!(case.shared().iter().all(|object| owner(object) == "queue"));
        assert_eq!(site.get("Deployment/rel")["spec"]["replicas"], 0);
        let again = site.json(&case.line("2"), 0);
        assert!(again["id"].is_null() && again["has_changes"] == false, "{again:#}");

        case.assert_helm_goes_on();
        site.helm(helm, "uninstall rel");
        assert_eq!(
            (uids(), &case.shared()[0]["metadata"]["annotations"]["helm.sh/resource-policy"]),
            (before, &json!("keep"))
        );
        case.assert_data_is_whole();
    }
}

#[test]
fn a_handover_is_undone_on_failure_and_on_request() {
    let case = Handover::new(Helm::V4);
    let (site, before) = (&case.site, case.state());
    site.create(widget("waiting", json!({})));
    assert!(finding(&site.json(&case.line("2"), 3), "requirement-unmet").contains("waiting"));
    site.delete("Widget/waiting");

    site.chartup(&case.line("broken")).exits(4);
    assert_eq!(case.state(), before);
    let undo = format!("undo {}", site.json(&case.line("2"), 0)["id"].as_str().unwrap());
    site.chartup(&undo).exits(0);
    assert_eq!(case.state(), before);
    site.chartup(&undo).exits(0).says("undone already");
    case.assert_data_is_whole();
    case.assert_helm_goes_on();
}

#[test]
fn without_a_chart_only_ownership_moves_so_that_helm_can_go_next() {
    let case = Handover::new(Helm::V3);
    let (site, to) = (&case.site, elsewhere(&case.site));
    assert!(
        codes(&site.json(&format!("adopt --from rel --to {to}/queue --select ClusterRole/admin"), 3))
            .contains(&"foreign-owner")
    );
    site.kubectl("label clusterrole example.io pick=example.io");
    let id = site.json(&format!("adopt --from rel --to {to}/queue --crd-group example.io --selector pick=example.io --select RoleBinding/{}.*", site.namespace), 0)["id"].clone();
    site.helm(Helm::V3, "uninstall rel");
    site.helm(Helm::V3, &format!("install queue umbrella/charts/queue -n {to} --create-namespace"));
    case.assert_data_is_whole();
    site.chartup(&format!("undo {}", id.as_str().unwrap())).exits(1).says("has changed since");
}

#[test]
fn objects_of_no_release_are_taken_but_not_a_third_ones() {
    let site = Site::new();
    site.create(config_map("loose", json!({"a": "1"})));
    site.chart_of("1.0.0", &[config_map("theirs", json!({}))]);
    site.helm(Helm::V4, "install other v1.0.0");
    site.chart_of("1.1.0", &[config_map("loose", json!({"a": "2"})), config_map("theirs", json!({}))]);
    assert!(finding(&site.json("adopt --from none --to rel --chart v1.1.0", 3), "foreign-owner").contains("/other"));
    site.chart_of("1.1.0", &[config_map("loose", json!({"a": "2"}))]);
    site.chartup("adopt --from none --to rel --chart v1.1.0").exits(0);
    site.helm(Helm::V4, "upgrade rel v1.1.0");
    assert_eq!(owner(&site.get("ConfigMap/loose")), "rel");
}

/// A release with a generated password, a rendered claim and a StatefulSet's claim goes to another namespace.
pub struct Move {
    site: Site<'static>,
    helm: Helm,
    password: Value,
    volumes: Vec<Value>,
}

impl Move {
    fn volume(&self, name: &str) -> Value {
        self.site.lab.api().get(&format!("/api/v1/persistentvolumes/{name}")).unwrap()
    }

    fn claims(&self) -> Vec<String> {
        let claim = |volume: Value| {
            format!(
                "{}/{}",
                volume["spec"]["claimRef"]["namespace"].as_str().unwrap(),
                volume["spec"]["claimRef"]["name"].as_str().unwrap()
            )
        };
        self.volumes.iter().map(|volume| claim(self.volume(name(volume))).replace(&self.site.namespace, "ns")).collect()
    }
}

impl Scenario for Move {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        site.fixture("database");
        site.helm(helm, "install rel database --set unused=kept --wait");
        let wiped = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
        let path =
            |claim: &Value| format!("/api/v1/persistentvolumes/{}", claim["spec"]["volumeName"].as_str().unwrap());
        let volumes = site
            .list("PersistentVolumeClaim")
            .iter()
            .map(|claim| site.request("PATCH", &path(claim), &wiped))
            .collect();
        Self { password: site.get("Secret/rel")["data"]["password"].clone(), site, helm, volumes }
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, image: &str) -> String {
        format!(
            "adopt --from rel --to {}/rel --all --chart database --set image=example.invalid/{image}",
            elsewhere(&self.site)
        )
    }

    fn state(&self) -> State {
        let site = &self.site;
        let all =
            ["StatefulSet/rel", "Secret/rel", "PersistentVolumeClaim/rel-archive", "PersistentVolumeClaim/data-rel-0"];
        let mut state: State = all
            .iter()
            .map(|it| ((*it).into(), json!([site.find(it).is_some(), find_elsewhere(site, it).is_some()]).to_string()))
            .collect();
        state.insert("claims".into(), self.claims().join(" "));
        state.insert("releases".into(), releases(site));
        site.anonymous(state)
    }

    fn assert_data_is_whole(&self) {
        for volume in &self.volumes {
            let live = self.volume(name(volume));
            assert_eq!((uid(&live), &live["status"]["phase"]), (uid(volume), &json!("Bound")));
            assert_eq!(live["spec"]["persistentVolumeReclaimPolicy"], "Delete");
        }
        let secret = ["Secret/rel", "Secret/renamed"]
            .iter()
            .find_map(|it| self.site.find(it).or_else(|| find_elsewhere(&self.site, it)));
        assert_eq!(secret.unwrap()["data"]["password"], self.password);
    }

    fn assert_helm_goes_on(&self) {
        let namespace =
            if self.site.find("Secret/rel").is_some() { self.site.namespace.clone() } else { elsewhere(&self.site) };
        self.site.helm(self.helm, &format!("upgrade rel database -n {namespace} --set image=example.invalid/later"));
    }
}

#[test]
fn a_release_moves_with_its_volumes_password_values_and_history_and_comes_back() {
    for helm in Helm::BOTH {
        let case = Move::new(helm);
        let (site, to, before) = (&case.site, elsewhere(&case.site), case.state());
        site.chartup(&case.line("broken")).exits(4);
        assert_eq!(case.state(), before);
        case.assert_data_is_whole();

        let line = format!("adopt --from rel --to {to}/rel --all");
        let moved = site.json(&line, 0);
        assert!(moved["remarks"].to_string().contains("downtime: StatefulSet"));
        assert!(!moved["irreversible"].to_string().contains("PersistentVolumeClaim"));
        assert_eq!(case.claims(), ["ns-new/data-rel-0", "ns-new/rel-archive"]);
        assert_eq!(site.helm(helm, &format!("history rel -n {to} -o json")).json().as_array().unwrap().len(), 2);
        site.helm(helm, &format!("get values rel -n {to}")).says("unused: kept");
        assert!(site.statuses().is_empty() && site.json(&line, 0)["id"].is_null());
        case.assert_data_is_whole();

        if helm == Helm::V4 {
            site.chartup(&format!("undo {}", moved["id"].as_str().unwrap())).exits(0);
            assert_eq!(case.state(), before);
            case.assert_data_is_whole();
        }
        case.assert_helm_goes_on();
    }
}

#[test]
fn a_rename_keeps_the_objects_whose_names_and_selectors_allow() {
    let case = Move::new(Helm::V3);
    let site = &case.site;
    let selected = with(
        deployment("1"),
        json!({"spec": {"selector": {"matchLabels": {"app": "{{ .Release.Name }}"}}, "template": {"metadata": {"labels": {"app": "{{ .Release.Name }}"}}}}}),
    );
    site.write("database/templates/fixed.yaml", &crate::site::yaml(&[config_map("fixed", json!({})), selected]));
    site.chartup("execute rel database").exits(0);
    let case = Move { password: site.get("Secret/rel")["data"]["password"].clone(), ..case };
    let (site, fixed) = (&case.site, case.site.get("ConfigMap/fixed"));
    site.chartup("adopt --from rel --to renamed --all").exits(0);
    assert_eq!(case.claims(), ["ns/data-renamed-0", "ns/renamed-archive"]);
    assert_eq!(
        (uid(&site.get("ConfigMap/fixed")), owner(&site.get("Deployment/app"))),
        (uid(&fixed), &json!("renamed"))
    );
    case.assert_data_is_whole();
    site.helm(Helm::V3, "rollback renamed");
    assert_eq!(case.claims(), ["ns/data-renamed-0", "ns/renamed-archive"]);
    case.assert_data_is_whole();
    site.helm(Helm::V3, "upgrade renamed database");
}

#[test]
fn faults_in_a_handover() {
    sweep::<Handover>(Part::Run, 2);
}

#[test]
fn faults_in_undoing_a_failed_handover() {
    sweep::<Handover>(Part::Undoing, 1);
}

#[test]
fn faults_in_the_undo_of_a_handover() {
    sweep::<Handover>(Part::WayBack, 1);
}

#[test]
fn faults_in_a_move() {
    sweep::<Move>(Part::Run, 2);
}

#[test]
fn faults_in_undoing_a_failed_move() {
    sweep::<Move>(Part::Undoing, 1);
}

#[test]
fn faults_in_the_undo_of_a_move() {
    sweep::<Move>(Part::WayBack, 1);
}

#[test]
fn a_move_carries_the_live_password_keys_and_replicas_and_its_undo_minds_later_ones() {
    let case = Move::new(Helm::V4);
    let (site, to) = (&case.site, elsewhere(&case.site));
    site.patch("Secret/rel", json!({"data": {"password": "cm90YXRlZA==", "added": "YQ=="}}));
    site.patch("StatefulSet/rel/scale", json!({"spec": {"replicas": 2}}));
    site.until("the second pod", || site.get("StatefulSet/rel")["status"]["readyReplicas"] == 2);
    site.chart_of("1.0.0", &[]);
    assert!(
        codes(&site.json(&format!("adopt --from rel --to {to}/rel --all --chart v1.0.0"), 3)).contains(&"data-deleted")
    );

    let moved = site.json(&format!("adopt --from rel --to {to}/rel --all"), 0);
    let data = &find_elsewhere(site, "Secret/rel").unwrap()["data"];
    assert_eq!([&data["password"], &data["added"]], ["cm90YXRlZA==", "YQ=="]);
    assert_eq!(find_elsewhere(site, "StatefulSet/rel").unwrap()["status"]["readyReplicas"], 2);
    site.chartup(&format!("adopt --from typo --to {to}/rel --all")).exits(1).says("no release typo");
    site.kubectl(&format!("scale statefulset rel --replicas 3 -n {to}"));
    site.chartup(&format!("undo {}", moved["id"].as_str().unwrap())).exits(3).says("gained volumes");
}

#[test]
fn an_adopted_password_stays_and_no_rollback_lists_it_for_the_old_release_again() {
    let site = Site::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "{{ randAlphaNum 20 }}"}});
    site.chart_of("1.0.0", &[secret]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let password = site.get("Secret/db")["data"].clone();
    site.chartup("adopt --from rel --to new --chart v1.0.0").exits(0);
    assert!(site.json("adopt --from rel --to new --chart v1.0.0", 0)["id"].is_null());
    site.chartup("rollback rel").exits(0).says("is left out");
    site.helm(Helm::V3, "uninstall rel");
    assert_eq!(site.get("Secret/db")["data"], password);
}
