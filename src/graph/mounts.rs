//! Which folder of which claim a pod finds at each path, and what becomes of that under another template.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::workload::pod_template;
use crate::object::{Fields, pod};

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub container: String,
    /// Like `folder`, with a slash ahead of each part, and so empty for the root.
    pub path: String,
    /// For a StatefulSet's template, the claim of its first replica. `None` for any other kind of volume.
    pub claim: Option<String>,
    pub folder: String,
}

/// Data that a pod no longer finds.
#[derive(Debug, PartialEq)]
pub struct Detached {
    pub mount: Mount,
    pub instead: Instead,
}

#[derive(Debug, PartialEq)]
pub enum Instead {
    Claim(String),
    /// Of the same claim.
    Folder(String),
    /// An `emptyDir`, say.
    OtherVolume,
    NoVolume,
    /// The volume is still mounted, but this setting of the program leads to another place than before.
    OtherPath {
        setting: String,
        path: String,
    },
    /// The container that had it has gone, and the others stay.
    NoContainer,
}

fn clean(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).flat_map(|part| ["/", part]).collect()
}

fn containers(workload: &Value) -> impl Iterator<Item = &Value> {
    pod::containers(pod_template(workload).unwrap_or(&Value::Null))
}

pub fn mounts(workload: &Value) -> Vec<Mount> {
    let templates = workload.items("/spec/volumeClaimTemplates");
    let claim = |volume: &Value| match templates.iter().find(|template| template.name() == volume) {
        Some(template) => {
            Some(format!("{}-{}-{}", template.name(), workload.name(), workload.int("/spec/ordinals/start")))
        }
        None => {
            let volume = pod_template(workload)?.items("/spec/volumes").iter().find(|it| it["name"] == *volume)?;
            volume.at("/persistentVolumeClaim/claimName").as_str().map(Into::into)
        }
    };
    let mut all = Vec::new();
    for container in containers(workload) {
        all.extend(container.items("/volumeMounts").iter().chain(container.items("/volumeDevices")).map(|it| Mount {
            container: container.text("/name").into(),
            path: clean(it.text("/mountPath")) + &clean(it.text("/devicePath")),
            claim: claim(&it["name"]),
            folder: clean(it.text("/subPath")) + &clean(it.text("/subPathExpr")),
        }));
    }
    // An injected container may mount a template's claim, which is made in any case.
    for template in templates {
        let (claim, path) = (claim(&template.name().into()), clean(template.name()));
        if let Some(first) = containers(workload).next().filter(|_| all.iter().all(|mount| mount.claim != claim)) {
            all.push(Mount { container: first.text("/name").into(), path, claim, folder: String::new() });
        }
    }
    all
}

/// The mount that a path lies in, and the folder of its volume that is there.
fn find<'a>(mounts: &[&'a Mount], path: &str) -> Option<(&'a Mount, String)> {
    let rest = |mount: &Mount| path.strip_prefix(&mount.path).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let innermost = mounts.iter().filter_map(|mount| Some((*mount, rest(mount)?))).min_by_key(|(_, rest)| rest.len());
    innermost.map(|(mount, rest)| (mount, format!("{}{rest}", mount.folder)))
}

/// Whether a variable or a flag is named as those are that tell a program where its data is.
fn locates_data(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_data = |word: &&str| word.ends_with("data") || matches!(*word, "datadir" | "dbpath" | "storage");
    let is_dispensable = |word: &&str| matches!(*word, "log" | "logs" | "tmp" | "temp" | "cache" | "url" | "endpoint");
    (words.iter().any(is_data) || matches!(words[..], ["dir"] | [_, .., "home"])) && !words.iter().any(is_dispensable)
}

/// By the name of its variable or flag, each absolute path at which a container is told to keep data.
fn data_paths(container: &Value) -> BTreeMap<&str, &str> {
    let mut settings: BTreeMap<_, _> =
        container.items("/env").iter().map(|variable| (variable.text("/name"), variable.text("/value"))).collect();
    let words: Vec<_> =
        container.items("/command").iter().chain(container.items("/args")).map(|it| it.text("")).collect();
    for (at, flag) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        settings.extend(flag.split_once('=').or_else(|| Some((*flag, *words.get(at + 1)?))));
    }
    settings.retain(|name, path| path.starts_with('/') && locates_data(name));
    settings
}

/// A setting of the server, which is the first container, that led into `mount` and no longer leads to the same folder.
fn misled(mount: &Mount, [(old_pod, had), (new_pod, has)]: [(&Value, &[&Mount]); 2]) -> Option<Instead> {
    let [old, new] = [old_pod, new_pod].map(|pod| pod.at("/spec/containers/0"));
    if old["name"] != *mount.container || new["name"] != old["name"] {
        return None;
    }
    let before = data_paths(old);
    data_paths(new).into_iter().find_map(|(setting, path)| {
        let (_, folder) = find(had, &clean(before.get(setting)?)).filter(|(it, _)| *it == mount)?;
        let is_same = find(has, &clean(path)).is_some_and(|(it, now)| it.claim == mount.claim && now == folder);
        (!is_same).then(|| Instead::OtherPath { setting: setting.into(), path: path.into() })
    })
}

/// What the pods of `before` have on claims, and those of `after` do not find.
pub fn detached(before: &Value, after: &Value) -> Vec<Detached> {
    let (old, new) = (mounts(before), mounts(after));
    let [before_pod, after_pod] = [before, after].map(|workload| pod_template(workload).unwrap_or(workload));
    let stays = |name: &str| containers(after).any(|container| container["name"] == name);
    let has_new_container = containers(after).any(|new| containers(before).all(|old| old["name"] != new["name"]));
    let judge = |mount: &Mount| {
        // Any container may be the one that has been renamed.
        let is_its = |other: &&Mount| other.container == mount.container || !stays(&mount.container);
        let (had, has): (Vec<_>, Vec<_>) =
            (old.iter().filter(|it| it.container == mount.container).collect(), new.iter().filter(is_its).collect());
        let mut of_claim = has.iter().filter(|other| other.claim == mount.claim);
        let is_part_of_it = |other: &Mount| find(&had, &other.path) == Some((mount, other.folder.clone()));
        let is_displaced = has.iter().any(|other| other.path == mount.path && other.claim != mount.claim);
        if of_claim.clone().any(|other| (other.folder == mount.folder && !is_displaced) || is_part_of_it(other)) {
            return misled(mount, [(before_pod, &had), (after_pod, &has)]);
        }
        let is_new = |other: &Mount| old.iter().all(|it| (&it.claim, &it.folder) != (&other.claim, &other.folder));
        // The first container is the server. Another one may well do without, as long as some running container has the claim.
        let is_server = before_pod.text("/spec/containers/0/name") == mount.container && stays(&mount.container);
        let runs = |other: &Mount| after_pod.items("/spec/containers").iter().any(|it| it["name"] == *other.container);
        let takes_over = |other: &Mount| runs(other) && !(is_server && old.contains(other));
        let is_gone = !stays(&mount.container) && !has_new_container;
        match find(&has, &mount.path).filter(|_| !is_gone) {
            Some((other, folder)) if other.claim == mount.claim => {
                (folder != mount.folder).then_some(Instead::Folder(folder))
            }
            Some((other, _)) => Some(other.claim.clone().map_or(Instead::OtherVolume, Instead::Claim)),
            None => match of_claim.find(|other| is_new(other)) {
                Some(other) => Some(Instead::Folder(other.folder.clone())),
                None if new.iter().any(|other| other.claim == mount.claim && takes_over(other)) => None,
                None => Some(if is_gone { Instead::NoContainer } else { Instead::NoVolume }),
            },
        }
    };
    let on_claims = old.iter().filter(|mount| mount.claim.is_some());
    on_claims.filter_map(|mount| Some(Detached { instead: judge(mount)?, mount: mount.clone() })).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// From mounts as in `container:volume:path:subPath`. The volume `tmp` is no claim.
    fn pod(mounts: &str) -> Value {
        let mut containers = BTreeMap::<_, Vec<_>>::new();
        for parts in mounts.split(' ').map(|mount| mount.split(':').collect::<Vec<_>>()) {
            let mount =
                (parts.len() > 1).then(|| json!({"name": parts[1], "mountPath": parts[2], "subPath": parts.get(3)}));
            containers.entry(parts[0]).or_default().extend(mount);
        }
        let containers =
            Value::from_iter(containers.iter().map(|(name, mounts)| json!({"name": name, "volumeMounts": mounts})));
        let volumes = ["a", "b"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers, "volumes": volumes}})
    }

    #[test]
    fn data_is_detached_only_where_a_container_no_longer_finds_it() {
        let folder = |name: &str| Some(Instead::Folder(name.into()));
        for (before, after, expected) in [
            ("db:a:/data", "db:a:/data/", None),
            ("db:a:/data", "db:a:/var/lib/db", None),
            ("db:a:/data", "renamed:a:/data", None),
            ("db:a:/data", "db:a:/data db:b:/wal", None),
            ("db:a:/data/pg:pg", "db:a:/data", None),
            ("db:a:/data", "db:a:/data/pg:./pg", None),
            ("db:a:/data:pg chown:a:/all", "db:a:/data:pg", None),
            ("db:a:/data metrics:a:/data", "db:a:/data metrics", None),
            ("db:tmp:/data", "db:a:/data", None),
            ("db:a:/data", "db:a:/data:pg", folder("/pg")),
            ("db:a:/data:pg", "db:a:/data", folder("")),
            ("db:a:/data:pg", "db:a:/new:pg16", folder("/pg16")),
            ("db:a:/x:x db:a:/y:y", "db:a:/x:x db:a:/y:z", folder("/z")),
            ("db:a:/data", "db:b:/data", Some(Instead::Claim("b".into()))),
            ("db:a:/data", "renamed:tmp:/data", Some(Instead::OtherVolume)),
            ("db:a:/data backup:a:/in", "db:tmp:/data backup:a:/in", Some(Instead::OtherVolume)),
            ("db:a:/data", "db:a:/backup db:tmp:/data", Some(Instead::OtherVolume)),
            ("db:a:/data metrics:a:/data", "db metrics:a:/data", Some(Instead::NoVolume)),
            ("db:a:/data", "db", Some(Instead::NoVolume)),
            ("db logs:a:/logs", "db", Some(Instead::NoContainer)),
        ] {
            let found = detached(&pod(before), &pod(after)).pop().map(|it| it.instead);
            assert_eq!(found, expected, "{before} to {after}");
        }
    }

    #[test]
    fn a_setting_that_locates_the_data_must_lead_to_the_same_folder() {
        let told = |(mounts, setting): (&str, &str)| {
            let mut pod = pod(mounts);
            let container = &mut pod["spec"]["containers"][0];
            match setting.split_once('=').filter(|_| !setting.starts_with('-')) {
                Some((name, value)) => container["env"] = json!([{"name": name, "value": value}]),
                None => container["args"] = setting.split(' ').collect(),
            }
            pod
        };
        for (before, after, is_detached) in [
            (("db:a:/data", "PGDATA=/data/pg"), ("db:a:/new", "PGDATA=/data/pg"), true),
            (("db:a:/lib/db", "PGDATA=/lib/db/pg"), ("db:a:/lib", "PGDATA=/lib/db/pg"), true),
            (("db:a:/lib", "PGDATA=/lib/db/pg"), ("db:a:/lib/db", "PGDATA=/lib/db/pg"), true),
            (("db:a:/data", "PGDATA=/data/15"), ("db:a:/data", "PGDATA=/data/16"), true),
            (("db:a:/data", "--dir=/data"), ("db:a:/new", "--dir=/data"), true),
            (("db:a:/data", "--storage.path /data"), ("db:a:/new", "--storage.path /data"), true),
            (("db:a:/data", "PGDATA=/data/pg"), ("db:a:/new", "PGDATA=/new/pg/"), false),
            (("db:a:/data", "PGDATA=/data/pg"), ("db:a:/data", "PGDATA=/data/pg"), false),
            (("db:a:/data", "PGDATA=/database"), ("db:a:/new", "PGDATA=/database"), false),
            (("db:a:/data/pg:pg", "PGDATA=/data/pg"), ("db:a:/data", "PGDATA=/data/pg"), false),
            (("db:a:/web", "METRICS_PATH=/web/metrics"), ("db:a:/new", "METRICS_PATH=/web/metrics"), false),
            (("db:a:/data", "DATA_LOG_DIR=/data/log"), ("db:a:/data", "DATA_LOG_DIR=/log"), false),
            (
                ("db:a:/data db:tmp:/data/run", "DATA=/data/run"),
                ("db:a:/new db:tmp:/data/run", "DATA=/data/run"),
                false,
            ),
        ] {
            let found = detached(&told(before), &told(after)).pop().map(|it| it.instead);
            assert_eq!(found.is_some(), is_detached, "{before:?} to {after:?}: {found:?}");
        }
    }
}
