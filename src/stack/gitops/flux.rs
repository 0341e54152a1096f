//! From a HelmRelease to the upgrade that Flux would make of it.

use std::sync::LazyLock;

use helmchart::semver::{Constraint, Version};
use helmchart::source::ChartRef;
use helmchart::values::{self, Key, Layer, Overrides};
use helmchart::{Chart, Dialect, Values};
use regex::Regex;
use serde_json::Value;

use super::checkout::in_checkout;
use super::input::{Lookup, data, is_encrypted, is_within};
use super::{Planner, Resolution};
use crate::gitops::Controller;
use crate::gitops::flux::{self, Flux};
use crate::helm::{Record, Release, Status};
use crate::object::{Fields, ObjectId};
use crate::ops::release::{Loaded, ReleaseState, ValueRule, comparable, fetch};
use crate::plan::{Code, Finding, Severity};
use crate::{Error, Result};

const SOURCES: &str = "source.toolkit.fluxcd.io";
/// What makes Flux upgrade, beside the chart and the values.
const TRIGGERS: [&str; 3] = ["postRenderers", "commonMetadata", "suspend"];

/// Taking one of these out changes no object.
const HARMLESS: [&str; 10] = [
    "interval",
    "timeout",
    "dependsOn",
    "driftDetection",
    "maxHistory",
    "test",
    "install",
    "upgrade",
    "rollback",
    "uninstall",
];

/// All that a HelmRelease comes to.
struct Spec {
    chart: ChartRef,
    /// A HelmChart's spec, or nothing.
    template: Value,
    values: Values,
    /// The keys that are from Secrets.
    secret: Vec<Key>,
    findings: Vec<Finding>,
}

fn reference(from: &Value, namespace: &str) -> ObjectId {
    let named = Some(from.text("/namespace")).filter(|it| !it.is_empty());
    ObjectId::new(SOURCES, from.text("/kind"), named.unwrap_or(namespace), from.text("/name"))
}

fn holder(from: &Value, helm_release: &Value) -> ObjectId {
    ObjectId::core(from.text("/kind"), helm_release.namespace(), from.text("/name"))
}

/// The objects that it names.
pub fn references(helm_release: &Value) -> Vec<ObjectId> {
    let sources = ["/spec/chartRef", "/spec/chart/spec/sourceRef"].map(|at| helm_release.at(at));
    let sources = sources.into_iter().filter(|it| it.is_object()).map(|it| reference(it, helm_release.namespace()));
    sources.chain(helm_release.items("/spec/valuesFrom").iter().map(|from| holder(from, helm_release))).collect()
}

/// Whether the input says something new about it, as far as that can be told without resolving it.
pub async fn is_changed(lookup: Lookup<'_>, given: &Value, live: &Value) -> bool {
    let is_same = |given: &Value, live: &Value| ["spec", "data"].iter().all(|key| is_within(&given[key], &live[key]));
    for id in references(given) {
        if let Some(given) = lookup.given(&id).filter(|it| !is_encrypted(it))
            && !lookup.live(&id).await.is_ok_and(|live| live.is_some_and(|live| is_same(given, &live)))
        {
            return true;
        }
    }
    let has_lost = |(key, old): (&String, &Value)| match key.as_str() {
        // The server gives this one defaults.
        "chart" => given["spec"][key].is_null(),
        _ => !HARMLESS.contains(&key.as_str()) && !is_within(old, &given["spec"][key]),
    };
    given.is_terminating() || !is_same(given, live) || live.entries("/spec").any(has_lost)
}

pub async fn resolve(planner: &Planner<'_>, given: &Value, live: Option<&Value>) -> Result<Resolution> {
    let (lookup, wanted) = (planner.lookup, flux::release(given));
    if !flux::is_local(given) {
        return Err(Error::new("it installs into another cluster"));
    }
    Release::new(&wanted.namespace, &wanted.name, wanted.driver)?;
    let former = live.map(flux::release).filter(|former| *former != wanted || former.home() != wanted.home());
    let old = async { Some((live?, Spec::of(lookup.without_input(), live?).await.ok()?)) };
    let (new, old, records) =
        futures::join!(Spec::of(lookup, given), old, former.as_ref().unwrap_or(&wanted).present(lookup.view));
    let (mut new, (history, mut present)) = (new?, records?);
    for record in &mut present {
        let secret = from_secrets(record, live, old.as_ref().map(|(_, old)| old));
        record.hide_keys(secret.iter().chain(&new.secret));
    }
    let installed = present.first().filter(|_| history.is_installed());
    unsubstituted(given, &new.values, live, installed)?;

    let preserves = given.flag("/spec/upgrade/preserveValues");
    let is_as_deployed = old.as_ref().zip(installed).is_some_and(|((live, old), record)| {
        let is_empty = |it: &Value| it.is_null() || *it == false;
        let is_same = |key: &&str| {
            given["spec"][key] == live["spec"][key] || (is_empty(&given["spec"][key]) && is_empty(&live["spec"][key]))
        };
        let has_values =
            comparable(new.values.clone()) == comparable(if preserves { old.values.clone() } else { record.config() });
        former.is_none()
            && !given.is_terminating()
            && present.len() == 1
            && record.status() == Status::Deployed
            && has_values
            && TRIGGERS.iter().all(is_same)
            && old.chart == new.chart
            && old.template["valuesFiles"] == new.template["valuesFiles"]
            && admits(&new.chart, record)
    });
    let is_from_git = new.template["sourceRef"]["kind"] == "GitRepository";
    let unchanged = |record: &Record, findings| Resolution::Unchanged {
        release: wanted.clone(),
        version: record.chart_version().into(),
        findings,
    };
    if let Some(record) = installed.filter(|_| is_as_deployed && !is_from_git) {
        return Ok(unchanged(record, new.findings));
    }

    let mut request = planner.request(history.release.clone(), new.chart.clone());
    let chart = match fetch(&request).await {
        Ok(chart) => new.as_packaged(&chart, installed)?,
        Err(error) => return Ok(Resolution::Refused(wanted, error)),
    };
    let is_repackaged =
        |record: &Record| chart.version() != record.chart_version() || new.template["reconcileStrategy"] == "Revision";
    if let Some(record) = installed.filter(|record| is_as_deployed && !is_repackaged(record)) {
        return Ok(unchanged(record, new.findings));
    }
    let is_other_chart = installed.is_some_and(|record| record.chart_name() != chart.name())
        && given["spec"]["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate";
    let uninstalls = installed.is_some() && (former.is_some() || is_other_chart || given.is_terminating());
    if given.is_terminating() {
        let message = format!("{} has left its Kustomization, so Flux would uninstall {wanted}", ObjectId::of(given));
        new.findings.push(
            Finding::new(Code::ReleaseUnlisted, message, "a suspended HelmRelease leaves its release behind")
                .at(Severity::Warning),
        );
    } else if uninstalls {
        let why = format!(
            "Flux uninstalls {} first, since its name, a namespace or its chart's name changes",
            history.release
        );
        new.findings.push(Finding::not_checked(format!("the install of {wanted}"), why).at(Severity::Warning));
    }
    if let Some(account) = given["spec"]["serviceAccountName"].as_str() {
        let what = format!("whether ServiceAccount {account}, which Flux acts as, is there and may do this");
        new.findings.push(Finding::not_checked(what, "the dry run is made with these credentials"));
    }
    let action = &given["spec"][if installed.is_some() { "upgrade" } else { "install" }];
    request.loaded = Some(Loaded::given(new.values, new.secret));
    request.create_namespace |= given.flag("/spec/install/createNamespace");
    request.skip_schema_validation = action.flag("/disableSchemaValidation") || uninstalls;
    request.reset_values = !preserves;
    let options = &mut request.options;
    options.value_rule = if preserves { ValueRule::Reuse } else { ValueRule::UnlessGiven };
    (options.crd_policy, options.hooks) = (flux::crd_policy(given, installed), !action.flag("/disableHooks"));
    let controller =
        Controller::Flux(Flux { helm_release: given.clone(), uninstalls, replaces: flux::replaces(given, installed) });
    let state = ReleaseState { history, present, ..planner.state(&wanted, controller) };
    Ok(planner.upgrade(request, state, chart, new.findings))
}

/// The keys of a record's values that a Secret may have given. It may have changed since.
fn from_secrets(record: &Record, live: Option<&Value>, old: Option<&Spec>) -> Vec<Key> {
    let Some(live) = live.filter(|it| it.items("/spec/valuesFrom").iter().any(|from| from["kind"] == "Secret")) else {
        return Vec::new();
    };
    let (config, inline) = (record.config(), live["spec"]["values"].as_object().cloned().unwrap_or_default());
    let is_plain = |key: &Key| {
        values::get(&inline, key).is_some()
            || old.is_some_and(|old| values::get(&old.values, key).is_some() && !old.secret.contains(key))
    };
    values::leaves(&config).into_iter().map(|(key, _)| key).filter(|key| !is_plain(key)).collect()
}

fn admits(chart: &ChartRef, record: &Record) -> bool {
    let tag = chart
        .chart
        .strip_prefix("oci://")
        .and_then(|it| it.rsplit('/').next()?.split_once(':'))
        .map(|(_, tag)| tag.replace('_', "+"));
    let constraint = chart.version.clone().or(tag).and_then(|it| Constraint::parse(&it).ok());
    constraint
        .zip(Version::parse(record.chart_version()).ok())
        .is_none_or(|(constraint, version)| constraint.matches(&version))
}

/// A Kustomization may fill these in. One that the cluster has too is meant as it stands.
fn unsubstituted(given: &Value, values: &Values, live: Option<&Value>, installed: Option<&Record>) -> Result<()> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\w+[^}\s]*\}").expect("it is a pattern"));
    let text = format!("{}{}", given["spec"], Value::from(values.clone()));
    let known = || {
        format!(
            "{}{}",
            live.map_or(&Value::Null, |it| &it["spec"]),
            installed.map_or(&Value::Null, |it| &it.body["config"])
        )
    };
    // Only the name is shown, since the text may be from a Secret.
    let name = |found: &str| String::from_iter(found[2..].chars().take_while(|c| c.is_alphanumeric() || *c == '_'));
    match VARIABLE.find_iter(&text).find(|found| !known().contains(found.as_str())) {
        Some(found) if given.annotation("kustomize.toolkit.fluxcd.io/substitute") != "disabled" => {
            Err(Error::new(format!(
                "it has ${{{}}}, which Flux may fill in; `flux build kustomization` does that",
                name(found.as_str())
            )))
        }
        _ => Ok(()),
    }
}

impl Spec {
    async fn of(lookup: Lookup<'_>, helm_release: &Value) -> Result<Self> {
        let (chart, template) = chart(lookup, helm_release).await?;
        let mut spec = Self { chart, template, values: Values::new(), secret: Vec::new(), findings: Vec::new() };
        let inline = values::with_floats(&helm_release["spec"]["values"]).as_object().cloned().unwrap_or_default();
        for from in helm_release.items("/spec/valuesFrom") {
            spec.add(lookup, from, &holder(from, helm_release), &inline).await?;
        }
        values::merge(&mut spec.values, inline);
        Ok(spec)
    }

    async fn add(&mut self, lookup: Lookup<'_>, from: &Value, id: &ObjectId, inline: &Values) -> Result<()> {
        let found = if from.flag("/optional") { lookup.find(id).await? } else { Some(lookup.get(id).await?) };
        if lookup.given(id).is_some_and(is_encrypted) {
            self.findings.push(Finding::not_checked(
                format!("changes to {id}"),
                "it is encrypted, so the cluster's copy is used",
            ));
        }
        let key = from["valuesKey"].as_str().unwrap_or("values.yaml");
        let text = match found.as_ref().and_then(|it| data(it, key)) {
            Some(text) => text,
            None if from.flag("/optional") => return Ok(()),
            None => return Err(Error::new(format!("{id} has no key {key}"))),
        };
        // The parser's words could quote a secret.
        let unreadable = |_| Error::new(format!("key {key} of {id} cannot be read as values"));
        let before = self.values.clone();
        match from.text("/targetPath") {
            "" => values::merge(&mut self.values, values::parse(text.as_bytes(), Dialect::Helm3).map_err(unreadable)?),
            path => {
                let mut flags = Overrides { below: vec![Layer::Values(before.clone())], ..Overrides::default() };
                match ['\'', '"'].iter().find(|quote| text.starts_with(**quote) && text.ends_with(**quote)) {
                    _ if from.flag("/literal") => flags.set_literal.push(format!("{path}={text}")),
                    Some(_) => flags.set_string.push(format!("{path}={}", text.trim_matches(['\'', '"']))),
                    None => flags.set.push(format!("{path}={text}")),
                }
                self.values = flags.load(Dialect::Helm4).map_err(unreadable)?.values;
            }
        }
        let added =
            values::leaves(&self.values).into_iter().filter(|(key, value)| values::get(&before, key) != Some(value));
        let added: Vec<_> = added.map(|(key, _)| key).collect();
        if !from.text("/targetPath").is_empty() && added.iter().any(|key| values::get(inline, key).is_some()) {
            let why = format!("both {id} and `values` give it, and which of them wins in Flux varies");
            self.findings.push(
                Finding::not_checked(format!("the value of {}", from.text("/targetPath")), why).at(Severity::Warning),
            );
        }
        self.secret.extend(added.into_iter().filter(|_| id.kind == "Secret"));
        Ok(())
    }

    /// The chart as source-controller hands it on.
    fn as_packaged(&self, chart: &Chart, installed: Option<&Record>) -> Result<Chart> {
        // Flux adds a digest to the version. For the installed one, that is known.
        let known =
            installed.map(Record::chart_version).filter(|it| it.split('+').next() == chart.version().split('+').next());
        let chart = chart.with_version(known.unwrap_or(chart.version()));
        let (files, mut defaults) = (self.template.items("/valuesFiles"), Values::new());
        for path in files.iter().map(|it| it.text("").trim_start_matches("./")) {
            // In a Git repository, the path starts at its root.
            let folder = format!("{}/", self.template.text("/chart").trim_start_matches("./").trim_end_matches('/'));
            match chart.file(path.strip_prefix(&folder).unwrap_or(path)) {
                Some(bytes) => values::merge(
                    &mut defaults,
                    values::parse(bytes, Dialect::Helm3).map_err(|it| Error::from(it).context(path))?,
                ),
                None if self.template.flag("/ignoreMissingValuesFiles") => {}
                None => return Err(Error::new(format!("the chart has no values file {path}"))),
            }
        }
        Ok(if files.is_empty() { chart } else { chart.with_defaults(&defaults) })
    }
}

/// Also gives the HelmChart's spec.
async fn chart(lookup: Lookup<'_>, helm_release: &Value) -> Result<(ChartRef, Value)> {
    let (mut template, mut source) = match helm_release["spec"].get("chartRef") {
        Some(from) => (Value::Null, reference(from, helm_release.namespace())),
        None => (
            helm_release.at("/spec/chart/spec").clone(),
            reference(helm_release.at("/spec/chart/spec/sourceRef"), helm_release.namespace()),
        ),
    };
    if source.kind == "HelmChart" {
        template = lookup.get(&source).await?["spec"].take();
        source = reference(&template["sourceRef"], &source.namespace);
    }
    if !["HelmRepository", "OCIRepository", "GitRepository"].contains(&&*source.kind) {
        return Err(Error::new(format!(
            "its chart is from {source}, and chartup reads only Helm, OCI and Git repositories"
        )));
    }
    let object = lookup.get(&source).await?;
    let (spec, url) = (&object["spec"], object.text("/spec/url").trim_end_matches('/'));
    let given = |pointer: &str| Some(spec.text(pointer)).filter(|it| !it.is_empty());
    let mut chart = ChartRef {
        plain_http: spec.flag("/insecure"),
        pass_credentials: spec.flag("/passCredentials"),
        ..ChartRef::default()
    };
    match &*source.kind {
        "GitRepository" => {
            let is_moved = lookup.live(&source).await?.is_some_and(|live| live["spec"]["ref"] != spec["ref"]);
            if is_moved
                || spec.entries("/ref").any(|(key, it)| key != "branch" && !it.text("").starts_with("refs/heads/"))
            {
                return Err(Error::new(format!(
                    "{source} does not stay on one branch, and the checkout stands only for that"
                )));
            }
            chart.chart = in_checkout(url, "", template.text("/chart"))?.to_string_lossy().into();
            chart.dependency_update = true;
            return Ok((chart, template));
        }
        _ if !["http://", "https://", "oci://"].iter().any(|scheme| url.starts_with(scheme)) => {
            return Err(Error::new(format!("{source} has no URL")));
        }
        "HelmRepository" => {
            (chart.chart, chart.repo) = (template.text("/chart").into(), Some(url.into()));
            chart.version = template["version"].as_str().filter(|it| !["", "*"].contains(it)).map(Into::into);
        }
        _ => match (given("/ref/digest"), given("/ref/semver")) {
            (Some(digest), _) => chart.chart = format!("{url}@{digest}"),
            (None, Some(_)) if given("/ref/semverFilter").is_some() => {
                return Err(Error::new(format!("{source} has a semverFilter, which chartup does not apply")));
            }
            (None, Some(constraint)) => (chart.chart, chart.version) = (url.into(), Some(constraint.into())),
            (None, None) => chart.chart = format!("{url}:{}", given("/ref/tag").unwrap_or("latest")),
        },
    }
    (chart.username, chart.password) = login(lookup, &source, spec).await.unzip();
    Ok((chart, template))
}

/// A pull request could name any host, so a login of the cluster's goes only where the cluster sends it.
async fn login(lookup: Lookup<'_>, source: &ObjectId, spec: &Value) -> Option<(String, String)> {
    let secret = ObjectId::core("Secret", &source.namespace, spec["secretRef"]["name"].as_str()?);
    let host = |spec: &Value| spec.text("/url").split('/').take(3).map(String::from).collect::<Vec<_>>();
    if lookup.given(&secret).is_none_or(is_encrypted) {
        let live = lookup.live(source).await.ok()??;
        let is_alike = |key: &str| live["spec"][key] == spec[key];
        (host(&live["spec"]) == host(spec) && ["secretRef", "insecure", "passCredentials"].into_iter().all(is_alike))
            .then_some(())?;
    }
    let secret = lookup.find(&secret).await.ok()??;
    let Some(config) = data(&secret, ".dockerconfigjson") else {
        return data(&secret, "username").zip(data(&secret, "password"));
    };
    let (config, host) = (serde_json::from_str::<Value>(&config).ok()?, host(spec).pop()?);
    let (_, entry) = config
        .entries("/auths")
        .find(|(key, _)| key.trim_start_matches("https://").split('/').next() == Some(&host))?;
    let pair = data(&serde_json::json!({"kind": "Secret", "data": entry}), "auth");
    let pair = pair
        .as_deref()
        .and_then(|it| it.split_once(':'))
        .or(entry["username"].as_str().zip(entry["password"].as_str()))?;
    Some((pair.0.into(), pair.1.into()))
}
