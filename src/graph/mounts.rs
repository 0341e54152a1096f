//! Which folder of which claim a pod finds at each path, and what becomes of that under another template.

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
    /// The volume is mounted elsewhere, and a variable or an argument still names this path in the old mount.
    StalePath(String),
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

/// The absolute paths that a container is given as a variable's value, or as an argument.
fn paths_given<'a>(workload: &'a Value, container: &str) -> Vec<&'a str> {
    let Some(container) = containers(workload).find(|it| it["name"] == container) else { return Vec::new() };
    let variables = container.items("/env").iter().map(|variable| variable.text("/value"));
    let words = container.items("/command").iter().chain(container.items("/args")).map(|word| word.text(""));
    let arguments = words.map(|word| word.split_once('=').map_or(word, |(_, value)| value));
    variables.chain(arguments).filter(|text| text.starts_with('/') && !text.contains(char::is_whitespace)).collect()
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
            let has_moved = has.iter().all(|other| other.claim != mount.claim || find(&had, &other.path).is_none());
            let is_left_behind = |path: &&str| {
                has_moved
                    && find(&had, &clean(path)).is_some_and(|(it, _)| it == mount)
                    && find(&has, &clean(path)).is_none_or(|(it, _)| it.claim.is_none())
                    && paths_given(before, &mount.container).contains(path)
            };
            let stale = paths_given(after, &mount.container).into_iter().find(is_left_behind);
            return stale.map(|path| Instead::StalePath(path.into()));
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
        let mut containers = std::collections::BTreeMap::<_, Vec<_>>::new();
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
    fn a_mount_may_move_only_with_the_settings_that_name_it() {
        let told = |mounts: &str, setting: &str| {
            let mut pod = pod(mounts);
            pod["spec"]["containers"][0][if setting.starts_with('/') { "env" } else { "args" }] =
                if setting.starts_with('/') { json!([{"name": "DATA", "value": setting}]) } else { json!([setting]) };
            pod
        };
        for (before, after, stale) in [
            (("db:a:/data", "/data/pg"), ("db:a:/new", "/data/pg"), Some("/data/pg")),
            (("db:a:/data", "--dir=/data"), ("db:a:/new", "--dir=/data"), Some("/data")),
            (("db:a:/data", "/data/pg"), ("db:a:/new", "/new/pg"), None),
            (("db:a:/data", "/data/pg"), ("db:a:/data", "/data/pg"), None),
            (("db:a:/data", "/database"), ("db:a:/new", "/database"), None),
            (("db:a:/data/pg:pg", "/data/pg"), ("db:a:/data", "/data/pg"), None),
            (("db:a:/data", "/data/log"), ("db:a:/data/pg:pg", "/data/log"), None),
            (("db:a:/data db:tmp:/data/run", "/data/run"), ("db:a:/new db:tmp:/data/run", "/data/run"), None),
            (("db:a:/data", "ls /data"), ("db:a:/new", "ls /data"), None),
        ] {
            let found = detached(&told(before.0, before.1), &told(after.0, after.1)).pop().map(|it| it.instead);
            assert_eq!(found, stale.map(|path| Instead::StalePath(path.into())), "{before:?} to {after:?}");
        }
    }
}
