//! A TCP relay on loopback that makes the API server seem far away. TLS passes through it untouched.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::Result;
use xtask::lab::Lab;

pub struct Relay {
    kubeconfig: PathBuf,
}

impl Relay {
    pub fn start(lab: &Lab, round_trip: Duration) -> Result<Self> {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0")?, lab.port());
        let config = std::fs::read_to_string(lab.kubeconfig())?;
        let kubeconfig = lab.dir().join("relay.kubeconfig");
        std::fs::copy(lab.kubeconfig(), &kubeconfig)?;
        std::fs::write(&kubeconfig, config.replace(&lab.url(), &format!("https://{}", listener.local_addr()?)))?;
        spawn(move || {
            for client in listener.incoming().flatten() {
                spawn(move || {
                    // TCP's own handshake.
                    sleep(round_trip);
                    let server = TcpStream::connect(("127.0.0.1", port))?;
                    pump(client.try_clone()?, server.try_clone()?, round_trip / 2)?;
                    pump(server, client, round_trip / 2)
                });
            }
        });
        Ok(Self { kubeconfig })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

/// Delays the bytes without limiting their rate.
fn pump(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, queue) = mpsc::channel();
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in queue {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
    Ok(())
}
