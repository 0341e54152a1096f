//! One minor version at a time, from a repository on loopback.

use serde_json::json;
use xtask::lab::Helm;

use super::{chart, column, deployed};
use crate::site::{Site, image};

/// Packs the versions of `app`, serves them, and gives the URL. From 1.2 on, the value `old` is called `new`.
fn repository(site: &Site) -> String {
    for version in ["1.0.0", "1.0.9", "1.1.0", "1.1.4", "1.2.0", "1.2.1-rc.1", "1.3.2", "2.0.0"] {
        let key = if version < "1.2" { "old" } else { "new" };
        let tag = if version == "2.0.0" { "broken".into() } else { format!("v{version}") };
        let (values, metadata) =
            (format!("{{tag: {tag}, {key}: default}}"), "metadata: {name: 'at-{{ .Chart.Version }}'}");
        let record = format!("apiVersion: v1\nkind: ConfigMap\n{metadata}\ndata: {{seen: '{{{{ .Values.{key} }}}}'}}");
        chart(site, "app", version, &[("values.yaml", &values), ("templates/record.yaml", &record)]);
    }
    site.helm(Helm::V4, "install app app/1.0.0 --set old=mine");
    site.repository("app/1.0.0 app/1.0.9 app/1.1.0 app/1.1.4 app/1.2.0 app/1.2.1-rc.1 app/1.3.2 app/2.0.0")
}

#[test]
fn a_walk_takes_the_newest_patch_of_three_minors_each_with_its_backup() {
    let site = Site::new();
    let url = repository(&site);
    let entry =
        format!("{{name: app, chart: app, repo: '{url}', version: 1.x, step: minor, renameValues: {{old: new}} }}");
    site.write("chartup.yaml", &format!("releases: [{entry}]"));
    let outdated = site.json("outdated --exit-code", 10);
    assert_eq!(["installed", "wanted", "newest"].map(|key| column(&outdated, key)[0]), ["1.0.0", "1.3.2", "2.0.0"]);
    site.chartup("plan --out walk.plan")
        .exits(0)
        .says("1.0.0 → 1.1.4 → 1.2.0 → 1.3.2")
        .omits("version-skip")
        .omits("value-unused");

    let done = site.json("execute --plan walk.plan", 0);
    assert_eq!(
        (done["releases"][0]["runs"].as_array().unwrap().len(), site.backups().read_dir().unwrap().count()),
        (3, 3)
    );
    for (revision, version) in [(2, "1.1.4"), (3, "1.2.0"), (4, "1.3.2")] {
        site.helm(Helm::V4, &format!("get manifest app --revision {revision}"))
            .says(&format!("at-{version}"))
            .says("'mine'");
    }
    assert_eq!(site.helm(Helm::V4, "get values app -o json").json(), json!({"new": "mine"}));
}

#[test]
fn a_walk_that_fails_stays_at_its_last_step_or_goes_all_the_way_back() {
    let site = Site::new();
    let line = format!("execute app app --repo {} --step minor --history-max 2", repository(&site));
    let index = std::fs::read_to_string(site.dir.join("repo/index.yaml")).unwrap();
    site.write("repo/index.yaml", &index.replace("version: 1.2.0", "version: 0.9.0"));
    site.chartup(&line).exits(3).says("1.1.4 → 1.3.2 is more than one minor step");
    site.write("repo/index.yaml", &index);
    site.chartup(&format!("{line} --on-failure rollback-all")).exits(4);
    assert_eq!(
        (deployed(&site), image(&site.get("Deployment/app"))),
        (vec!["app-1.0.0".into()], "example.invalid/v1.0.0")
    );
    assert_eq!(
        site.list("ConfigMap").iter().map(crate::site::name).filter(|name| name.starts_with("at-")).collect::<Vec<_>>(),
        ["at-1.0.0"]
    );
    site.chartup(&line).exits(5).says("app is at 1.3.2");
    assert_eq!(deployed(&site), ["app-1.3.2"]);
}

#[test]
fn init_finds_charts_in_helms_repositories_and_its_file_changes_nothing() {
    let site = Site::new();
    site.write(
        ".config/helm/repositories.yaml",
        &format!("repositories: [{{name: ours, url: '{}'}}]", repository(&site)),
    );
    assert_eq!(column(&site.json(&format!("outdated -n {}", site.namespace), 0), "newest"), ["2.0.0"]);
    let index = std::fs::read_to_string(site.dir.join("repo/index.yaml")).unwrap();
    site.write("repo/index.yaml", "<html>Please log in</html>");
    site.chartup(&format!("outdated -n {}", site.namespace)).says("not a chart repository's index");
    site.write("repo/index.yaml", &index);
    let init = format!("init -n {}", site.namespace);
    site.chartup(&init).exits(0);
    let written = std::fs::read_to_string(site.dir.join("chartup.yaml")).unwrap();
    assert!(written.contains("chart: ours/app\n    version: 1.0.0\n") && !written.contains("mine"), "{written}");
    site.chartup(&init).exits(1).says("--force");
    site.chartup("plan --exit-code").exits(0).says("no changes");

    site.chartup("outdated --write").exits(0).says("from 1.0.0 to 2.0.0");
    let raised = std::fs::read_to_string(site.dir.join("chartup.yaml")).unwrap();
    assert_eq!(raised, written.replace("version: 1.0.0", "version: 2.0.0"));
}
