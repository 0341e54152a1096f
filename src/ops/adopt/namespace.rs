//! What a namespace gives its pods: its labels and annotations, and its default account's pull secrets.

use serde_json::{Map, Value, json};

use crate::base::error::Read;
use crate::base::text::{shorten, some_of};
use crate::cluster::{Resource, View};
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Phase, Plan, Severity, Step};

/// These tell whose a namespace is, or which one.
const OWN: [&str; 9] = [
    "kubernetes.io/metadata.name",
    "kubectl.kubernetes.io/",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "meta.helm.sh/",
    "helm.sh/",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/",
    "cattle.io/status",
];

#[derive(Default)]
pub struct Namespace {
    /// For the new one, if it has to be made.
    pub metadata: Value,
    /// Its default account, in the same case.
    account: Option<Value>,
    pub findings: Vec<Finding>,
}

fn settings(namespace: &Value, part: &str) -> Map<String, Value> {
    let is_setting = |key: &str| key != "name" && !OWN.iter().any(|own| key.starts_with(own));
    let all = namespace["metadata"][part].entries("").filter(|(key, _)| is_setting(key));
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl Namespace {
    /// `account` is the old default one, if pods run as it.
    pub async fn read(view: &View, from: &str, to: &str, account: Option<&Value>) -> Self {
        let mut it = Self::default();
        if from == to {
            return it;
        }
        let [old, new] = [from, to].map(|name| Resource::namespaces().target("", name));
        let (was, is) = futures::join!(view.read(&old), view.read(&new));
        match (&was, &is) {
            (Read::Known(was), Read::Known(is)) => {
                for part in ["labels", "annotations"] {
                    let lacking =
                        settings(was, part).into_iter().filter(|(key, value)| is["metadata"][part][key] != *value);
                    let lacking =
                        some_of(lacking.map(|(key, value)| format!("{key}={}", shorten(value.text(""), 40))), 4);
                    let message = format!("{new} lacks {part} of {old}, by which policies may choose it: {lacking}");
                    let finding =
                        Finding::new(Code::Drift, message, "give it those that the pods need first").about([&new]);
                    if !lacking.is_empty() {
                        it.findings.push(finding);
                    }
                }
            }
            (Read::Known(was), _) => {
                it.metadata = json!({"labels": settings(was, "labels"), "annotations": settings(was, "annotations")})
            }
            (Read::Unknown(why), _) => it.findings.push(Finding::not_checked(format!("the labels of {old}"), why)),
            (Read::Absent, _) => {}
        }
        let Some(old) = account.filter(|it| !it.items("/imagePullSecrets").is_empty()) else { return it };
        let target = Resource::core("ServiceAccount").target(to, "default");
        if matches!(is, Read::Absent) {
            let metadata = json!({"name": "default", "namespace": to});
            it.account = Some(
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": old["imagePullSecrets"]}),
            );
        } else if !matches!(view.read(&target).await, Read::Known(new) if !new.items("/imagePullSecrets").is_empty()) {
            let message =
                format!("the pods pull their images with the secrets of {}, and {target} has none", ObjectId::of(old));
            let finding = Finding::new(
                Code::RequirementUnmet,
                message,
                "give it those imagePullSecrets first; the move copies the Secrets",
            );
            it.findings.push(finding.at(Severity::Blocker).about([&target]).or_waive("goes on without", ""));
        }
        it
    }

    /// A controller makes that account too, at any moment.
    pub fn add_to(&self, plan: &mut Plan) {
        let Some(account) = &self.account else { return };
        let target = Resource::core("ServiceAccount").target_of(account);
        let patch = json!({"imagePullSecrets": account["imagePullSecrets"]});
        plan.stage(
            Phase::Work,
            "Make the default account",
            [Step::Create { target: target.clone(), object: account.clone() }],
        );
        plan.stage(Phase::Work, "Give it the pull secrets", [Step::Patch { target, patch, as_helm: false }]);
    }
}
