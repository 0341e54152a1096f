//! Kubeconfigs as people have them, the Helm plugin, and the terminal.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::*;
use crate::site::{Ran, Site};

fn installed() -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("settings", json!({"a": "1"}))]);
    site.chart_of("1.1.0", &[config_map("settings", json!({"a": "2"})), deployment("good")]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site
}

/// Lists the releases with a kubeconfig in two files, the user in the second.
fn list_as(site: &Site, cluster: Value, user: Value) -> Command {
    let cluster = with(json!({"server": site.lab.url(), "certificate-authority": site.lab.ca_file()}), cluster);
    let context = json!({"name": "c", "context": {"cluster": "c", "user": "u", "namespace": site.namespace}});
    site.write(
        "first",
        &json!({"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}], "contexts": [context]})
            .to_string(),
    );
    site.write("more/second", &json!({"current-context": "other", "users": [{"name": "u", "user": user}]}).to_string());
    site.write("unset", "current-context: ''");
    let mut command = site.command("list");
    command.env_remove("HELM_NAMESPACE").env("KUBECONFIG", "unset:first:absent::more/second");
    command
}

#[test]
fn every_usual_kind_of_user_gets_in() {
    let site = installed();
    let (token, [certificate, key]) = (site.lab.token("admin"), site.lab.client_certificate());
    let api_version = "client.authentication.k8s.io/v1";
    site.write(
        "credential",
        &json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": token}}).to_string(),
    );
    site.write("more/token", &format!("{token}\n"));
    for user in [
        json!({"token": token}),
        json!({"tokenFile": "token"}),
        json!({"client-certificate": certificate, "client-key": key}),
        json!({"exec": {"apiVersion": api_version, "command": "/bin/cat", "args": ["credential"], "interactiveMode": "Never"}}),
    ] {
        Ran::of(list_as(&site, json!({}), user)).exits(0).says("app-1.0.0");
    }
    Ran::of(list_as(&site, json!({}), json!({"token": token, "as": "nobody"}))).exits(1).says("User \"nobody\"");
    site.chartup("list --kube-as-user nobody").exits(1).says("User \"nobody\"");

    let mut direct = site.command(&format!("list -v --kube-apiserver {} --kube-token {token}", site.lab.url()));
    direct.env_remove("KUBECONFIG").env("HELM_KUBECAFILE", site.lab.ca_file());
    Ran::of(direct).exits(0).says("app-1.0.0").says("GET /api/v1/namespaces/").omits(&token);
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let site = installed();
    let user = json!({"token": site.lab.token("admin")});
    let empty = json!({"proxy-url": "", "tls-server-name": "", "certificate-authority-data": ""});
    Ran::of(list_as(&site, empty, with(user.clone(), json!({"client-key": "", "tokenFile": "", "username": ""}))))
        .exits(0);
    let mut as_nobody = list_as(&site, json!({}), json!({"token": "wrong", "as": "nobody"}));
    as_nobody.env("HELM_KUBETOKEN", site.lab.token("admin"));
    Ran::of(as_nobody).exits(1).says("User \"nobody\"");

    let mut in_pod = site.command("list --kube-context absent");
    in_pod
        .env_remove("KUBECONFIG")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", site.lab.port().to_string());
    Ran::of(in_pod).exits(1).says("absent");

    let has_no_token =
        |request: &Request| if request.has_header("authorization") { Fault::Refuse(400) } else { Fault::None };
    let plain = Proxy::start(site.lab, has_no_token).unwrap();
    Ran::of(list_as(&site, json!({"server": plain.url().replace("http://", "")}), user)).exits(0).says("app-1.0.0");
}

#[test]
fn a_lapsed_oidc_token_is_refreshed_and_written_back() {
    let (site, issuer) = (installed(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", issuer.local_addr().unwrap());
    let answer = json!({"token_endpoint": format!("{url}/token"), "id_token": site.lab.token("admin"), "refresh_token": "second"}).to_string();
    std::thread::spawn(move || {
        for mut client in issuer.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            write!(client, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())
                .unwrap();
            let _ = std::io::copy(&mut client, &mut std::io::sink());
        }
    });
    let config = json!({"idp-issuer-url": url, "client-id": "id", "refresh-token": "first"});
    Ran::of(list_as(&site, json!({}), json!({"auth-provider": {"name": "oidc", "config": config}})))
        .exits(0)
        .says("app-1.0.0");
    let saved = std::fs::read_to_string(site.dir.join("more/second")).unwrap();
    assert!(saved.contains("second") && !saved.contains("first"), "{saved}");
}

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]}})
}

#[test]
fn a_plugin_is_run_once_and_again_only_when_its_credential_is_refused() {
    let site = installed();
    let [certificate, key] = site.lab.client_certificate().map(|path| std::fs::read_to_string(path).unwrap());
    site.write("good", &json!({"status": {"clientCertificateData": certificate, "clientKeyData": key}}).to_string());
    site.write("lapsed", &json!({"status": {"token": "lapsed"}}).to_string());
    let script = "echo asked >&2; if [ -e logged-in ]; then /bin/cat good; else /bin/cat lapsed; : > logged-in; fi";
    for runs in [2, 1] {
        let ran = Ran::of(list_as(&site, json!({}), plugin(script))).exits(0).says("app-1.0.0");
        assert_eq!(ran.all().matches("asked").count(), runs);
    }
    Ran::of(list_as(&site, json!({}), plugin("/bin/cat lapsed"))).exits(1).says("log in again");
}

#[test]
fn a_run_outlasts_a_plugin_that_fails_once() {
    let site = installed();
    let mut config: Value = serde_json::from_slice(&std::fs::read(site.lab.kubeconfig()).unwrap()).unwrap();
    let lapsing = json!({"token": site.lab.token("admin"), "expirationTimestamp": "2000-01-01T00:00:00Z"});
    site.write("good", &json!({"status": lapsing}).to_string());
    let user = plugin("if [ -e backups ] && ! [ -e twice ]; then : > twice; exit 1; fi; /bin/cat good");
    config["users"].as_array_mut().unwrap().iter_mut().for_each(|entry| entry["user"] = user.clone());
    site.write("config", &config.to_string());
    site.chartup("execute rel v1.1.0 --kubeconfig config --settle 3s").exits(0);
    assert!(site.dir.join("twice").exists());
}

#[test]
fn a_plugin_that_fails_is_named_and_its_output_is_not_shown() {
    let site = Site::new();
    for script in [r#"echo '{"status": {"token": "hush"}}'; exit 1"#, "echo hush"] {
        Ran::of(list_as(&site, json!({}), plugin(script))).exits(1).says("/bin/sh").omits("hush");
    }
    site.write("more/empty", "\n");
    site.write("more/lines", "hush\nhush");
    for user in [json!({"tokenFile": "empty"}), json!({"tokenFile": "lines"}), json!({"token": "hush\nhush"})] {
        Ran::of(list_as(&site, json!({}), user)).exits(1).says("token").omits("hush");
    }
    let absent = json!({"exec": {"command": "no-such-plugin", "installHint": "ask the platform team"}});
    Ran::of(list_as(&site, json!({}), absent)).exits(1).says("no-such-plugin").says("ask the platform team");
}

#[test]
fn a_clusters_own_proxy_is_used_and_the_environments_spares_loopback() {
    let (site, listener, (tunnel, tunnels)) = (installed(), TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (url, port) = (format!("http://{}", listener.local_addr().unwrap()), site.lab.port());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            tunnel.send(head[0].clone()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let user = json!({"token": site.lab.token("admin")});
    let mut command = list_as(&site, json!({}), user.clone());
    command.env("HTTPS_PROXY", &url);
    Ran::of(command).exits(0);
    assert!(tunnels.try_recv().is_err());
    Ran::of(list_as(&site, json!({"proxy-url": url}), user)).exits(0).says("app-1.0.0");
    assert!(tunnels.try_recv().unwrap().starts_with(&format!("CONNECT 127.0.0.1:{port}")));
}

#[test]
fn the_documented_role_suffices_in_one_namespace() {
    let site = installed();
    site.write("role.yaml", include_str!("../../examples/namespace-role.yaml"));
    site.kubectl("apply -f role.yaml");
    site.kubectl("create rolebinding upgrader --role chartup --user user-3");
    site.until("the role", || site.chartup("plan rel v1.1.0 --kube-context user-3").code == Some(0));
    site.chartup("execute rel v1.1.0 --kube-context user-3").exits(0).omits("warning");
    site.chart_of("1.2.0", &[deployment("broken")]);
    site.chartup("execute rel v1.2.0 --kube-context user-3").exits(4).says("CrashLoopBackOff");
    site.chartup("rollback rel 1 --kube-context user-3").exits(0);
    let backup = site.json("backup create rel --kube-context user-3", 0);
    site.delete("ConfigMap/settings");
    site.chartup(&format!("restore {} --kube-context user-3", backup["id"].as_str().unwrap())).exits(0);
    assert_eq!(site.get("ConfigMap/settings")["data"]["a"], "1");
}

#[test]
fn both_helms_run_the_plugin_with_their_namespace_and_context() {
    assert!(include_str!("../../plugin.yaml").contains(concat!("version: ", env!("CARGO_PKG_VERSION"))));
    for helm in Helm::BOTH {
        let site = installed();
        site.write("plugin/plugin.yaml", include_str!("../../plugin.yaml"));
        let run = |line: &str| {
            let (mut command, folder) =
                (site.helm_command(helm, line), Path::new(env!("CARGO_BIN_EXE_chartup")).parent().unwrap());
            command
                .env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
                .env("HELM_DATA_HOME", site.dir.join("helm"));
            command.env_remove("HELM_NAMESPACE").env("CHARTUP_BACKUP_DIR", site.backups());
            Ran::of(command)
        };
        run("plugin install ./plugin").exits(0);
        let upgrade = format!("chartup execute rel v1.1.0 -n {}", site.namespace);
        run(&format!("{upgrade} --kube-context user-1")).exits(1).says("User \"user-1\"");
        run(&upgrade).exits(0);
        assert_eq!(site.get("ConfigMap/settings")["data"]["a"], "2");

        let entry = format!("releases: [{{name: rel, namespace: {}, chart: ./v1.0.0}}]", site.namespace);
        site.write("stack.yaml", &entry);
        run("chartup execute rel --config stack.yaml -n default").exits(1).says("did you mean");
        let restore = format!("chartup restore {}", site.json("backup create rel", 0)["id"].as_str().unwrap());
        site.delete("ConfigMap/settings");
        run(&format!("{restore} -n default")).exits(1).says("-A covers all");
        assert!(site.find("ConfigMap/settings").is_none());
        run(&format!("{restore} -A")).exits(0);
        assert!(site.find("ConfigMap/settings").is_some());
    }
}

#[test]
fn output_is_plain_when_asked_and_a_closed_pipe_stops_no_run() {
    let site = installed();
    let plan = |variables: &[&str]| {
        let mut command = site.command("plan rel v1.1.0");
        command.envs(variables.iter().map(|name| (name, "1")));
        Ran::of(command).exits(0)
    };
    plan(&["CLICOLOR_FORCE"]).says("\x1b[");
    plan(&["CLICOLOR_FORCE", "NO_COLOR"]).omits("\x1b[");
    for line in ["execute rel v1.1.0 -v", "template rel v1.1.0", "list -o json", "man", "completions bash", "--help"] {
        let (mut command, (reader, writer)) = (site.command(line), std::io::pipe().unwrap());
        drop(reader);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{line}");
    }
    assert_eq!(site.statuses(), ["superseded", "deployed"]);
    site.chartup("restore any -n default -A").exits(2);
    site.chartup("list -o yaml").exits(0).says("releases:\n- app_version");
    site.chartup("execute rel v1.1.0 --force").exits(2).says("--recreate");
    site.chartup("man --out pages").exits(0);
    assert!(std::fs::read_to_string(site.dir.join("pages/chartup-cluster-drain.1")).unwrap().contains("vacate"));
}
