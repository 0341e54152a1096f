//! The lab itself: that it behaves like a cluster, and that it leaves nothing behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use xtask::lab::{Lab, Options};

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("never happened: {what}");
}

#[test]
fn runs_pods_audits_users_and_survives_a_restart() {
    let lab = Lab::start(Options { audit_log: true, ..Options::default() }).unwrap();
    let pods = "/api/v1/namespaces/default/pods";
    let states = [("good", "running"), ("broken", "waiting")];
    for (name, _) in states {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": name}]}});
        assert_eq!(lab.api().request("POST", pods, Some(&pod)).0, 201);
    }
    for (name, state) in states {
        let pod = || lab.api().get(&format!("{pods}/{name}")).unwrap();
        eventually(name, || pod()["status"]["containerStatuses"][0]["state"][state].is_object());
    }

    let list_as = |context| lab.kubectl().args(["get", "pods", "--context", context]).output().unwrap().status;
    assert!(list_as("lab").success());
    assert!(!list_as("user-8").success());
    let log = fs::read_to_string(lab.audit_log()).unwrap();
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut users: Vec<Value> = events.map(|event| event["user"]["username"].clone()).collect();
    users.dedup();
    assert_eq!(users, ["admin", "user-8"]);

    lab.restart_api_server().unwrap();
    assert!(lab.api().get(&format!("{pods}/good")).is_some());

    let (dir, port) = (lab.dir().to_owned(), lab.port());
    drop(lab);
    assert!(!dir.exists());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_killed_owner_leaves_nothing_behind() {
    let temp = tempfile::tempdir().unwrap();
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let mut owner = xtask.arg("lab").env("TMPDIR", temp.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut greeting = String::new();
    BufReader::new(owner.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
    let address = greeting.split_once("https://").unwrap().1.split_once(". ").unwrap().0;
    assert!(TcpStream::connect(address).is_ok());

    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("the server stops", || TcpStream::connect(address).is_err());
    eventually("the folder goes", || fs::read_dir(temp.path()).unwrap().next().is_none());
}

#[test]
fn says_how_to_get_the_programs() {
    let cache = tempfile::tempdir().unwrap();
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let output = xtask.arg("tools").env_clear().env("CHARTUP_CACHE", cache.path()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(message.lines().next().is_some_and(|line| line.contains("install micromamba first: ")), "{message}");
    assert!(message.contains("CHARTUP_TOOLS"), "{message}");
}
