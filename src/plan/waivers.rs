//! What the user has allowed: a kind of blocker for every object, or for one.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Code, Finding, Severity};
use crate::Result;
use crate::base::text::nearest;
use crate::cluster::{Resource, Target};
use crate::object::{CRD_KIND, ObjectId, ObjectRef};

/// `CODE`, `CODE=KIND/NAME` or `CODE=KIND/NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Waiver {
    pub code: Code,
    /// `None` for every object.
    pub object: Option<ObjectRef>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Waivers(Vec<Waiver>);

impl Waivers {
    /// `object` is spelled as in a finding.
    pub fn permits(&self, code: Code, object: impl std::fmt::Display) -> bool {
        let mut relevant = self.0.iter().filter(|waiver| waiver.code == code);
        relevant.any(|waiver| waiver.object.as_ref().is_none_or(|meant| names(meant, &object.to_string())))
    }

    pub fn permits_all(&self, code: Code) -> bool {
        self.0.contains(&code.into())
    }

    /// Marks each blocker that is waived for all of its objects.
    pub fn mark(&self, findings: &mut [Finding]) {
        for finding in
            findings.iter_mut().filter(|it| it.severity == Severity::Blocker && it.code != Code::PlanOutdated)
        {
            let names_all = (1..Finding::MOST_NAMED).contains(&finding.objects.len());
            finding.allowed |= self.permits_all(finding.code)
                || (names_all && finding.objects.iter().all(|object| self.permits(finding.code, object)));
        }
    }

    /// With `namespace` for the objects that were named without one.
    pub fn within(&self, namespace: &str) -> Self {
        let mut all = self.clone();
        for object in all.0.iter_mut().filter_map(|waiver| waiver.object.as_mut()).filter(|_| !namespace.is_empty()) {
            object.namespace.get_or_insert_with(|| namespace.into());
        }
        all
    }

    /// The objects of one kind that are waived by name.
    pub fn named(&self, code: Code, resource: &Resource) -> Vec<Target> {
        let objects = self.0.iter().filter(|waiver| waiver.code == code).filter_map(|waiver| waiver.object.as_ref());
        let of_kind = objects.filter(|meant| means_kind(&meant.kind, &resource.kind));
        of_kind.map(|meant| resource.target(meant.namespace.as_deref().unwrap_or_default(), &meant.name)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiver> {
        self.0.iter()
    }
}

fn names(meant: &ObjectRef, object: &str) -> bool {
    let Ok(object) = object.parse::<ObjectRef>() else { return false };
    means_kind(&meant.kind, &object.kind)
        && meant.name == object.name
        && (object.namespace.is_none() || object.namespace == meant.namespace)
}

/// A saved plan is waived with no discovery at hand, so only the usual short names are known.
fn means_kind(word: &str, kind: &str) -> bool {
    let spelt_out = match &*word.to_lowercase() {
        "cm" => "ConfigMap",
        "crd" => CRD_KIND,
        "deploy" => "Deployment",
        "ns" => "Namespace",
        "pv" => "PersistentVolume",
        "pvc" => "PersistentVolumeClaim",
        "sts" => "StatefulSet",
        "svc" => "Service",
        _ => word,
    };
    spelt_out.eq_ignore_ascii_case(kind)
}

impl<T: Into<Waiver>> Extend<T> for Waivers {
    fn extend<I: IntoIterator<Item = T>>(&mut self, waivers: I) {
        for waiver in waivers.into_iter().map(Into::into) {
            if !self.0.contains(&waiver) {
                self.0.push(waiver);
            }
        }
    }
}

impl<T: Into<Waiver>> FromIterator<T> for Waivers {
    fn from_iter<I: IntoIterator<Item = T>>(waivers: I) -> Self {
        let mut all = Self::default();
        all.extend(waivers);
        all
    }
}

impl Waiver {
    pub fn of(code: Code, id: &ObjectId) -> Self {
        let namespace = Some(id.namespace.clone()).filter(|it| !it.is_empty());
        Self { code, object: Some(ObjectRef { kind: id.kind.clone(), namespace, name: id.name.clone() }) }
    }
}

impl From<Code> for Waiver {
    fn from(code: Code) -> Self {
        Self { code, object: None }
    }
}

impl std::str::FromStr for Waiver {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (word, object) = text.split_once('=').map_or((text, None), |(word, object)| (word, Some(object)));
        let code = <Code as ValueEnum>::from_str(word, false).map_err(|_| {
            let known: Vec<_> = Code::value_variants().iter().map(Code::to_string).collect();
            match nearest(word, known.iter().map(String::as_str)) {
                Some(meant) => format!("unknown finding code {word:?}; did you mean `{meant}`?"),
                None => format!("unknown finding code {word:?}; choose from: {}", known.join(", ")),
            }
        })?;
        Ok(Self { code, object: object.map(str::parse).transpose()? })
    }
}

impl TryFrom<String> for Waiver {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Waiver> for String {
    fn from(Waiver { code, object }: Waiver) -> Self {
        object.map_or_else(|| code.to_string(), |object| format!("{code}={object}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiver_covers_only_what_it_names() {
        let (scratch, database) = ("PersistentVolumeClaim/shop/scratch", "PersistentVolumeClaim/shop/db");
        for (given, objects, is_waived) in [
            ("data-deleted", &[scratch, database][..], true),
            ("data-deleted", &[], true),
            ("data-deleted=pvc/scratch", &[scratch], true),
            ("data-deleted=pvc/scratch", &[database], false),
            ("data-deleted=pvc/scratch", &[scratch, database], false),
            ("data-deleted=pvc/scratch,data-deleted=PersistentVolumeClaim/shop/db", &[scratch, database], true),
            ("data-deleted=pvc/scratch", &["PersistentVolumeClaim/other/scratch"], false),
            ("data-deleted=pv/scratch", &[scratch], false),
            ("data-deleted=Namespace/old", &["Namespace/old"], true),
            ("data-deleted=pvc/scratch", &[], false),
            ("rejected=pvc/scratch", &[scratch], false),
        ] {
            let waivers: Waivers = given.split(',').map(|text| text.parse::<Waiver>().unwrap()).collect();
            let mut findings = [Finding::new(Code::DataDeleted, "", "").about(objects)];
            waivers.within("shop").mark(&mut findings);
            assert_eq!(findings[0].allowed, is_waived, "{given} for {objects:?}");
        }
    }
}
