//! Encrypted runs, with the real `age` as the oracle.

use std::process::Command;

use super::*;
use crate::site::image;

const PASSWORD: &str = "correct-horse-battery";

fn age(program: &str) -> Command {
    Command::new(xtask::tools::program("age=1.3.1", program).unwrap())
}

/// Writes an identity into a file, and gives its recipient.
pub fn key(site: &Site, file: &str, flags: &[&str]) -> String {
    let text = String::from_utf8(age("age-keygen").args(flags).output().unwrap().stdout).unwrap();
    site.write(file, &text);
    text.split_whitespace().find(|word| word.starts_with("age1")).unwrap().into()
}

fn installed() -> Site<'static> {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["size", "note"])), &[secret("login", PASSWORD), deployment("1")]);
    for (version, tag) in [("1.1.0", "broken"), ("1.2.0", "2")] {
        site.chart_with_crd(version, &crd(strings(&["size"])), &[secret("login", PASSWORD), deployment(tag)]);
    }
    site.helm(Helm::V4, "install rel v1.0.0");
    site.create(widget("w", json!({"note": PASSWORD})));
    site
}

/// Asserts that only the index and the marks are readable, and gives what `age` makes of the rest.
fn opened(site: &Site) -> String {
    let mut all = String::new();
    for file in walk(&site.backups()).iter().filter(|path| path.is_file()) {
        if !["index.json", "end.json", "SHA256SUMS", "lock"].iter().any(|name| file.ends_with(name)) {
            let mut command = age("age");
            command.arg("-d").arg("-i").args([&site.dir.join("key"), file]);
            all += &Ran::of(command).exits(0).stdout;
        }
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(PASSWORD));
    }
    all
}

#[test]
fn a_run_with_only_a_public_key_undoes_itself_and_opens_with_age() {
    for flags in [&[][..], &["-pq"]] {
        let site = installed();
        let (recipient, _) = (key(&site, "key", flags), key(&site, "wrong", flags));
        let run = site.json(&format!("execute rel v1.1.0 --allow cr-field-lost --backup-recipient {recipient}"), 4);
        assert!(opened(&site).contains(PASSWORD));
        assert_eq!(site.json("backup list", 0)["backups"][0]["run"], "rolled-back");
        site.chartup("backup verify").exits(0).says("by its checksums");
        site.chartup("backup verify --backup-identity wrong").exits(1).says("none of the given identities");
        site.chartup("recover").exits(0).says("Nothing");

        site.delete("Widget/w");
        let restore = format!("restore {}", run["id"].as_str().unwrap());
        site.chartup(&restore).exits(1).says("--backup-identity");
        site.chartup(&format!("{restore} --backup-identity key")).exits(0);
        assert!(site.get("Widget/w")["spec"]["note"] == PASSWORD && opened(&site).contains("bring-back"));
        site.chartup("backup prune --keep 0").exits(0).says("Deleted 1 backup").says("rescued fields");
        assert_eq!(std::fs::read_dir(site.backups()).unwrap().count(), 1);
    }
}

#[test]
fn recovery_and_rollback_ask_for_the_key_rather_than_do_without_the_backup() {
    let site = installed();
    let upgrade = format!("execute rel v1.2.0 --allow cr-field-lost --backup-recipient {}", key(&site, "key", &[]));
    let erase = || {
        site.until("the pruning", || {
            site.patch("Widget/w", json!({"spec": {"size": fresh_text()}}))["spec"]["note"].is_null()
        })
    };
    site.killed(&upgrade, |request| request.path().contains("/deployments/"));
    erase();
    site.chartup("recover rel").exits(1).says("--backup-identity");
    site.chartup(&format!("{upgrade} --recover")).exits(1).says("--backup-identity");
    assert_eq!(site.statuses(), ["deployed", "pending-upgrade"]);
    site.chartup("recover rel --backup-identity key").exits(0);
    assert_eq!(site.get("Widget/w")["spec"]["note"], PASSWORD);

    site.chartup(&upgrade).exits(0);
    erase();
    site.chartup("rollback rel").exits(3).says("--backup-identity");
    site.chartup("rollback rel --backup-identity key").exits(0);
    assert!(
        site.get("Widget/w")["spec"]["note"] == PASSWORD && image(&site.get("Deployment/app")) == "example.invalid/1"
    );
    opened(&site);
}

/// Another each time, so that a patch is a write.
fn fresh_text() -> String {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string()
}
