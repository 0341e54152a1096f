//! The stack as one: shown, backed up, taken back and recovered.

use xtask::lab::Helm;

use super::{column, deployed, install, stack};
use crate::site::{Ran, Site, finding};

#[test]
fn the_last_run_is_shown_backed_up_and_taken_back_in_reverse_order_once() {
    let site = Site::new();
    install(&site, &["a", "b", "c"]);
    super::chart(&site, "new", "1.1.0", &[]);
    stack(
        &site,
        &[("b", "needs: [a], values: {password: hunter2hunter2}"), ("a", ""), ("c", ""), ("new", "install: true")],
    );
    let backup = site.json("backup create --config chartup.yaml", 0);
    site.chartup(&format!("backup show {}", backup["id"].as_str().unwrap()))
        .says("release.v1.a.v1")
        .says("release.v1.c.v1");
    site.chartup("restore latest --release a").exits(1).says("several releases");
    site.chartup("rollback --config chartup.yaml").exits(1).says("has a revision from a run");

    site.chartup("execute --only c").exits(0);
    site.chartup("plan --out saved.plan --show-secrets").exits(0).says("hunter2");
    site.chartup("show saved.plan --kubeconfig absent -o markdown").exits(0).says("v1.1.0").omits("hunter2");
    let mut execute = site.command("execute --plan saved.plan -o json");
    execute.env("USER", "operator");
    let done = Ran::of(execute).exits(0).json();
    let revision = &site.json("history a", 0)["revisions"][1];
    assert_eq!(
        (&revision["backup"], revision["user"].as_str()),
        (&done["releases"][0]["id"], Some("admin (operator)"))
    );

    let back = site.json("rollback --config chartup.yaml", 0);
    assert_eq!((column(&back, "name"), column(&back, "action")), (vec!["b", "a"], vec!["rollback"; 2]));
    assert!(finding(&back, "not-restored").contains("the run installed it"));
    site.chartup("rollback --config chartup.yaml").exits(0).says("nothing is left to take back");
    assert_eq!(deployed(&site), ["a-1.0.0", "b-1.0.0", "c-1.1.0", "new-1.1.0"]);

    stack(&site, &[("a", ""), ("c", "")]);
    let left = finding(&site.json("plan", 0), "release-unlisted");
    assert!(left.contains("/b, ") && left.contains("/new"), "{left}");
}

#[test]
fn a_release_that_has_changed_since_is_not_taken_back_unasked() {
    let site = Site::new();
    install(&site, &["a", "b", "c"]);
    stack(&site, &[("a", ""), ("b", ""), ("c", "")]);
    site.chartup("execute").exits(0);
    site.chartup("execute a a/1.1.0 --set tag=hotfix").exits(0);
    site.helm(Helm::V4, "upgrade b b/1.1.0 --set tag=hotfix");
    let stopped = site.json("rollback --config chartup.yaml", 3);
    assert!(finding(&stopped, "plan-outdated").contains("chartup rollback a 1"));
    assert!(finding(&stopped, "not-restored").contains("/b stays"));
    site.chartup("rollback --config chartup.yaml --only c").exits(0);
    assert_eq!(deployed(&site), ["a-1.1.0", "b-1.1.0", "c-1.0.0"]);
}

#[test]
fn a_run_that_helm_has_undone_does_not_expose_the_one_before() {
    let site = Site::new();
    install(&site, &["a", "b"]);
    stack(&site, &[("a", ""), ("b", "")]);
    site.chartup("execute --only a").exits(0);
    // The server notes whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    site.chartup("execute").exits(0);
    site.helm(Helm::V3, "rollback b");
    site.chartup("rollback --config chartup.yaml").exits(0).says("nothing is left");
    site.chartup("rollback --config chartup.yaml --backup-dir elsewhere").exits(3).says("a later run may have changed");
    assert_eq!(deployed(&site), ["a-1.1.0", "b-1.0.0"]);
}

#[test]
fn a_run_and_its_retry_go_back_as_one_but_not_under_a_release_that_requires_it() {
    let site = Site::new();
    install(&site, &["a", "b"]);
    let requires = "requires: [{release: a, version: '>=1.1'}]";
    stack(&site, &[("a", ""), ("b", &format!("{requires}, values: {{tag: broken}}"))]);
    site.chartup("execute").exits(5);
    stack(&site, &[("a", ""), ("b", requires)]);
    site.chartup("execute").exits(0);
    site.chartup("rollback --config chartup.yaml --only a").exits(3).says("would go back to 1.0.0");
    site.chartup("rollback --config chartup.yaml").exits(0);
    assert_eq!(deployed(&site), ["a-1.0.0", "b-1.0.0"]);
}

#[test]
fn a_hook_with_a_made_up_name_is_no_change() {
    let site = Site::new();
    let hook = crate::charts::with(
        crate::charts::job("good"),
        serde_json::json!({"metadata": {"name": "h-{{ randNumeric 9 }}", "annotations": {"helm.sh/hook": "pre-upgrade"}}}),
    );
    super::chart(&site, "a", "1.1.0", &[("templates/hook.yaml", &crate::site::yaml(&[hook]))]);
    site.helm(Helm::V4, "install a a/1.1.0");
    stack(&site, &[("a", "")]);
    site.chartup("plan --exit-code").exits(0);
}

#[test]
fn a_bare_recover_finds_the_killed_release_in_its_own_namespace() {
    let site = Site::new();
    install(&site, &["a"]);
    stack(&site, &[("a", &format!("namespace: {}", site.namespace))]);
    site.killed("execute", |request| request.path().contains("/deployments/"));
    let recover = || {
        let mut command = site.command("recover");
        command.env_remove("HELM_NAMESPACE");
        Ran::of(command).exits(0)
    };
    std::fs::rename(site.dir.join("chartup.yaml"), site.dir.join("aside.yaml")).unwrap();
    recover().says(&format!("chartup recover a -n {}", site.namespace));
    std::fs::rename(site.dir.join("aside.yaml"), site.dir.join("chartup.yaml")).unwrap();
    recover().says("Undone");
    assert_eq!(deployed(&site), ["a-1.0.0"]);
}
