//! Faults in the move of an operator, with a resource and what has been made for it, and on the ways back.

use serde_json::json;
use xtask::lab::Helm;

use super::*;
use crate::adoption::releases;
use crate::faults::{Case, Mishap, Part, Scenario, State, Survey, sweep};
use crate::moves::{destination, held, owners, secret, volume};

/// The operator converts Widgets, and somebody else has registered its admission webhook.
struct OperatorMove {
    shop: Shop,
    there: Site<'static>,
    helm: Helm,
    data: Value,
}

impl OperatorMove {
    fn home(&self) -> &Site<'static> {
        if self.shop.find("Deployment/app").is_some() { &self.shop } else { &self.there }
    }

    fn data(&self) -> Value {
        let (home, resource) = (self.home(), self.home().get("Widget/own"));
        let family = ["Secret/login", "PersistentVolumeClaim/data"].map(|it| owners(home, it));
        json!([
            resource["spec"],
            resource["metadata"]["finalizers"],
            home.get("Secret/login")["data"],
            volume(home, "data"),
            family
        ])
    }
}

impl Scenario for OperatorMove {
    fn new(helm: Helm) -> Self {
        let shop = Shop::new();
        let crd = shop
            .widgets(&["v1", "v2"])
            .to_string()
            .replace(&format!("\"{}\"", shop.namespace), "\"{{ .Release.Namespace }}\"");
        let mut objects = vec![crd.parse().unwrap(), operator("operator-2"), hook()];
        shop.chart_of("1.0.0", &objects);
        shop.helm(helm, "install rel v1.0.0");
        shop.until("the operator", || shop.get("Deployment/app")["status"]["availableReplicas"] == 1);
        objects.push(held(widget_v2("own", 2)));
        shop.chart_of("1.0.0", &objects);
        shop.chart_of("1.0.1", &[&objects[..], &[failing_hook()]].concat());
        shop.helm(helm, "upgrade rel v1.0.0");
        let mut admission = shop.admission(2, &[]);
        admission["webhooks"][0]["namespaceSelector"].take();
        shop.request("POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &admission);
        shop.until("the converter", || shop.find("Widget/own").is_some());
        _ = [secret("login"), claim("1Gi")].map(|child| shop.create(owned_by(child, &shop.get("Widget.v2/own"))));
        let mut case = Self { there: destination(&shop), shop, helm, data: Value::Null };
        case.data = case.data();
        case
    }

    fn site(&self) -> &Site<'static> {
        &self.shop
    }

    fn line(&self, image: &str) -> String {
        format!(
            "adopt --from rel --to {}/rel --all --chart v1.0.{} --timeout 60s",
            self.there.namespace,
            u8::from(image == "broken")
        )
    }

    fn state(&self) -> State {
        let (shop, crd) = (&self.shop, self.shop.get("CRD/widgets"));
        let places = ["Deployment/app", "Widget.v2/own", "Secret/login", "PersistentVolumeClaim/data"];
        let places = places.map(|it| [shop.find(it).is_some(), self.there.find(it).is_some()]);
        let webhook = shop.webhook();
        let calls = json!([
            crd["spec"]["conversion"]["webhook"]["clientConfig"],
            webhook["clientConfig"],
            webhook["matchConditions"]
        ]);
        let parts = [("places", json!(places).to_string()), ("calls", calls.to_string()), ("releases", releases(shop))];
        shop.anonymous(parts.map(|(key, text)| (key.into(), text)).into())
    }

    fn is_raced(write: &str) -> bool {
        write.starts_with("DELETE") && write.ends_with("claims/data")
    }

    fn assert_data_is_whole(&self) {
        self.shop.until("the converter", || self.home().find("Widget/own").is_some());
        assert_eq!(self.data(), self.data);
    }

    fn assert_helm_goes_on(&self) {
        self.shop.helm(self.helm, &format!("upgrade rel v1.0.0 -n {}", self.home().namespace));
    }
}

#[test]
fn faults_in_an_operators_move() {
    sweep::<OperatorMove>(Part::Run, 1);
}

#[test]
fn faults_in_undoing_a_failed_operators_move() {
    sweep::<OperatorMove>(Part::Undoing, 1);
}

#[test]
fn faults_in_the_undo_of_an_operators_move() {
    sweep::<OperatorMove>(Part::WayBack, 1);
}

fn refuse_for_good(part: Part, writes: &[(&str, &str)]) {
    let survey = Survey::of::<OperatorMove>(part);
    for (method, path) in writes {
        let write = survey.writes.iter().find(|(it, _)| it.starts_with(method) && it.ends_with(path)).cloned();
        let case = write.map(|write| Case { write, mishap: Mishap::RefuseForGood });
        assert!(case.is_some_and(|case| survey.try_case::<OperatorMove>(&case, Helm::V4, false)), "{method} {path}");
    }
}

#[test]
fn what_has_outlived_its_deletion_gets_back_its_finalizers_and_owners() {
    refuse_for_good(Part::Run, &[("DELETE", "/widgets/own"), ("DELETE", "/secrets/login")]);
}

#[test]
fn an_undo_that_is_taken_up_again_repeats_what_counted_on_a_refused_step() {
    refuse_for_good(Part::WayBack, &[("PATCH", ".rel.v2"), ("DELETE", "configurations/ns"), ("POST", "/widgets")]);
}
