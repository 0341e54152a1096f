//! An S3 bucket on loopback, served by SeaweedFS.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;

use super::START_TIMEOUT;
use super::supervisor::Supervisor;
use crate::tools;

/// They are static, so that no client looks for a cloud's metadata service.
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "lab"), ("AWS_SECRET_ACCESS_KEY", "only-for-the-lab")];
const NAME: &str = "backups";

/// Its process and its files go when it is dropped, or when this process ends in any way.
pub struct Bucket {
    port: u16,
    filer: u16,
    client: Client,
    server: Child,
    _supervisor: Supervisor,
}

impl Bucket {
    pub fn start() -> Result<Self> {
        let (weed, dir): (_, PathBuf) = (
            tools::program("seaweedfs=4.18", "weed")?,
            tempfile::Builder::new().prefix("chartup-bucket-").tempdir()?.keep(),
        );
        let supervisor = Supervisor::start(&dir)?;
        let listeners = (0..8).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
        let ports = listeners.into_iter().map(|it| Ok(it.local_addr()?.port())).collect::<Result<Vec<_>>>()?;
        let mut command = Command::new(weed);
        command
            .env_clear()
            .envs(KEYS)
            .envs([("HOME", &dir), ("TMPDIR", &dir)])
            .current_dir(&dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // By default it listens on the machine's address, and reports to its makers.
        command.args([
            "server",
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
        ]);
        command.args([
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=100",
            "-volume.preStopSeconds=0",
            "-s3.port.iceberg=0",
        ]);
        command.args(["filer", "s3"].map(|part| format!("-{part}.localSocket={}/{part}.sock", dir.display())));
        for (part, ports) in ["s3", "filer", "master", "volume"].into_iter().zip(ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        let (server, client) = (supervisor.spawn(&mut command)?, Client::builder().no_proxy().build()?);
        let mut bucket = Self { port: ports[0], filer: ports[2], client, server, _supervisor: supervisor };
        let started = Instant::now();
        while bucket.put("ready", vec![0; 100_000]).is_err() || bucket.client.get(bucket.endpoint()).send().is_err() {
            ensure!(
                bucket.server.try_wait()?.is_none() && started.elapsed() < START_TIMEOUT,
                "SeaweedFS has not come up"
            );
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(bucket)
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Has chartup keep its runs under a prefix, by way of `endpoint`.
    pub fn serve(&self, command: &mut Command, prefix: &str, endpoint: &str) {
        command.envs(KEYS).envs([
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_REGION", "us-east-1"),
        ]);
        command.env("CHARTUP_BACKUP_DIR", format!("s3://{NAME}/{prefix}"));
    }

    fn url(&self, key: &str) -> String {
        format!("http://127.0.0.1:{}/buckets/{NAME}/{key}", self.filer)
    }

    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        Ok(self.client.get(self.url(key)).send()?.error_for_status()?.bytes()?.into())
    }

    pub fn put(&self, key: &str, content: Vec<u8>) -> Result<()> {
        self.client
            .put(self.url(key))
            .body(content)
            .send()?
            .error_for_status()
            .map(drop)
            .context("cannot write to the bucket")
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
