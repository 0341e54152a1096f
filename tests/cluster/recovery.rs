//! What `recover`, `backup verify` and `backup prune` make of runs that died, were repeated, or are damaged.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, image, signal};

/// The newest run's.
fn folder(site: &Site) -> PathBuf {
    let listed = site.json("backup list", 0);
    listed["backups"].as_array().unwrap().last().unwrap()["path"].as_str().unwrap().into()
}

fn edit(path: &Path, change: impl Fn(&str) -> String) {
    fs::write(path, change(&fs::read_to_string(path).unwrap())).unwrap();
}

/// As in a copy that was taken before the run had ended.
fn keep_lines(path: &Path, lines: usize) {
    let _ = fs::remove_file(path.with_file_name("SHA256SUMS"));
    edit(path, |text| text.split_inclusive('\n').take(lines).collect());
}

fn killed_upgrade(helm: Helm) -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1"), config_map("old", json!({"a": "1"})), claim("1Gi")]);
    site.chart_of("1.1.0", &[deployment("slow"), config_map("new", json!({})), claim("1Gi")]);
    site.helm(helm, "install rel v1.0.0 --wait");
    let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
    site.until("the pruning", || site.find("ConfigMap/old").is_none());
    signal(run.id(), Signal::KILL);
    assert_eq!(Ran::from(run).code, None);
    site
}

#[test]
fn a_journal_that_lacks_its_tail_is_held_against_the_cluster() {
    for (helm, lines) in [(Helm::V3, 1), (Helm::V4, 3)] {
        let site = killed_upgrade(helm);
        keep_lines(&folder(&site).join("journal.jsonl"), lines);
        site.chartup("recover rel").exits(0).says("the journal lacks").says("Undone");
        assert!(image(&site.get("Deployment/app")).ends_with("/1"));
        assert!(site.find("ConfigMap/old").is_some() && site.find("ConfigMap/new").is_none());
        assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
    }
}

#[test]
fn an_early_copy_of_a_run_that_has_ended_changes_nothing() {
    let site = killed_upgrade(Helm::V4);
    site.chartup("recover rel").exits(0);
    keep_lines(&folder(&site).join("journal.jsonl"), 3);
    site.chartup("recover rel").exits(0).says("Undone").omits("is at revision 2");
    assert!(image(&site.get("Deployment/app")).ends_with("/1"));

    site.chart_of("1.2.0", &[deployment("2"), claim("1Gi")]);
    site.chartup("execute rel v1.2.0").exits(0);
    keep_lines(&folder(&site).join("journal.jsonl"), 1);
    site.chartup("recover rel").exits(0).says("All of its work was done");
    assert!(image(&site.get("Deployment/app")).ends_with("/2"));
}

#[test]
fn a_loss_is_named_until_the_data_is_back() {
    let site = killed_upgrade(Helm::V4);
    let volume = site.get("PersistentVolumeClaim/data")["spec"]["volumeName"].as_str().unwrap().to_owned();
    site.kubectl(&format!("delete pv {volume} --wait=false"));
    site.kubectl("delete pvc data");
    site.until("the volume's end", || site.find(&format!("PersistentVolume/{volume}")).is_none());
    for _ in 0..2 {
        site.chartup("recover rel").exits(5).says("/data was deleted during the run").omits("same command again");
    }
    site.create(claim("1Gi"));
    site.chartup("recover rel").exits(5).says("volume is still missing");
    site.chartup("execute rel v1.0.0").exits(0);
    site.chartup("recover rel").exits(0).says("Nothing");
}

#[test]
fn a_resumed_run_heeds_its_flags() {
    let site = killed_upgrade(Helm::V4);
    site.chartup("recover rel --recreate Deployment/app").exits(1).says("leave them out");
    site.chartup("recover rel --resume --no-rollback --timeout 1s").exits(5);
    assert!(image(&site.get("Deployment/app")).contains("slow"));
}

#[test]
fn a_rollback_does_not_believe_a_short_journal() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["size", "note"])), &[]);
    site.chart_with_crd("1.1.0", &crd(strings(&["size"])), &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.until("the CRD", || site.find("Widget").is_some());
    site.create(widget("cart", json!({"note": "mine"})));
    site.chartup("execute rel v1.1.0 --allow cr-field-lost").exits(0);
    site.patch("Widget/cart", json!({"spec": {"size": "1"}}));
    keep_lines(&folder(&site).join("journal.jsonl"), 1);
    site.chartup("rollback rel").exits(0);
    assert_eq!(site.get("Widget/cart")["spec"], json!({"note": "mine", "size": "1"}));
}

/// Gives the restore, which has brought `gone` back and not yet overwritten `kept`.
fn killed_restore(site: &Site) -> String {
    site.chart_with_crd("1.0.0", &crd(strings(&["note"])), &[config_map("gone", json!({"a": "1"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.until("the CRD", || site.find("Widget").is_some());
    site.create(widget("kept", json!({"note": "old"})));
    let line = format!("restore {} --overwrite", site.json("backup create rel", 0)["id"].as_str().unwrap());
    site.delete("ConfigMap/gone");
    site.patch("Widget/kept", json!({"spec": {"note": "newer"}}));
    site.killed(&line, |request| request.url.contains("/widgets/"));
    line
}

#[test]
fn a_dead_restore_is_finished_and_recover_says_so() {
    let site = Site::new();
    killed_restore(&site);
    site.chartup("recover -n default").exits(0).says("concerns other namespaces");
    assert_eq!(site.json("recover --dry-run", 0)["action"], "finish");
    site.chartup("recover").exits(0).says("will be finished").omits("ndone");
    assert_eq!(site.get("Widget/kept")["spec"]["note"], "old");
}

#[test]
fn a_dead_restore_never_overwrites_what_was_written_since() {
    for (is_run_again, exit) in [(true, 0), (false, 5)] {
        let site = Site::new();
        let line = killed_restore(&site);
        if is_run_again {
            site.chartup(&line).exits(0);
        }
        site.patch("Widget/kept", json!({"spec": {"note": "written afterwards"}}));
        site.chartup("recover").exits(exit).omits("same command again");
        assert_eq!(site.get("Widget/kept")["spec"]["note"], "written afterwards");
    }
}

#[test]
fn an_unfinished_run_that_cannot_be_read_is_named() {
    let site = Site::new();
    killed_restore(&site);
    let folder = folder(&site);
    let id = folder.file_name().unwrap().to_str().unwrap();
    for (file, from, to) in [
        ("plan.json", r#""chartup-plan":1"#, r#""chartup-plan":2"#),
        ("journal.jsonl", r#""event":"begun""#, r#""event":"unheard-of""#),
        ("index.json", r#""format": 1"#, r#""format": 99"#),
    ] {
        edit(&folder.join(file), |text| text.replace(from, to));
        site.chartup("recover").exits(1).says(id).omits("Nothing");
        edit(&folder.join(file), |text| text.replace(to, from));
    }
    fs::rename(folder.join("journal.jsonl"), site.dir.join("journal")).unwrap();
    site.chartup("recover").exits(1).says(id);
    fs::rename(site.dir.join("journal"), folder.join("journal.jsonl")).unwrap();
    site.chartup("recover").exits(0).says("Done");

    edit(&folder.join("journal.jsonl"), |text| text.split_inclusive('\n').take(2).collect());
    site.chartup("recover").exits(1).says("lacks its end");
}

#[test]
fn every_file_of_a_run_is_verified_and_rescued_fields_are_not_pruned() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["kept"])), &[deployment("1")]);
    site.chart_with_crd("1.1.0", &crd(strings(&["kept", "added"])), &[deployment("slow")]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
    site.create(widget("newcomer", json!({"added": "irreplaceable"})));
    signal(run.id(), Signal::INT);
    let report = Ran::from(run).exits(4).stderr;
    let rescued = PathBuf::from(report.split("saved whole in ").nth(1).unwrap().lines().next().unwrap());

    let folder = folder(&site);
    for path in [folder.join("plan.json"), folder.join("journal.jsonl"), rescued.clone()] {
        let (whole, name) = (fs::read_to_string(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
        let last_line = whole.trim_end().rfind('\n').map_or(whole.len() / 2, |end| end + 1);
        fs::write(&path, &whole[..last_line]).unwrap();
        site.chartup("backup verify").exits(1).says(name);
        fs::remove_file(&path).unwrap();
        site.chartup("backup verify").exits(1).says(name);
        fs::write(&path, whole).unwrap();
    }
    site.chartup("backup verify").exits(0);
    site.chartup("execute rel v1.0.0").exits(0);
    assert_eq!(site.json("backup prune --keep 1", 0)["pruned"], json!([]));
    assert!(rescued.exists());
}

#[test]
fn each_subject_keeps_its_own_backups_and_other_folders_stay() {
    let site = Site::new();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples");
    fs::create_dir_all(site.backups()).unwrap();
    for (day, sample) in [(1, "migration-format-1"), (2, "nodes-format-1"), (3, "nodes-format-1")] {
        let id = format!("2026010{day}-000000-run-aaaa");
        let folder = site.backups().join(&id);
        assert!(
            std::process::Command::new("cp")
                .arg("-r")
                .arg(samples.join(sample))
                .arg(&folder)
                .status()
                .unwrap()
                .success()
        );
        let changed = json!({"id": id, "created": format!("2026-01-0{day}T00:00:00Z"), "cluster": {"uid": "one"}});
        edit(&folder.join("index.json"), |text| with(serde_json::from_str(text).unwrap(), changed.clone()).to_string());
    }
    let theirs = site.backups().join("20260101-020000-postgres");
    fs::create_dir(&theirs).unwrap();
    fs::write(theirs.join("dump.sql"), "").unwrap();
    fs::File::open(&theirs).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(site.json("backup prune --keep 1", 0)["pruned"], json!(["20260102-000000-run-aaaa"]));
}

#[test]
fn deep_values_leave_a_record_and_a_run_that_can_be_read() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.write("deep.json", &format!("{}1{}", r#"{"a":"#.repeat(990), "}".repeat(990)));
    site.chartup("plan rel v1.0.0 -f deep.json --out deep.plan").exits(0);
    for line in
        ["execute --plan deep.plan", "backup verify", "values rel", "execute rel v1.0.0 --reset-values", "rollback rel"]
    {
        site.chartup(line).exits(0).omits("not-restored");
    }
}
