//! Holds a Lease for as long as a run lives.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;
use crate::cluster::{ApiResult, Cluster, Fence, Permit, Propagation, Target, Writer};
use crate::helm::lock::{Holder, LEASE_SECONDS};
use crate::object::Fields;
use crate::object::managed::CHARTUP;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// Writes stop this long after the last renewal, well before others may take the Lease.
const SAFE: Duration = Duration::from_secs(LEASE_SECONDS * 2 / 3);
/// How long renewals may fail before the run gives up.
const GIVE_UP: Duration = Duration::from_secs(75);

pub struct Lease {
    keeper: Keeper,
    uid: String,
    pub permit: watch::Receiver<Permit>,
    heartbeat: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Keeper {
    cluster: Cluster,
    writer: Writer,
    target: Target,
    run: String,
}

impl Lease {
    /// Takes the Lease, or gives its holder. `is_dead` may know better than a Lease that has not expired yet.
    pub async fn acquire(
        cluster: &Cluster,
        target: &Target,
        run: &str,
        is_dead: impl Fn(&str) -> bool,
    ) -> ApiResult<Result<Self, Holder>> {
        let writer = cluster.writer(Fence::default()).as_manager(CHARTUP);
        let keeper = Keeper { cluster: cluster.clone(), writer, target: target.clone(), run: run.into() };
        let mut wrote = false;
        for attempt in 0..10 {
            let started = Instant::now();
            // There is seldom one already, and then creating it fails.
            let live = if attempt == 0 { None } else { cluster.view().get(&keeper.target).await? };
            let holder = live.as_ref().and_then(Holder::of).filter(|holder| holder.expires > cluster.now());
            let is_free = |holder: &Holder| (wrote && holder.run == run) || is_dead(&holder.run);
            if let Some(holder) = holder.filter(|holder| !is_free(holder)) {
                return Ok(Err(holder));
            }
            match keeper.write(live.as_ref()).await {
                Ok(lease) => {
                    let (sender, permit) = watch::channel(Permit::Until(started + SAFE));
                    let uid = lease.uid().to_owned();
                    let heartbeat = AbortOnDropHandle::new(tokio::spawn(keeper.clone().renew(lease, sender)));
                    return Ok(Ok(Self { keeper, uid, permit, heartbeat }));
                }
                Err(error) if error.is_conflict() || error.already_exists() => wrote |= error.repeated,
                // A refusal comes before the server looks for the name, so somebody may hold it.
                Err(error) if attempt == 0 && !error.is_cut_off() => wrote |= error.repeated,
                Err(error) => return Err(error),
            }
        }
        Ok(Err(Holder { run: "(changing hands)".into(), expires: cluster.now() }))
    }

    /// If this fails, the Lease expires by itself.
    pub async fn release(self) {
        let held = matches!(*self.permit.borrow(), Permit::Until(end) if end > Instant::now());
        drop(self.heartbeat);
        if held {
            let _ =
                timeout(SAFE / 2, self.keeper.writer.delete(&self.keeper.target, &self.uid, Propagation::Background))
                    .await;
        }
    }
}

impl Keeper {
    async fn write(&self, live: Option<&Value>) -> ApiResult<Value> {
        let mut lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": self.target.name, "labels": {"app.kubernetes.io/managed-by": "chartup"}},
            "spec": {"holderIdentity": self.run, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": format!("{:.6}", self.cluster.now())},
        });
        let Some(live) = live else { return self.writer.create(&self.target, &lease).await };
        lease["metadata"]["resourceVersion"] = live.resource_version().into();
        // The server would recreate a deleted Lease on an update that names no uid.
        lease["metadata"]["uid"] = live.uid().into();
        self.writer.replace(&self.target, "", &lease).await
    }

    async fn renew(self, mut lease: Value, permit: watch::Sender<Permit>) {
        let (mut renewed, mut pause) = (Instant::now(), HEARTBEAT);
        let why = loop {
            sleep(std::mem::replace(&mut pause, HEARTBEAT / 10)).await;
            let started = Instant::now();
            match timeout(SAFE / 2, self.write(Some(&lease))).await {
                Ok(Ok(written)) => {
                    (lease, renewed, pause) = (written, started, HEARTBEAT);
                    permit.send_replace(Permit::Until(started + SAFE));
                }
                // Nobody else can take it past that webhook either, and the run may have to put the webhook back.
                Ok(Err(error)) if error.is_webhook_down() => {
                    renewed = started;
                    permit.send_replace(Permit::Until(started + SAFE));
                }
                Ok(Err(error)) if error.is_conflict() || error.is_not_found() => {
                    match self.cluster.view().get(&self.target).await {
                        Ok(Some(live)) if live["spec"]["holderIdentity"] == *self.run && live.uid() == lease.uid() => {
                            lease = live
                        }
                        Ok(Some(live)) => break format!("it went to {}", live["spec"]["holderIdentity"]),
                        Ok(None) => break "it was deleted".into(),
                        Err(_) => {}
                    }
                }
                _ => {}
            }
            if renewed.elapsed() > GIVE_UP {
                break format!("it could not be renewed for {} s", GIVE_UP.as_secs());
            }
        };
        permit.send_replace(Permit::Revoked(format!("the run has lost its Lease and stopped writing: {why}")));
    }
}
