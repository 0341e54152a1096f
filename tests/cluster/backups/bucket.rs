//! Runs in a bucket: SeaweedFS, with a proxy before it for the faults.

use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock};

use xtask::lab::Bucket;

use super::*;
use crate::site::image;

static BUCKET: LazyLock<Bucket> = LazyLock::new(|| Bucket::start().unwrap());

/// Each command is on a machine of its own, as far as files go.
fn command(site: &Site, line: &str, endpoint: &str) -> Command {
    let mut command = site.command(line);
    BUCKET.serve(&mut command, &site.namespace, endpoint);
    command.env("HOME", "/nonexistent");
    command
}

fn chartup(site: &Site, line: &str) -> Ran {
    Ran::of(command(site, line, &BUCKET.endpoint()))
}

fn with_faults(site: &Site, line: &str, decide: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Ran {
    let proxy = Proxy::of_bucket(&BUCKET, decide).unwrap();
    Ran::of(command(site, line, &proxy.url()))
}

fn installed() -> Site<'static> {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["size", "note"])), &[deployment("1")]);
    for (version, tag) in [("1.1.0", "slow"), ("1.2.0", "2")] {
        site.chart_with_crd(version, &crd(strings(&["size"])), &[deployment(tag)]);
    }
    site.helm(Helm::V3, "install rel v1.0.0");
    site.create(widget("w", json!({"note": "keep"})));
    site
}

const UPGRADE: &str = "execute rel v1.2.0 --allow cr-field-lost";

#[track_caller]
fn assert_is_old(site: &Site) {
    assert_eq!(
        (image(&site.get("Deployment/app")), site.get("Widget/w")["spec"]["note"].as_str()),
        ("example.invalid/1", Some("keep"))
    );
}

#[test]
fn a_run_that_is_killed_on_one_machine_is_recovered_from_another_once_it_is_dead() {
    let site = installed();
    let mut run = site
        .start_slow(command(&site, "execute rel v1.1.0 --allow cr-field-lost", &BUCKET.endpoint()), "Deployment/app");
    chartup(&site, "recover rel").exits(3).says("holds release");
    run.kill().and_then(|()| run.wait()).unwrap();
    site.patch("Widget/w", json!({"spec": {"size": "2"}}));

    site.chart_with_crd("1.0.1", &crd(strings(&["size", "note"])), &[deployment("1"), config_map("a", json!({}))]);
    chartup(&site, "execute rel v1.0.1").exits(3);
    let retried = chartup(&site, "execute rel v1.0.1 --recover -o json").exits(0).json();
    assert_is_old(&site);
    assert!(retried["recovered"]["undone"] == true && site.find("ConfigMap/a").is_some() && !site.backups().exists());
    chartup(&site, "execute new v1.0.1 --install --recover --dry-run --take-ownership").exits(0);

    chartup(&site, "backup verify").exits(0);
    let listed = chartup(&site, "backup list -o json").exits(0).json();
    chartup(&site, &format!("backup show {}", listed["backups"][0]["path"].as_str().unwrap()))
        .exits(0)
        .says("rolled-back");
    let theirs = format!("{}/20200101-000000-dump-bcdf/dump.sql", site.namespace);
    BUCKET.put(&theirs, "the only dump".into()).unwrap();
    chartup(&site, "backup prune --keep 0").exits(0).says("Deleted 1 backup").says("rescued fields");
    chartup(&site, "backup list").exits(0).says("rolled-back").omits("1.0.1");
    assert!(BUCKET.get(&theirs).is_ok());
}

#[test]
fn a_bucket_that_fails_or_keeps_no_conditions_stops_the_run_before_its_first_write() {
    let site = installed();
    type Rule = fn(&Request) -> Fault;
    let faults: [(Rule, &str); 4] = [
        (|_| Fault::Refuse(403), "rights"),
        (|it| if it.has_header("if-none-match") { Fault::Refuse(400) } else { Fault::None }, "conditional writes"),
        (|it| if it.has_header("if-none-match") { Fault::Refuse(200) } else { Fault::None }, "ignores the condition"),
        (|it| if it.path().ends_with("plan.json") { Fault::Refuse(503) } else { Fault::None }, "plan.json"),
    ];
    for (fault, says) in faults {
        with_faults(&site, UPGRADE, fault).exits(1).says("nothing was changed").says(says);
    }
    // One that answers too late for a request's limit.
    let proxy = Proxy::of_bucket(&BUCKET, |_| {
        std::thread::sleep(std::time::Duration::from_secs(3));
        Fault::Drop
    });
    let mut slow = command(&site, UPGRADE, &proxy.as_ref().unwrap().url());
    slow.env("AWS_TIMEOUT", "200ms");
    Ran::of(slow).exits(1).says("nothing was changed");
    site.assert_untouched();
    with_faults(&site, "recover rel", |_| Fault::Refuse(403)).exits(1);
    assert_eq!(chartup(&site, "backup list -o json").exits(0).json()["backups"], json!([]));
}

#[test]
fn a_bucket_that_goes_away_at_any_write_leaves_the_run_recoverable() {
    let (site, writes) = (installed(), Arc::new(AtomicUsize::new(0)));
    let counter = writes.clone();
    // A lost reply is no fault: the segment that is there is the run's own.
    let lose_some = move |it: &Request| match it.is_write() && counter.fetch_add(1, Ordering::SeqCst) % 4 == 3 {
        true => Fault::LoseReply(Box::new(|| ())),
        false => Fault::None,
    };
    with_faults(&site, UPGRADE, lose_some).exits(0);
    chartup(&site, "rollback rel").exits(0);
    let all = std::env::var("CHARTUP_FAULTS").is_ok_and(|it| it == "all");
    for last in (1..).step_by(if all { 1 } else { 3 }) {
        let seen = Arc::new(AtomicUsize::new(0));
        let counter = seen.clone();
        let go_away = move |it: &Request| match counter.fetch_add(usize::from(it.is_write()), Ordering::SeqCst) >= last
        {
            true => Fault::Refuse(403),
            false => Fault::None,
        };
        let ran = with_faults(&site, UPGRADE, go_away);
        chartup(&site, "recover rel").exits(0);
        if image(&site.get("Deployment/app")) == "example.invalid/2" {
            assert!(matches!(ran.code, Some(0 | 5)), "{}", ran.all());
            chartup(&site, "rollback rel").exits(0);
        }
        assert_is_old(&site);
        assert_eq!(site.statuses().iter().filter(|it| it.starts_with("pending") || *it == "deployed").count(), 1);
        if seen.load(Ordering::SeqCst) <= last {
            return assert!(last > 10 && ran.code == Some(0));
        }
    }
}

#[test]
fn a_large_encrypted_backup_goes_up_in_parts_and_a_live_restore_is_not_taken_over() {
    let site = Site::new();
    site.create(crd(strings(&["text"])));
    (0..10).for_each(|number| {
        _ = site.create(widget(&format!("w{number}"), json!({"text": number.to_string().repeat(1 << 20)})))
    });
    let (before, recipient) = (widgets(&site), encrypted::key(&site, "key", &[]));
    chartup(&site, &format!("backup create --group example.io --backup-recipient {recipient}")).exits(0);
    site.kubectl("delete widgets.example.io --all");

    let (reached, arrival) = std::sync::mpsc::channel();
    let go = Arc::new(std::sync::OnceLock::new());
    let leave = go.clone();
    let hold = move |it: &Request| {
        if it.is_write() && it.path().ends_with("/widgets") {
            let _ = reached.send(());
            leave.wait();
        }
        Fault::None
    };
    let proxy = Proxy::start(site.lab, hold).unwrap();
    let line = format!("restore latest --backup-identity key --kubeconfig {}", proxy.kubeconfig().display());
    let run = command(&site, &line, &BUCKET.endpoint()).spawn().unwrap();
    arrival.recv_timeout(std::time::Duration::from_secs(200)).unwrap();
    chartup(&site, "recover --backup-identity key").exits(3).says("holds its journal");
    go.set(()).unwrap();
    Ran::from(run).exits(0);
    assert!(widgets(&site) == before);
}

#[test]
fn an_address_that_is_no_bucket_is_refused_and_becomes_no_folder() {
    let site = Site::new();
    for (address, says) in
        [("ftp://host/x", "s3://"), ("s3://me:hunter2@b/x", "no login"), ("s3://", "BUCKET"), ("s3://b/../x", "`..`")]
    {
        chartup(&site, &format!("backup list --backup-dir {address}")).exits(1).says(says).omits("hunter2");
    }
    assert_eq!(walk(&site.dir).len(), 1);
}
