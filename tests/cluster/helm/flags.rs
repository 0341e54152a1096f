//! Every flag of Helm's is honoured, or refused with a reason.

use std::collections::BTreeMap;

use regex::Regex;
use xtask::lab::Helm;

use super::stand_in;
use crate::site::{Ran, Site};

const REFUSED: [&str; 5] = ["enable-dns", "force", "force-replace", "recreate-pods", "verify"];

/// Each flag in Helm's help, with a value that it takes.
fn flags_of(site: &Site, helm: Helm, command: &str) -> BTreeMap<String, String> {
    let help = site.helm(helm, &format!("{command} --help")).stdout;
    let line = Regex::new(r"(?m)^ +(?:-\w, )?--([\w-]+)(?: (\w+))?").unwrap();
    let value = |name: &str, kind: Option<&str>| match (name, kind) {
        (_, None) => "=true",
        ("dry-run", _) => "=client",
        ("wait", _) => "=watcher",
        ("color" | "colour" | "server-side", _) => "=auto",
        (_, Some("format")) => "=json",
        (_, Some("duration")) => "=1.5m",
        (_, Some("int" | "float32")) => "=7",
        _ => "=a=b",
    };
    let flags = line.captures_iter(&help).filter(|it| &it[1] != "help");
    flags.map(|it| (it[1].into(), format!("--{}{}", &it[1], value(&it[1], it.get(2).map(|it| it.as_str()))))).collect()
}

#[test]
fn each_flag_in_the_help_of_both_helms_is_accounted_for() {
    let (site, manual) = (Site::new(), include_str!("../../../docs/helm.md"));
    for helm in Helm::BOTH {
        for (command, words, least) in [("upgrade", "rel chart", 55), ("rollback", "rel", 24)] {
            let mut flags = flags_of(&site, helm, command);
            assert!(flags.len() >= least, "{flags:?}");
            flags.keys().for_each(|name| assert!(manual.contains(&format!("`--{name}`")), "the manual lacks --{name}"));
            for flag in REFUSED.iter().filter_map(|name| flags.remove(*name)) {
                site.chartup(&format!("{command} {words} {flag}")).exits(2).says("hint: ");
                stand_in(&site, helm, &format!("{command} {words} {flag}")).exits(1).says("hint: ");
            }
            // The kubeconfig among them is absent, so a line that parses ends there.
            let all = format!("{command} {words} {}", Vec::from_iter(flags.into_values()).join(" "));
            site.chartup(&all).exits(1).says("a=b");
            stand_in(&site, helm, &all).exits(1).says("Error: ").says("a=b");
        }
    }
}

#[test]
fn only_helms_words_for_true_switch_verification_off() {
    let site = Site::new();
    for (word, flag, exit) in
        [("1", "", 0), ("F", "", 1), ("disabled", "", 1), ("true", "--kube-insecure-skip-tls-verify=0", 1)]
    {
        let mut list = site.command(&format!("list --kube-tls-server-name other.invalid {flag}"));
        list.env("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", word).env("HELM_MAX_HISTORY", "many");
        Ran::of(list).exits(exit);
    }
}

#[test]
fn an_output_folder_gets_the_files_that_helm_writes() {
    let site = Site::new();
    site.fixture("umbrella");
    site.fixture("hooks");
    site.write("umbrella/crds/two.yaml", "---\n# Source: other/a.yaml\nkind: A\n---\nkind: B\n");
    for (at, line) in ["umbrella --include-crds", "hooks --release-name --skip-tests"].iter().enumerate() {
        let theirs = site.helm(Helm::V4, &format!("template rel {line} --output-dir theirs{at}")).stdout;
        let ours = site.chartup(&format!("template rel {line} --output-dir ours{at}")).exits(0).stdout;
        assert_eq!(ours.replace("wrote ours", "wrote theirs").trim_end(), theirs.trim_end());
        for path in ours.lines().filter_map(|line| line.strip_prefix("wrote ours")) {
            let read = |side: &str| std::fs::read_to_string(site.dir.join(format!("{side}{path}"))).unwrap();
            assert_eq!(read("ours"), read("theirs"));
        }
    }
}
