//! The parts of Kubernetes that run as pods, with the versions that their images tell.

use serde_json::Value;

use super::{Fleet, pod};
use crate::object::workload::split_image;
use crate::object::{Fields, ObjectId};

pub const API_SERVER: &str = "kube-apiserver";
pub const PROXY: &str = "kube-proxy";
pub const CLOUD_CONTROLLER: &str = "cloud-controller-manager";

/// Other providers number their releases apart from Kubernetes'.
const CLOUD_IMAGES: [&str; 3] =
    [CLOUD_CONTROLLER, "azure-cloud-controller-manager", "openstack-cloud-controller-manager"];

pub struct Component {
    pub name: &'static str,
    pub owner: ObjectId,
    pub node: String,
    /// The one that it emulates, if it does.
    pub minor: Option<u32>,
    /// It is upgraded with its node.
    pub is_static: bool,
}

impl Fleet {
    pub fn components(&self) -> Vec<Component> {
        let mut found = Vec::new();
        for pod in self.pods.iter().filter(|pod| pod::is_alive(pod) && !pod::node(pod).is_empty()) {
            let is_of_node = !pod::leaves(pod);
            for container in pod.items("/spec/containers") {
                let Some(name) = component_name(container) else { continue };
                let minor = emulated(container).or_else(|| minor_of(split_image(container.text("/image")).1));
                // Elsewhere it may be another cluster's hosted control plane, and with no version a scheduler's fork.
                let is_ours = match name {
                    PROXY => is_of_node || pod.namespace() == "kube-system",
                    API_SERVER => is_of_node && pod.namespace() == "kube-system",
                    _ => pod.namespace() == "kube-system" && (minor.is_some() || pod::is_mirror(pod)),
                };
                if is_ours {
                    let (owner, node) = (self.owner(pod), pod::node(pod).into());
                    found.push(Component { name, owner, node, minor, is_static: pod::is_mirror(pod) });
                }
            }
        }
        found
    }
}

fn component_name(container: &Value) -> Option<&'static str> {
    let image = split_image(container.text("/image")).0;
    let image = ["-amd64", "-arm64", "-fips"].iter().find_map(|build| image.strip_suffix(build)).unwrap_or(image);
    // Some distributions have one image for them all.
    let mut names = [API_SERVER, "kube-controller-manager", "kube-scheduler", PROXY].into_iter();
    names
        .find(|name| image == *name || container["name"] == *name)
        .or(CLOUD_IMAGES.contains(&image).then_some(CLOUD_CONTROLLER))
}

fn emulated(container: &Value) -> Option<u32> {
    let words = container.items("/command").iter().chain(container.items("/args"));
    let mut words = words.flat_map(|word| word.text("").split(['=', ' ', ',']));
    words.find(|word| *word == "--emulated-version")?;
    minor_of(words.find(|word| *word != "kube")?)
}

/// Of a tag such as `v1.34.1_vmware.1`.
fn minor_of(tag: &str) -> Option<u32> {
    tag.trim_start_matches('v').strip_prefix("1.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
