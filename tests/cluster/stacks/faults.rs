//! Faults in a stack, and in its reversal by `--on-failure rollback-all`.

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{chart, stack};
use crate::charts::*;
use crate::faults::{Part, Scenario, State, sweep};
use crate::site::{Site, image, name, yaml};

/// Release `a` adds a field to its CRD, and `b`, which is planned again at its turn, makes an object with it.
struct Stack {
    site: Site<'static>,
    helm: Helm,
    widget: Value,
}

/// The state with each release at this version.
fn at(a: &str, b: &str) -> State {
    let release = |name: &str, version| (name.into(), format!("{name}-{version} deployed example.invalid/v{version}"));
    let (field, object) = ((a == "1.1.0").to_string(), (b == "1.1.0").to_string());
    State::from([release("a", a), release("b", b), ("field".into(), field), ("object".into(), object)])
}

impl Scenario for Stack {
    fn new(helm: Helm) -> Self {
        let site = Site::new();
        chart(&site, "a", "1.0.0", &[("crds/crd.yaml", &yaml(&[crd(strings(&["size"]))]))]);
        chart(&site, "a", "1.1.0", &[("crds/crd.yaml", &yaml(&[crd(strings(&["size", "colour"]))]))]);
        chart(&site, "b", "1.0.0", &[]);
        chart(&site, "b", "1.1.0", &[("templates/widget.yaml", &yaml(&[widget("b", json!({"colour": "red"}))]))]);
        for name in ["a", "b"] {
            site.helm(helm, &format!("install {name} {name}/1.0.0"));
            site.until("the release", || site.get(&format!("Deployment/{name}"))["status"]["availableReplicas"] == 1);
        }
        let widget = site.create(with(widget("data", json!({"size": "1"})), json!({"status": {"phase": "Ready"}})));
        Self { site, helm, widget }
    }

    fn site(&self) -> &Site<'static> {
        &self.site
    }

    fn line(&self, image: &str) -> String {
        let (values, flag) =
            if image == "broken" { ("values: {tag: broken}", "--on-failure rollback-all") } else { ("", "") };
        stack(&self.site, &[("a", ""), ("b", &format!("needs: [a], {values}"))]);
        format!("execute {flag}")
    }

    fn recovery(&self) -> &'static str {
        "recover"
    }

    /// `recover` sees to the release that was running, and to no other.
    fn midway() -> Option<State> {
        Some(at("1.1.0", "1.0.0"))
    }

    fn state(&self) -> State {
        let (site, mut state) = (&self.site, State::new());
        for release in site.helm(Helm::V3, "list --all -o json").json().as_array().unwrap() {
            let [name, chart, status] = ["name", "chart", "status"].map(|key| release[key].as_str().unwrap());
            let workload = site.get(&format!("Deployment/{name}"));
            state.insert(name.into(), format!("{chart} {status} {}", image(&workload)));
        }
        state.insert("field".into(), site.get("CRD/widgets")["spec"].to_string().contains("colour").to_string());
        state.insert("object".into(), site.find("Widget/b").is_some().to_string());
        state
    }

    fn assert_data_is_whole(&self) {
        assert_eq!(self.site.get(&format!("Widget/{}", name(&self.widget))), self.widget);
    }

    fn assert_helm_goes_on(&self) {
        self.site.chartup(&self.line("good")).exits(0);
        assert_eq!(self.state(), at("1.1.0", "1.1.0"));
        for name in ["a", "b"] {
            self.site.helm(self.helm, &format!("upgrade {name} {name}/1.1.0 --set tag=later"));
        }
    }
}

#[test]
fn faults_in_a_stack() {
    sweep::<Stack>(Part::Run, 1);
}

#[test]
fn faults_in_undoing_a_failed_stack() {
    sweep::<Stack>(Part::Undoing, 1);
}
