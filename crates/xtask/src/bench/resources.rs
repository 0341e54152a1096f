//! Work over many custom resources.

use std::ops::Range;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::lab::Bucket;
use xtask::tools;

use super::{Bench, Link, Meter, Tool};

const WRITERS: usize = 16;

fn definition(group: &str, longest: usize) -> Value {
    let item = json!({"type": "object", "properties": {"name": {"type": "string"}, "value": {"type": "string", "maxLength": longest}}});
    let spec = json!({"type": "object", "properties": {"items": {"type": "array", "items": item}}});
    let status = json!({"type": "object", "properties": {"phase": {"type": "string"}}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("things.{group}")}, "spec": {
        "group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}}],
    }})
}

fn post(bench: &Bench, path: &str, object: &Value) -> Result<Value> {
    let (status, reply) = bench.lab.api().request("POST", path, Some(object));
    ensure!(status == 201, "POST {path}: {status} {reply}");
    Ok(reply)
}

fn define(bench: &Bench, group: &str) -> Result<()> {
    post(bench, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition(group, 200))?;
    bench.prepare(Tool::Kubectl, &format!("wait --for condition=Established crd/things.{group}"))
}

/// Each is about 2 KB as the server lists it. `then` gets it once it is made.
fn fill(bench: &Bench, group: &str, numbers: Range<usize>, then: impl Fn(Value) -> Result<()> + Sync) -> Result<()> {
    let make = |number: usize| {
        let items: Vec<_> = (0..16)
            .map(|item| json!({"name": format!("item-{item}"), "value": format!("{number}-{item}-{:x<64}", "")}))
            .collect();
        let thing = json!({"apiVersion": format!("{group}/v1"), "kind": "Thing", "metadata": {"name": format!("t{number}")}, "spec": {"items": items}});
        then(post(bench, &format!("/apis/{group}/v1/namespaces/default/things"), &thing)?)
    };
    std::thread::scope(|scope| {
        let share = |writer| numbers.clone().skip(writer).step_by(WRITERS);
        let writers: Vec<_> =
            (0..WRITERS).map(share).map(|mut share| scope.spawn(move || share.try_for_each(make))).collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().unwrap_or_else(|_| anyhow::bail!("a writer has panicked")))
    })
}

/// The server gives the later pages of a list from its cache only if the kind has been written to since etcd was last
/// compacted, which it is every five minutes. Otherwise it decodes them from etcd.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Idle,
    JustWritten,
}

impl Kind {
    /// An idle kind stays so after [`Lab::compact`](xtask::lab::Lab::compact).
    fn prepare_run(self, bench: &Bench) -> Result<()> {
        if self == Self::Idle {
            return Ok(());
        }
        let mark = std::time::UNIX_EPOCH.elapsed()?.as_nanos();
        bench.prepare(Tool::Kubectl, &format!("annotate --overwrite things.bench.test t0 written={mark}"))
    }

    fn objects(self, count: usize) -> String {
        format!("{count} custom resources, {}", if self == Self::Idle { "idle" } else { "just written to" })
    }
}

fn back_up(bench: &Bench, count: usize, kind: Kind, peers: &[Tool]) -> Result<()> {
    bench.compare(&format!("Back up {}", kind.objects(count)), peers, |tool, meter| {
        let line = if tool == Tool::Chartup {
            "backup create --group bench.test --backup-dir once"
        } else {
            "get things -A -o yaml"
        };
        let _ = std::fs::remove_dir_all(bench.lab.dir().join("once"));
        kind.prepare_run(bench)?;
        meter.run(bench.command(tool, Link::Loopback, line)).map(drop)
    })
}

/// A bucket, and a key to encrypt to.
struct Vault {
    bucket: Bucket,
    recipient: String,
}

impl Vault {
    fn new(bench: &Bench) -> Result<Self> {
        let made = Command::new(tools::program("age=1.3.1", "age-keygen")?).output()?;
        let key = String::from_utf8(made.stdout)?;
        bench.write("key", &key)?;
        let recipient =
            key.split_whitespace().find(|word| word.starts_with("age1")).context("age-keygen has made no key")?;
        Ok(Self { bucket: Bucket::start()?, recipient: recipient.into() })
    }

    fn command(&self, bench: &Bench, tool: Tool, line: &str) -> Command {
        let mut command = bench.command(tool, Link::Loopback, line);
        self.bucket.serve(&mut command, "bench", &self.bucket.endpoint());
        command.env("CHARTUP_BACKUP_RECIPIENT", &self.recipient);
        command
    }

    fn back_up(&self, bench: &Bench, count: usize, kind: Kind) -> Result<()> {
        bench.compare(&format!("Back up {}, encrypted, into a bucket", kind.objects(count)), &[], |tool, meter| {
            kind.prepare_run(bench)?;
            meter.run(self.command(bench, tool, "backup create --group bench.test")).map(drop)
        })
    }
}

pub fn beside_kubectl(bench: &Bench) -> Result<()> {
    define(bench, "bench.test")?;
    fill(bench, "bench.test", 0..20_000, |_| Ok(()))?;
    bench.lab.compact()?;
    back_up(bench, 20_000, Kind::Idle, &[Tool::Kubectl])?;
    Vault::new(bench)?.back_up(bench, 20_000, Kind::Idle)?;
    back_up(bench, 20_000, Kind::JustWritten, &[Tool::Kubectl])
}

pub fn restore(bench: &Bench) -> Result<()> {
    define(bench, "bench.test")?;
    fill(bench, "bench.test", 0..20_000, |_| Ok(()))?;
    let vault = Vault::new(bench)?;
    Meter::new(&bench.lab).run(vault.command(bench, Tool::Chartup, "backup create --group bench.test"))?;
    // Once, and beside the originals: the server takes minutes to delete them.
    bench.prepare(Tool::Kubectl, "create namespace restored")?;
    bench.compare_often(1, "Restore 20000 custom resources from a bucket", &[], |tool, meter| {
        let line = "restore latest --backup-identity key --kind Thing --namespace-map default=restored";
        meter.run(vault.command(bench, tool, line)).map(drop)
    })
}

pub fn at_scale(bench: &Bench) -> Result<()> {
    define(bench, "bench.test")?;
    bench.write("stricter/Chart.yaml", "apiVersion: v2\nname: stricter\nversion: 1.0.0\n")?;
    bench.write("stricter/crds/things.json", &definition("bench.test", 100).to_string())?;
    let vault = Vault::new(bench)?;
    for numbers in [0..20_000, 20_000..200_000] {
        let count = numbers.end;
        fill(bench, "bench.test", numbers, |_| Ok(()))?;
        back_up(bench, count, Kind::JustWritten, &[])?;
        vault.back_up(bench, count, Kind::JustWritten)?;
        bench.compare(&format!("Plan a stricter schema over {count} custom resources"), &[], |tool, meter| {
            Kind::JustWritten.prepare_run(bench)?;
            meter.run(bench.command(tool, Link::Loopback, "plan stricter stricter --install")).map(drop)
        })?;
    }
    Ok(())
}

pub fn migrations(bench: &Bench, counts: &[usize], runs: usize) -> Result<()> {
    bench.write("rules.yaml", "{rules: [merge: {status: {phase: Ready}}], children: [{kind: ConfigMap, merge: {data: {owner: '{{ .owner.metadata.name }}'}}}]}")?;
    let mut round = 0;
    for &count in counts {
        bench.compare_often(
            runs,
            &format!("Migrate {count} custom resources, each with a child"),
            &[],
            |tool, meter| {
                round += 1;
                let [old, new] = ["old", "new"].map(|age| format!("{age}{round}.test"));
                define(bench, &old).and_then(|()| define(bench, &new))?;
                fill(bench, &old, 0..count, |thing| {
                    let (name, uid) = (&thing["metadata"]["name"], &thing["metadata"]["uid"]);
                    let owner = json!({"apiVersion": thing["apiVersion"], "kind": "Thing", "name": name, "uid": uid});
                    let child =
                        json!({"metadata": {"name": uid, "labels": {"child": "yes"}, "ownerReferences": [owner]}});
                    post(bench, "/api/v1/namespaces/default/configmaps", &child).map(drop)
                })?;
                meter.run(bench.command(
                    tool,
                    Link::Loopback,
                    &format!("migrate --from things.{old} --to things.{new} --rules rules.yaml"),
                ))?;
                // The lab goes with the last round, and deleting takes the server minutes.
                if round == counts.len() * runs {
                    return Ok(());
                }
                bench
                    .prepare(Tool::Kubectl, "delete --raw /api/v1/namespaces/default/configmaps?labelSelector=child")?;
                bench.prepare(Tool::Kubectl, "delete crd --all")
            },
        )?;
    }
    Ok(())
}
