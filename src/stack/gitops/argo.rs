//! From an Application to the sync that Argo CD would make of it.

use std::collections::BTreeMap;
use std::path::Path;

use helmchart::source::ChartRef;
use helmchart::values::{self, Layer, Overrides};
use helmchart::{Chart, Dialect, Values};
use serde_json::{Value, json};

use super::checkout::in_checkout;
use super::{Planner, Resolution};
use crate::base::document;
use crate::base::text::some_of;
use crate::crd::policy::CrdPolicy;
use crate::gitops::Controller;
use crate::gitops::argo::{self, Argo};
use crate::helm::{Record, Release, Revision, Status, manifest};
use crate::object::{Fields, ObjectId, take};
use crate::ops::release::{Loaded, ReleaseState, UpgradeRequest, fetch, goal};
use crate::plan::{Finding, Severity};
use crate::{Error, Result};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A change to one of these changes no sync.
const HARMLESS: [&[&str]; 5] = [
    &["project"],
    &["info"],
    &["revisionHistoryLimit"],
    &["syncPolicy", "retry"],
    &["syncPolicy", "automated", "selfHeal"],
];

/// One of an Application's sources.
#[derive(Clone, Copy)]
struct Source<'a> {
    application: &'a Value,
    spec: &'a Value,
}

/// Those that give objects, and not only files for the others.
fn contents(application: &Value) -> Vec<Source<'_>> {
    let all =
        argo::sources(application).iter().filter(|it| !it.text("/chart").is_empty() || !it.text("/path").is_empty());
    all.map(|spec| Source { application, spec }).collect()
}

pub fn is_changed(given: &Value, live: &Value) -> bool {
    let telling = |application: &Value| {
        let mut spec = application["spec"].clone();
        for path in HARMLESS {
            take(&mut spec, path);
        }
        // Argo CD drops what is empty when it writes the Application.
        let is_set = |(_, it): &(Vec<String>, &Value)| {
            ![json!(null), json!(false), json!(""), json!([]), json!({})].contains(it)
        };
        let fields = spec
            .as_object()
            .map(|spec| values::leaves(spec).into_iter().filter(is_set).map(|(key, it)| (key, it.clone())));
        (argo::syncs_itself(application), fields.map(Vec::from_iter))
    };
    argo::sources(given) != argo::sources(live) || telling(given) != telling(live)
}

pub async fn resolve(planner: &Planner<'_>, given: &Value, live: Option<&Value>) -> Result<Resolution> {
    if !argo::is_local(given) && !argo::names_cluster(given, &planner.identity) {
        return Err(Error::new("its destination is another cluster"));
    }
    let (all, mut findings) = (contents(given), Vec::new());
    let charts: Vec<_> = all.iter().filter_map(|source| Some((*source, source.chart().transpose()?))).collect();
    let Some((source, chart)) = charts.into_iter().min_by_key(|(_, chart)| chart.is_err()) else {
        let was_chart = |live: &Value| contents(live).iter().any(|it| !matches!(it.chart(), Ok(None)));
        return match live.is_some_and(|live| is_changed(given, live) && was_chart(live)) {
            true => Err(Error::new("its source is no longer a Helm chart")),
            false => Ok(Resolution::NotHelm),
        };
    };
    let (chart, release) = (chart?, argo::release(given, source.spec));
    Release::new(&release.namespace, &release.name, release.driver)?;
    let reads_git = all.iter().any(Source::reads_git);
    if live.is_some_and(|live| !is_changed(given, live)) && !reads_git {
        return Ok(Resolution::Unchanged { release, version: source.spec.text("/targetRevision").into(), findings });
    }
    let former = live.map(argo::sources).unwrap_or_default();
    let is_moved = |it: &Value| {
        let is_in_git = Source { application: given, spec: it }.is_in_git();
        let revisions = former.iter().filter(|old| old["repoURL"] == it["repoURL"]).map(|old| &old["targetRevision"]);
        is_in_git
            && Some(Vec::from_iter(revisions))
                .is_some_and(|all| !all.is_empty() && !all.contains(&&it["targetRevision"]))
    };
    if argo::sources(given).iter().any(is_moved) {
        return Err(Error::new(
            "it moves to another revision of a Git repository, and the checkout stands for only one",
        ));
    }
    let unknown = |what: &str, why: &str| Finding::not_checked(what, why).at(Severity::Warning);
    let had = live.map(contents).unwrap_or_default();
    if all.len() > 1 || had.len() > 1 {
        let finding =
            unknown("the Application's other sources", "only its first chart is planned").about([ObjectId::of(given)]);
        let others = |all: &[Source]| {
            Vec::from_iter(all.iter().map(|it| it.spec.clone()).filter(|it| !is_same_chart(it, source.spec)))
        };
        findings.push(match live.is_some() && others(&all) != others(&had) {
            true => finding.with_hint("the input changes them").at(Severity::Blocker).or_waive("lets them pass", ""),
            false => finding,
        });
    }
    let elsewhere =
        release.namespace != given.text("/spec/destination/namespace") && source.spec["helm"]["namespace"].is_string();
    if elsewhere || ["kubeVersion", "apiVersions"].iter().any(|key| !source.spec["helm"][key].is_null()) {
        findings.push(unknown(
            "the source's kubeVersion, apiVersions and namespace",
            "the cluster's versions, and one namespace, are used",
        ));
    }
    let mut request = planner.request(release.clone(), chart);
    let chart = match fetch(&request).await {
        Ok(chart) => chart,
        Err(error) => return Ok(Resolution::Refused(release, error)),
    };
    source.fill(&mut request, &chart)?;

    let targets = live.map(|live| argo::targets(live, planner.lookup.discovery)).unwrap_or_default();
    let objects = planner.lookup.view.get_many_as_stored(&Vec::from_iter(&targets), planner.lookup.discovery).await?;
    let argo =
        Argo { application: given.clone(), tracks_by_label: objects.values().all(|it| argo::tracker(it).is_none()) };
    if argo.respected().iter().any(|rule| rule.get("jqPathExpressions").or(rule.get("managedFieldsManagers")).is_some())
    {
        findings.push(unknown("what ignoreDifferences keeps", "only its jsonPointers are followed"));
    }
    let mut state = planner.state(&release, Controller::Argo(argo));
    match live {
        Some(live) if !objects.is_empty() => {
            let deployed =
                Deployed { application: live, objects: objects.into_iter().collect(), is_only_source: all.len() == 1 };
            findings.extend(deployed.put_into(&mut state, planner, &chart).await?);
        }
        _ => findings.push(Finding::not_checked(
            "what the sync would prune",
            "the cluster has no Application that lists its objects",
        )),
    }
    Ok(planner.upgrade(request, state, (*chart).clone(), findings))
}

fn is_same_chart(a: &Value, b: &Value) -> bool {
    (&a["chart"], &a["path"], &a["helm"]["releaseName"]) == (&b["chart"], &b["path"], &b["helm"]["releaseName"])
}

impl Source<'_> {
    /// `None` for plain manifests, Kustomize and plugins.
    fn chart(&self) -> Result<Option<ChartRef>> {
        let spec = self.spec;
        let url = self.spec.text("/repoURL").trim_end_matches('/');
        let revision = self.spec.text("/targetRevision");
        if ["kustomize", "directory", "plugin"].iter().any(|key| spec.get(key).is_some()) {
            return Ok(None);
        }
        let version = Some(revision.to_owned()).filter(|it| !["", "*", "HEAD"].contains(&&**it));
        let chart = match spec.text("/chart") {
            _ if url.starts_with("oci://") && revision.starts_with("sha256:") => {
                ChartRef { chart: format!("{url}@{revision}"), ..ChartRef::default() }
            }
            _ if url.starts_with("oci://") => ChartRef { chart: url.into(), version, ..ChartRef::default() },
            "" => {
                let folder = in_checkout(url, revision, spec.text("/path"))?;
                if !folder.is_dir() {
                    return Err(Error::new(format!("the checkout has no folder {}", spec.text("/path"))));
                }
                let chart =
                    ChartRef { chart: folder.to_string_lossy().into(), dependency_update: true, ..ChartRef::default() };
                return Ok(folder.join("Chart.yaml").exists().then_some(chart));
            }
            name => {
                let repo = if url.contains("://") { url.into() } else { format!("oci://{url}") };
                ChartRef { chart: name.into(), repo: Some(repo), version, ..ChartRef::default() }
            }
        };
        Ok(Some(chart))
    }

    fn is_in_git(&self) -> bool {
        self.spec.text("/chart").is_empty() && !self.spec.text("/repoURL").starts_with("oci://")
    }

    /// A commit can then change it while the Application stays the same.
    fn reads_git(&self) -> bool {
        let paths = self
            .spec
            .items("/helm/valueFiles")
            .iter()
            .chain(self.spec.items("/helm/fileParameters").iter().map(|it| &it["path"]));
        self.is_in_git() || paths.into_iter().any(|path| path.text("").starts_with('$'))
    }

    /// `None` if it is absent.
    fn file(&self, path: &str, chart: &Chart) -> Result<Option<Vec<u8>>> {
        let of_git = |source: &Value, path: &str| {
            let file = in_checkout(source.text("/repoURL"), source.text("/targetRevision"), path)?;
            file.exists().then(|| document::read(&file)).transpose()
        };
        let named = path.strip_prefix('$').and_then(|it| it.split_once('/'));
        match named
            .and_then(|(name, rest)| Some((argo::sources(self.application).iter().find(|it| it["ref"] == name)?, rest)))
        {
            _ if path.contains("://") || path.contains(['*', '?', '[']) => {
                Err(Error::new(format!("it reads {path}, and chartup follows no URL or pattern")))
            }
            Some((source, rest)) => of_git(source, rest),
            None if path.contains('$') => Err(Error::new(format!("it reads {path}, which names no source"))),
            None if self.is_in_git() => {
                of_git(self.spec, &Path::new(self.spec.text("/path")).join(path).to_string_lossy())
            }
            None => Ok(chart.file(path.trim_start_matches("./").trim_start_matches('/')).map(Vec::from)),
        }
    }

    fn values(&self, chart: &Chart) -> Result<Values> {
        let (helm, mut all) = (&self.spec["helm"], Values::new());
        if let Some((name, _)) = chart.files().find(|(name, _)| name.starts_with(".argocd-source")) {
            return Err(Error::new(format!("{name} overrides its source, which chartup does not apply")));
        }
        let parse = |bytes: &[u8], place: &str| {
            values::parse(bytes, Dialect::Helm4).map_err(|cause| Error::from(cause).context(place))
        };
        let absent = |path: &str| Error::new(format!("its file {path} is absent"));
        for path in helm.items("/valueFiles").iter().map(|it| it.text("")) {
            match self.file(path, chart)? {
                Some(bytes) => values::merge(&mut all, parse(&bytes, path)?),
                None if helm.flag("/ignoreMissingValueFiles") => {}
                None => return Err(absent(path)),
            }
        }
        let inline = values::with_floats(&helm["valuesObject"]).as_object().cloned();
        values::merge(&mut all, inline.map_or_else(|| parse(helm.text("/values").as_bytes(), "helm.values"), Ok)?);
        let mut flags = Overrides { below: vec![Layer::Values(all)], ..Overrides::default() };
        for parameter in helm.items("/parameters") {
            let (name, value) = (parameter.text("/name"), self.with_environment(parameter.text("/value"))?);
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let list = if parameter.flag("/forceString") { &mut flags.set_string } else { &mut flags.set };
            list.push(format!("{name}={value}"));
        }
        for (name, path) in helm.items("/fileParameters").iter().map(|it| (it.text("/name"), it.text("/path"))) {
            let content = self.file(path, chart)?.ok_or_else(|| absent(path))?;
            flags.set_literal.push(format!("{name}={}", String::from_utf8_lossy(&content)));
        }
        Ok(flags.load(Dialect::Helm4)?.values)
    }

    fn with_environment(&self, text: &str) -> Result<String> {
        let known =
            [("NAMESPACE", self.application.text("/spec/destination/namespace")), ("NAME", self.application.name())];
        let fill = |text: String, (name, value): &(&str, &str)| {
            text.replace(&format!("${{ARGOCD_APP_{name}}}"), value).replace(&format!("$ARGOCD_APP_{name}"), value)
        };
        let text = known.iter().fold(text.to_owned(), fill);
        if text.contains("ARGOCD_") && text.contains('$') {
            return Err(Error::new("a parameter has a variable of Argo CD's that chartup does not know"));
        }
        Ok(text.replace("$$", "$"))
    }

    fn fill(&self, request: &mut UpgradeRequest, chart: &Chart) -> Result<()> {
        request.loaded = Some(Loaded::given(self.values(chart)?, Vec::new()));
        request.dialect = request.dialect.or(Some(Dialect::Helm4));
        request.create_namespace |= argo::has_option(self.application, "CreateNamespace=true");
        request.skip_schema_validation = self.spec.flag("/helm/skipSchemaValidation");
        request.options.crd_policy = if self.spec.flag("/helm/skipCrds") { CrdPolicy::None } else { CrdPolicy::Apply };
        Ok(())
    }
}

/// What the cluster has of an Application.
struct Deployed<'a> {
    application: &'a Value,
    objects: BTreeMap<ObjectId, Value>,
    is_only_source: bool,
}

impl Deployed<'_> {
    /// Makes up the record that Argo CD does not keep: of what it last applied, or else of what its present spec renders.
    async fn put_into(&self, state: &mut ReleaseState, planner: &Planner<'_>, new: &Chart) -> Result<Option<Finding>> {
        let release = state.release().clone();
        let rendered = self.render(state, planner).await;
        let mut why = rendered.as_ref().err().map(|error| format!("its present source does not render: {error}"));
        let (mut record, is_current) = rendered.unwrap_or_else(|_| {
            let chart = json!({"metadata": {"name": new.name(), "version": new.version(), "apiVersion": "v2"}});
            (
                Record {
                    body: json!({"name": release.name, "namespace": release.namespace, "info": {}, "chart": chart}),
                    labels: BTreeMap::new(),
                },
                false,
            )
        });
        let mut old: BTreeMap<_, _> =
            state.placed(&record)?.into_iter().map(|it| (it.target.id(), it.object)).collect();
        let (mut objects, mut unknown) = (Vec::new(), Vec::new());
        for (id, live) in &self.objects {
            let applied = serde_json::from_str::<Value>(live.annotation(LAST_APPLIED)).ok();
            let rendered = old.remove(id);
            // It may be another source's, or from crds/.
            if rendered.is_none() && (!self.is_only_source || (id.is_crd() && !state.holds(live))) {
                continue;
            }
            if applied.is_none() && (rendered.is_none() || !is_current) {
                unknown.push(id);
            }
            let bare = json!({"apiVersion": live.api_version(), "kind": id.kind, "metadata": {"name": id.name, "namespace": id.namespace}});
            objects
                .push(applied.filter(|it| it.kind() == id.kind && it.name() == id.name).or(rendered).unwrap_or(bare));
        }
        let text = objects.iter().map(|it| format!("---\n{}", helmchart::yaml::to_string(it))).collect();
        record = record.with_manifest(text).into_revision(1, Status::Deployed, "Install complete");
        manifest::parse(record.manifest(), "what Argo CD has applied")?;
        state.history.revisions.push(Revision { number: 1, status: Status::Deployed, uid: String::new(), run: None });
        state.present.push(record);
        why.get_or_insert_with(|| "nothing tells what Argo CD has last applied to them".into());
        let what = format!("which fields would go from {}", some_of(&unknown, 3));
        Ok(why.filter(|_| !unknown.is_empty()).map(|why| Finding::not_checked(what, why).at(Severity::Warning)))
    }

    /// Also tells whether that is what is deployed: the checkout has only the new files.
    async fn render(&self, state: &mut ReleaseState, planner: &Planner<'_>) -> Result<(Record, bool)> {
        let charts = contents(self.application).into_iter().filter_map(|source| Some((source, source.chart().ok()??)));
        let (source, mut chart) =
            charts.into_iter().next().ok_or_else(|| Error::new("it is no chart that can be read here"))?;
        // A constraint may have stood for an earlier version.
        let synced = self.application.text("/status/sync/revision");
        if !source.is_in_git() && helmchart::semver::Version::parse(synced).is_ok() {
            chart.version = Some(synced.into());
        }
        let mut request = planner.request(argo::release(self.application, source.spec), chart);
        let chart = fetch(&request).await?;
        source.fill(&mut request, &chart)?;
        let mut before = state.clone();
        before.history.release = request.release.clone();
        let record = goal(planner.lookup.view, &request, &before, chart.clone()).await?.record;
        state.chart = Some(chart);
        Ok((record, !source.reads_git()))
    }
}
