//! Passwords, keys and certificates that a chart makes up keep their live values.

use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Site, codes, finding, yaml};

/// A Secret with these lines in its `stringData`, and a Deployment that reads it and has its checksum.
fn chart(site: &Site, version: &str, (name, lines): (&str, &str), more: &str) {
    let secret = format!(
        "{{{{ $pw := randAlphaNum 16 }}}}\napiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData:\n  user: me\n  {}\n{more}",
        lines.replace('\n', "\n  ")
    );
    let container = json!({"name": "app", "image": "example.invalid/1", "envFrom": [{"secretRef": {"name": name}}]});
    let app = with(
        deployment("1"),
        json!({"spec": {"template": {"metadata": {"annotations": {"checksum": "SUM"}}, "spec": {"containers": [container]}}}}),
    );
    let app =
        yaml(&[app]).replace("SUM", r#"{{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }}"#);
    site.chart(version, &[("templates/secret.yaml", &secret), ("templates/app.yaml", &app)]);
}

fn text(site: &Site, name: &str, key: &str) -> String {
    site.kubectl(&format!("get secret {name} -o go-template={{{{.data.{key}|base64decode}}}}")).stdout
}

#[test]
fn a_password_stays_wherever_it_went_and_however_it_was_made() {
    let site = Site::new();
    let lines = |host: &str| {
        format!(
            "password: {{{{ $pw }}}}\nurl: db://me:{{{{ $pw }}}}@{host}\nhashed: {{{{ htpasswd \"me\" $pw }}}}\nid: {{{{ uuidv4 | upper }}}}\n\
             config: |\n  host = {host}\n  salt = {{{{ randAlpha 20 | sha256sum }}}}"
        )
    };
    chart(&site, "1.0.0", ("auth", &lines("old")), "");
    chart(&site, "1.0.1", ("auth", &lines("old")), &yaml(&[config_map("a", json!({}))]));
    chart(&site, "1.1.0", ("auth", &lines("new")), "");
    site.helm(Helm::V3, "install rel v1.0.0 --wait");
    let (before, config) = (site.get("Secret/auth")["data"].clone(), text(&site, "auth", "config"));
    site.chartup("plan rel v1.0.0 --exit-code").exits(0);
    assert_eq!(codes(&site.json("execute rel v1.0.1", 0)), ["field-kept"]);
    assert_eq!(
        (&site.get("Secret/auth")["data"], &site.get("Deployment/app")["metadata"]["generation"]),
        (&before, &json!(1))
    );

    let password = text(&site, "auth", "password");
    site.chartup("execute rel v1.1.0").exits(0).omits(&password);
    assert_eq!(text(&site, "auth", "url"), format!("db://me:{password}@new"));
    assert_eq!(text(&site, "auth", "config"), config.replace("old", "new"));
    assert_eq!(site.get("Deployment/app")["metadata"]["generation"], 2);
    site.helm(Helm::V4, "get manifest rel")
        .says(before["id"].as_str().unwrap())
        .says(before["hashed"].as_str().unwrap());
    site.chartup("plan rel v1.1.0 --exit-code").exits(0);

    site.chartup("rollback rel --dry-run").exits(0).omits("secret-regenerated");

    site.chartup("plan rel v1.1.0 --regenerate Secret/other").exits(1).says("no such object");
    site.chartup("execute rel v1.1.0 --regenerate Secret/auth").exits(0);
    assert_ne!(text(&site, "auth", "password"), password);
    assert_eq!(site.get("Deployment/app")["metadata"]["generation"], 3);
    site.chartup("rollback rel").exits(3).says("earlier generated value");
    site.chartup("rollback rel --allow secret-regenerated=Secret/auth").exits(0);
    assert_eq!(text(&site, "auth", "password"), password);

    // Helm draws a new password by mistake, and a rollback is the cure.
    site.helm(Helm::V3, "upgrade rel v1.1.0");
    assert_ne!(text(&site, "auth", "password"), password);
    site.chartup("rollback rel").exits(0).says("earlier generated value");
    assert_eq!(text(&site, "auth", "password"), password);

    site.patch("Secret/auth", json!({"stringData": {"password": "correct-horse"}}));
    site.chartup("rollback rel 3").exits(3).says("earlier generated value of password");
}

#[test]
fn a_password_follows_its_secret_or_stops_the_run() {
    let site = Site::new();
    chart(&site, "1.0.0", ("auth", "password: {{ $pw }}"), "");
    chart(&site, "1.1.0", ("auth", "adminPassword: {{ $pw }}"), "");
    chart(&site, "1.2.0", ("auth", "{{ if .Release.IsInstall }}password: {{ $pw }}{{ end }}"), "");
    chart(&site, "1.3.0", ("renamed", "password: {{ $pw }}"), "");
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.0.0 --exit-code").exits(0);
    let password = text(&site, "auth", "password");
    assert!(
        finding(&site.json("execute rel v1.1.0", 3), "secret-regenerated")
            .contains("--allow secret-regenerated=Secret/auth")
    );
    site.chartup("plan rel v1.1.0 --regenerate Secret/auth").exits(0);
    for lines in ["", "password: postgres"] {
        chart(&site, "1.1.0", ("auth", lines), "");
        assert!(finding(&site.json("plan rel v1.1.0", 3), "secret-regenerated").contains("generated password"));
    }
    for (version, name) in [("1.2.0", "auth"), ("1.3.0", "renamed")] {
        site.chartup(&format!("execute rel v{version}")).exits(0);
        assert_eq!(text(&site, name, "password"), password, "{version}");
    }
}

#[test]
fn a_certificate_stays_with_its_bundle_until_it_lacks_a_name() {
    let site = Site::new();
    let files = |names: &str| {
        let draw = format!(
            "{{{{ $ca := genCA \"ca\" 90 }}}}{{{{ $tls := genSignedCert \"app\" nil (list {names}) 90 $ca }}}}\n"
        );
        let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: tls}\ndata:\n  crt: {{ $tls.Cert | b64enc }}\n  key: {{ $tls.Key | b64enc }}\n";
        let trust =
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: trust}\ndata:\n  ca: {{ $ca.Cert | quote }}\n";
        let volumes = json!([{"name": "tls", "secret": {"secretName": "tls"}}]);
        let app = with(deployment("1"), json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
        [draw, secret.into(), trust.into(), yaml(&[app])].concat()
    };
    site.chart("1.0.0", &[("templates/all.yaml", &files(r#""a""#))]);
    site.chart("1.1.0", &[("templates/all.yaml", &files(r#""a" "b""#))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let data = || ["Secret/tls", "ConfigMap/trust"].map(|object| site.get(object)["data"].clone());
    let before = data();
    site.chartup("plan rel v1.0.0 --exit-code").exits(0);
    assert!(finding(&site.json("execute rel v1.1.0", 0), "secret-regenerated").contains("Deployment"));
    assert!(data().iter().zip(&before).all(|(now, then)| now != then));
    site.chartup("plan rel v1.1.0 --exit-code").exits(0);
}

#[test]
fn a_renamed_key_keeps_the_value_of_its_variable_and_a_jobs_name_is_new() {
    let site = Site::new();
    for (version, key) in [("1.0.0", "old"), ("1.1.0", "new")] {
        let env = json!([{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "auth", "key": key}}}, {"name": "JOB", "value": "job-SUFFIX"}]);
        let app = with(
            deployment("1"),
            json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "example.invalid/1", "env": env}]}}}}),
        );
        let objects =
            yaml(&[app, with(job("1"), json!({"metadata": {"name": "job-SUFFIX"}}))]).replace("SUFFIX", "{{ $id }}");
        let secret = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: auth}}\nstringData:\n  {key}: {{{{ randAlpha 16 }}}}\n"
        );
        site.chart(
            version,
            &[("templates/all.yaml", &format!("{{{{ $id := randAlpha 8 | lower }}}}\n{secret}{objects}"))],
        );
    }
    site.helm(Helm::V4, "install rel v1.0.0");
    let password = text(&site, "auth", "old");
    site.chartup("execute rel v1.1.0").exits(0);
    assert_eq!(text(&site, "auth", "new"), password);
    let job = site.get("Deployment/app")["spec"]["template"]["spec"]["containers"][0]["env"][1]["value"].clone();
    assert!(site.find(&format!("Job/{}", job.as_str().unwrap())).is_some());
}

#[test]
fn a_helper_that_draws_twice_keeps_both_values() {
    let site = Site::new();
    let helper = r#"{{ define "draw" }}{{ randAlphaNum 16 }}{{ end }}"#;
    chart(
        &site,
        "1.0.0",
        ("auth", "password: {{ include \"draw\" . }}\nsalt: {{ include \"draw\" . | sha256sum | quote }}"),
        helper,
    );
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.0.0 --exit-code").exits(0);
}

#[test]
fn a_random_annotation_still_restarts_the_pods() {
    let site = Site::new();
    let app = with(deployment("1"), json!({"spec": {"template": {"metadata": {"annotations": {"roll": "RANDOM"}}}}}));
    site.chart("1.0.0", &[("templates/app.yaml", &yaml(&[app]).replace("RANDOM", "{{ randAlpha 5 | quote }}"))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    assert_eq!(site.json("plan rel v1.0.0", 0)["changes"][0]["restarts"], true);
}
