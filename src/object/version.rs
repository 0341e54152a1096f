//! Versions of Kubernetes, as users and providers spell them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fields;
use crate::Result;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KubeVersion {
    pub minor: u32,
    /// `None` stands for any.
    pub patch: Option<u32>,
    /// The provider's build, as in `-gke.100` or `+k3s1`.
    suffix: String,
    text: String,
}

impl KubeVersion {
    pub fn of_kubelet(node: &Value) -> Option<Self> {
        node.text("/status/nodeInfo/kubeletVersion").parse().ok()
    }

    /// Whether this version is behind a goal, at it, or past it. What the goal leaves out does not count.
    pub fn against(&self, goal: &Self) -> Ordering {
        let patches =
            goal.patch.map(|patch| self.patch.unwrap_or(0).cmp(&patch).then_with(|| self.build_against(goal)));
        self.minor.cmp(&goal.minor).then(patches.unwrap_or(Ordering::Equal))
    }

    fn build_against(&self, goal: &Self) -> Ordering {
        let is_early = |version: &Self| ["-alpha", "-beta", "-rc"].iter().any(|word| version.suffix.starts_with(word));
        if self.suffix.is_empty() || goal.suffix.is_empty() {
            return is_early(goal).cmp(&is_early(self));
        }
        let words = |suffix: &str| suffix.replace(|c: char| c.is_ascii_digit(), "");
        let numbers = |suffix: &str| -> Vec<u64> {
            suffix.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
        };
        // Builds that are named by a hash have no order, so any other is not the one that was asked for.
        match words(&self.suffix) == words(&goal.suffix) && !goal.suffix.starts_with("-eks-") {
            true => numbers(&self.suffix).cmp(&numbers(&goal.suffix)),
            false if self.suffix == goal.suffix => Ordering::Equal,
            false => Ordering::Less,
        }
    }

    /// Whether the node's kubelet is at this version, or past it.
    pub fn is_reached_by(&self, node: &Value) -> bool {
        Self::of_kubelet(node).is_some_and(|kubelet| kubelet.against(self).is_ge())
    }
}

impl std::str::FromStr for KubeVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = bare.split_at(bare.find(['-', '+']).unwrap_or(bare.len()));
        let numbers: Option<Vec<u32>> = numbers.split('.').map(|number| number.parse().ok()).collect();
        let is_plain = suffix.len() != 1 && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+._".contains(c));
        let (minor, patch) = match numbers.as_deref() {
            Some(&[1, minor @ 0..1000]) if suffix.is_empty() => (minor, None),
            Some(&[1, minor @ 0..1000, patch]) if is_plain => (minor, Some(patch)),
            _ => return Err("a Kubernetes version is written as 1.35, v1.35.2 or v1.35.2-gke.100".into()),
        };
        Ok(Self { minor, patch, suffix: suffix.into(), text: text.into() })
    }
}

impl TryFrom<String> for KubeVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<KubeVersion> for String {
    fn from(version: KubeVersion) -> Self {
        version.text
    }
}

impl std::fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::Ordering::*;
    use super::*;

    #[test]
    fn a_goal_asks_only_for_what_it_names() {
        for (kubelet, goal, expected) in [
            ("v1.30.2", "1.30", Equal),
            ("v1.9.9", "1.30", Less),
            ("v1.30.2", "1.30.10", Less),
            ("v1.30.3", "v1.30.2", Greater),
            ("v1.30.2-gke.100", "1.30.2", Equal),
            ("v1.30.2-eks-1552ad0", "1.30.2", Equal),
            ("v1.30.2+k3s1", "1.30.2", Equal),
            ("v1.30.2+k3s1", "v1.30.2+k3s2", Less),
            ("v1.30.2-gke.1000", "1.30.2-gke.900", Greater),
            ("v1.30.2-eks-9552ad0", "1.30.2-eks-1552ad0", Less),
            ("v1.30.2-eks-1552ad0", "1.30.2-eks-1552ad0", Equal),
            ("v1.30.2", "1.30.2-1.1", Equal),
            ("v1.30.0-rc.1", "1.30.0", Less),
        ] {
            let [kubelet, goal] = [kubelet, goal].map(|text| text.parse::<KubeVersion>().unwrap());
            assert_eq!(kubelet.against(&goal), expected, "{kubelet} against {goal}");
        }
    }

    #[test]
    fn other_text_is_no_version() {
        for text in ["", "1", "latest", "2.0", "1.x", "1.30.", "1.30.1.2", "1.30-gke", "1.30.1-a b", "1.4000000000"] {
            assert!(text.parse::<KubeVersion>().is_err(), "{text}");
        }
    }
}
