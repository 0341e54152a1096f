//! Which folder of which claim a pod finds at each path, and what becomes of that under another template.

use serde_json::Value;

use super::data_paths::{data_paths, is_main_folder};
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
    /// A setting that leads to a folder below the mount comes or goes. The program's default may be the same.
    OtherSetting {
        setting: String,
        /// The path that it had, if it goes.
        was: Option<String>,
    },
    /// The server has the volume at this path instead, and no setting follows it there.
    Moved(String),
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

/// For a container that keeps the volume of `mount`: why its program may look for the data elsewhere.
fn misled(mount: &Mount, [(old_pod, had), (new_pod, has)]: [(&Value, &[&Mount]); 2]) -> Option<Instead> {
    let [old, new] = [old_pod, new_pod]
        .map(|pod| pod.items("/spec/containers").iter().find(|container| container["name"] == *mount.container));
    let (before, after) = (data_paths(old?), data_paths(new?));
    let folder = |mounts: &[&Mount], path: &str| {
        find(mounts, &clean(path)).filter(|(it, _)| it.claim == mount.claim).map(|(_, folder)| folder)
    };
    let leads_to = |mounts: &[&Mount], paths: &[String], wanted: &str| {
        paths.iter().any(|path| folder(mounts, path).as_deref() == Some(wanted))
    };
    let (mut is_followed, mut doubt) = (false, None);
    for (setting, path) in before.iter().flat_map(|(setting, paths)| paths.iter().map(move |path| (*setting, path))) {
        let Some((_, data)) = find(had, &clean(path)).filter(|(it, _)| *it == mount) else { continue };
        match after.get(setting).filter(|paths| !paths.is_empty()) {
            Some(paths) if leads_to(has, paths, &data) => is_followed = true,
            Some(paths) => {
                let other = find(has, &clean(&paths[0])).and_then(|(it, _)| it.claim.clone());
                return Some(match other.filter(|other| Some(other) != mount.claim.as_ref()) {
                    Some(other) => Instead::Claim(other),
                    None => Instead::OtherPath { setting: setting.into(), path: paths.join(",") },
                });
            }
            None if after.values().any(|paths| leads_to(has, paths, &data)) => is_followed = true,
            None if data == mount.folder => {}
            None => doubt = Some(Instead::OtherSetting { setting: setting.into(), was: Some(path.clone()) }),
        }
    }
    for (setting, paths) in
        after.iter().filter(|(setting, _)| is_main_folder(setting) && !before.contains_key(*setting))
    {
        let is_new = |data: String| data != mount.folder && !before.values().any(|paths| leads_to(had, paths, &data));
        if paths.iter().filter_map(|path| folder(has, path)).any(is_new) {
            doubt = Some(Instead::OtherSetting { setting: (*setting).into(), was: None });
        }
    }
    // A sidecar has no data of its own, and a template's claim that nothing mounts has no path.
    let is_servers = old_pod.text("/spec/containers/0/name") == mount.container
        && old?.items("/volumeMounts").iter().any(|it| clean(it.text("/mountPath")) == mount.path);
    let has_left = is_servers && !is_followed && folder(has, &mount.path).is_none();
    let moved = has.iter().find(|it| has_left && (&it.claim, &it.folder) == (&mount.claim, &mount.folder));
    moved.map(|it| Instead::Moved(it.path.clone())).or(doubt)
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
    use std::collections::BTreeMap;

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
            ("db:a:/data", "db:a:/var/lib/db", Some(Instead::Moved("/var/lib/db".into()))),
            ("db side:a:/data", "db side:a:/in", None),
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
        let told = |(mounts, settings): (&str, &str)| {
            let mut pod = pod(mounts);
            let container = pod["spec"]["containers"].as_array_mut().unwrap().last_mut().unwrap();
            if settings.contains("--") || settings.starts_with('-') {
                container["args"] = settings.split('|').collect();
            } else {
                let variables = settings.split(' ').filter_map(|it| it.split_once('='));
                container["env"] = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
            }
            pod
        };
        let data = "db:a:/data";
        for (before, after, expected) in [
            ((data, "PGDATA=/data/pg"), ("db:a:/new", "PGDATA=/data/pg"), "OtherPath"),
            (("db:a:/lib/db", "PGDATA=/lib/db/pg"), ("db:a:/lib", "PGDATA=/lib/db/pg"), "OtherPath"),
            (("db:a:/lib", "PGDATA=/lib/db/pg"), ("db:a:/lib/db", "PGDATA=/lib/db/pg"), "OtherPath"),
            ((data, "PGDATA=/data/15"), (data, "PGDATA=/data/16"), "OtherPath"),
            ((data, "--dir=/data"), ("db:a:/new", "--dir=/data"), "OtherPath"),
            ((data, "--storage.path|/data"), ("db:a:/new", "--storage.path|/data"), "OtherPath"),
            ((data, "exec db --data-dir='/data/a'"), (data, "exec db --data-dir='/data/b'"), "OtherPath"),
            (("a-reloader db:a:/data", "--dir=/data"), ("a-reloader db:a:/data", "--dir=/data/v3"), "OtherPath"),
            ((data, "V=15 PGDATA=/data/$(V)"), (data, "V=16 PGDATA=/data/$(V)"), "OtherPath"),
            ((data, "--data-dir=/data/db 1"), (data, "--data-dir=/data/db 2"), "OtherPath"),
            ((data, "--data-dir=/data/a"), (data, "exec db --data-dir=/data/a;"), "None"),
            ((data, "PGDATA=/data"), ("db:a:/data db:b:/new", "PGDATA=/new"), "Claim"),
            ((data, ""), (data, "PGDATA=/data/pg"), "OtherSetting"),
            ((data, "PGDATA=/data/pg"), (data, ""), "OtherSetting"),
            ((data, "DB_PATH=/data/db"), ("db:a:/new", "DB_PATH=/data/db"), "Moved"),
            ((data, "PGDATA=/data/pg"), ("db:a:/new", "PGDATA=/new/pg/"), "None"),
            ((data, "PGDATA=/data/pg"), (data, "PGDATA=/data/pg"), "None"),
            ((data, "DB_DATA=/data/pg"), (data, "PGDATA=/data/pg"), "None"),
            ((data, ""), (data, "PGDATA=/data PLUGIN_DATA=/data/plugins"), "None"),
            ((data, "A=x PGDATA=/data/$(A)"), (data, "B=x PGDATA=/data/$(B)"), "None"),
            ((data, "-dir=/data"), ("db:a:/data db:b:/more", "-dir=/more,/data"), "None"),
            (("db:a:/data/pg:pg", "PGDATA=/data/pg"), (data, "PGDATA=/data/pg"), "None"),
            ((data, "DATA_LOG_DIR=/data/log"), (data, "DATA_LOG_DIR=/log"), "None"),
            (("db:a:/data db:tmp:/data/run", "DATA=/data/run"), ("db:a:/data db:tmp:/run", "DATA=/run"), "None"),
        ] {
            let found = format!("{:?}", detached(&told(before), &told(after)).pop().map(|it| it.instead));
            assert!(found.trim_start_matches("Some(").starts_with(expected), "{before:?} to {after:?}: {found}");
        }
    }
}
