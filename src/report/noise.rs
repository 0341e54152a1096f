//! The changes that come with nearly every version of a chart, and that a reviewer only needs counted.

use crate::base::text::is_digest;
use crate::object::diff::FieldChange;
use crate::plan::{Action, Change};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Noise {
    VersionLabel,
    Checksum,
    Dashboard,
}

impl Noise {
    pub fn of(change: &Change, field: &FieldChange) -> Option<Self> {
        const LABELS: [&str; 3] = [
            "metadata.labels[\"helm.sh/chart\"]",
            "metadata.labels[\"app.kubernetes.io/version\"]",
            "metadata.labels.chart",
        ];
        let texts: Vec<_> =
            [&field.before, &field.after].into_iter().flatten().map(|it| it.as_str()).collect::<Option<_>>()?;
        let is_dashboard = |text: &&str| {
            text.trim_start().starts_with('{') && text.contains("\"schemaVersion\"") && text.contains("\"panels\"")
        };
        match () {
            // In a claim template or a selector, such a label is no noise: it cannot change.
            () if LABELS.iter().any(|it| field.path.ends_with(it)) && !field.path.contains("volumeClaimTemplates") => {
                Some(Self::VersionLabel)
            }
            () if field.path.contains("template.metadata.annotations") && texts.iter().all(|text| is_digest(text)) => {
                Some(Self::Checksum)
            }
            () if change.id.is("", "ConfigMap") && texts.iter().all(is_dashboard) => Some(Self::Dashboard),
            () => None,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::VersionLabel => "version label",
            Self::Checksum => "checksum",
            Self::Dashboard => "dashboard",
        }
    }
}

pub(super) fn is_only_noise(change: &Change) -> bool {
    let fields = &change.fields;
    change.action == Action::Change
        && !change.id.is_crd()
        && !fields.is_empty()
        && fields.iter().all(|it| Noise::of(change, it).is_some())
}
