//! Turns rendered files into a manifest and hooks.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::mpsc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::error::Context;
use crate::fields::Fields;
use crate::yaml::{self, Numbers};
use crate::{Dialect, Error, Result, threads};

/// Rendered text by the template's path.
pub(crate) type Files = BTreeMap<String, String>;

/// A document that runs at a point in a release's life, and is not part of its manifest.
///
/// It serializes as in Helm's record, less `last_run`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// The object's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The object's kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The template that it came from.
    pub path: String,
    /// The document.
    pub manifest: String,
    /// When it runs, such as `pre-upgrade`.
    pub events: Vec<String>,
    /// Lighter hooks run first.
    #[serde(skip_serializing_if = "is_zero")]
    pub weight: i64,
    /// From `helm.sh/hook-delete-policy`. None means `before-hook-creation`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    /// From `helm.sh/hook-output-log-policy`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<String>,
}

fn is_zero(weight: &i64) -> bool {
    *weight == 0
}

/// What sorting needs to know of one document.
struct Head {
    kind: String,
    name: String,
    annotations: BTreeMap<String, String>,
}

struct Entry<'a> {
    path: &'a str,
    text: &'a str,
    head: Head,
}

/// The heads of each file's documents, for the files that have been read ahead.
#[derive(Default)]
pub(crate) struct Heads(BTreeMap<String, Result<Vec<Head>>>);

impl Heads {
    /// Reads files on a thread of its own, as `produce` hands them over: that takes as long as rendering them.
    pub fn beside<T>(dialect: Dialect, produce: impl FnOnce(&dyn Fn(&str, &str)) -> Result<T>) -> Result<(T, Self)> {
        let (sender, files) = mpsc::channel::<(String, String)>();
        let read_all =
            move || Ok(files.into_iter().map(|(path, text)| (path.clone(), read(&path, &text, dialect))).collect());
        let (heads, produced) =
            threads::join(read_all, move || produce(&|path, text| drop(sender.send((path.into(), text.into())))))?;
        Ok((produced?, Self(heads)))
    }
}

fn read(path: &str, content: &str, dialect: Dialect) -> Result<Vec<Head>> {
    cut(content, dialect).into_iter().map(|text| Head::read(&parse(path, text)?).context(path)).collect()
}

/// The manifest and the hooks, each in install order.
pub(crate) fn sort(files: &Files, mut ahead: Heads, dialect: Dialect) -> Result<(String, Vec<Hook>)> {
    let mut entries = Vec::new();
    for (path, content) in files {
        let heads = ahead.0.remove(path).unwrap_or_else(|| read(path, content, dialect))?;
        entries.extend(cut(content, dialect).into_iter().zip(heads).map(|(text, head)| Entry { path, text, head }));
    }
    entries.sort_by_cached_key(|entry| {
        let rank = kind_rank(&entry.head.kind).filter(|_| dialect.orders_kind(&entry.head.kind));
        (rank.unwrap_or(usize::MAX), entry.head.kind.clone())
    });
    let (hooks, objects): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.head.annotations.contains_key(HOOK));
    let mut manifest = String::with_capacity(objects.iter().map(|it| it.path.len() + it.text.len() + 16).sum());
    objects.iter().for_each(|entry| append(&mut manifest, entry.path, entry.text));
    Ok((manifest, hooks.into_iter().filter_map(Entry::hook).collect()))
}

pub(crate) fn append(manifest: &mut String, path: &str, text: &str) {
    let _ = writeln!(manifest, "---\n# Source: {path}\n{text}");
}

/// Cuts wherever `---` starts a line, whatever follows it. Whitespace on both sides goes with the separator, so a
/// second `---` right after one is left in the next document.
pub(crate) fn cut(content: &str, dialect: Dialect) -> Vec<&str> {
    let is_blank = |character| matches!(character, ' ' | '\t' | '\n' | '\r' | '\x0C');
    let content = if dialect.trims_last_document() { content.trim() } else { content.trim_start() };
    let mut rest = content.strip_prefix("---").map_or(content, |rest| rest.trim_start_matches(is_blank));
    let mut documents = Vec::new();
    let separator = memchr::memmem::Finder::new("\n---");
    while let Some(at) = separator.find(rest.as_bytes()) {
        let (document, after) = (&rest[..at], &rest[at + separator.needle().len()..]);
        documents.push(document.trim_end_matches(is_blank));
        rest = after.trim_start_matches(is_blank);
    }
    documents.push(rest);
    let trimmed = documents.into_iter().map(if dialect.trims_last_document() { str::trim } else { str::trim_start });
    trimmed.filter(|document| !document.is_empty()).collect()
}

/// Parses one rendered document.
pub(crate) fn parse(path: &str, text: &str) -> Result<Json> {
    yaml::parse(text.as_bytes(), Numbers::Exact).map_err(|error| {
        Error::new(format!("{path} does not render as valid YAML: {error}\n{}", outline(text, error.line)))
            .with_hint("check the template's indentation and quoting there; values are left out above")
    })
}

/// The lines around a fault with their indentation and keys only, because the rest may be secret.
fn outline(text: &str, fault: usize) -> String {
    let nearby =
        text.lines().zip(1usize..).filter(|(_, number)| (fault.saturating_sub(3)..=fault + 1).contains(number));
    let lines = nearby.map(|(line, number)| {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let is_key = |key: &str| key.len() < 80 && key.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        let shown = match content.split_once(':') {
            Some((key, "")) if is_key(key) => format!("{key}:"),
            Some((key, rest)) if is_key(key) && rest.starts_with(' ') => format!("{key}: …"),
            _ if content.is_empty() => String::new(),
            _ => "…".to_owned(),
        };
        let marker = if number == fault { '>' } else { ' ' };
        format!("{marker} {number:4} | {}{shown}", &line[..line.len() - content.len()])
    });
    lines.collect::<Vec<_>>().join("\n")
}

const HOOK: &str = "helm.sh/hook";

impl Head {
    fn read(document: &Json) -> Result<Self> {
        let fields = Fields::of(document, "a rendered document")?;
        fields.text("apiVersion")?;
        let metadata = fields.fields("metadata")?;
        let (name, annotations) = (metadata.text("name")?, metadata.text_map("annotations")?);
        Ok(Self { kind: fields.text("kind")?, name, annotations })
    }
}

impl Entry<'_> {
    /// A hook for an event that Helm does not know, such as `crd-install`, is dropped.
    fn hook(&self) -> Option<Hook> {
        let words = |annotation: &str| -> Vec<String> {
            let list = self.head.annotations.get(annotation).into_iter().flat_map(|list| list.split(','));
            list.map(|word| word.trim().to_lowercase()).collect()
        };
        let event = |word: String| match word.split_once('-') {
            Some(("pre" | "post", "install" | "upgrade" | "rollback" | "delete")) => Some(word),
            _ => matches!(word.as_str(), "test" | "test-success").then(|| "test".to_owned()),
        };
        Some(Hook {
            name: self.head.name.clone(),
            kind: self.head.kind.clone(),
            path: self.path.to_owned(),
            manifest: self.text.to_owned(),
            events: words(HOOK).into_iter().map(event).collect::<Option<_>>()?,
            weight: self
                .head
                .annotations
                .get("helm.sh/hook-weight")
                .and_then(|weight| weight.parse().ok())
                .unwrap_or(0),
            delete_policies: words("helm.sh/hook-delete-policy"),
            output_log_policies: words("helm.sh/hook-output-log-policy"),
        })
    }
}

/// A kind's place in Helm's install order. Kinds without one come last, by name.
fn kind_rank(kind: &str) -> Option<usize> {
    const ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
        PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume \
        PersistentVolumeClaim CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding \
        ClusterRoleBindingList Role RoleList RoleBinding RoleBindingList Service DaemonSet Pod ReplicationController \
        ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService \
        MutatingWebhookConfiguration ValidatingWebhookConfiguration";
    ORDER.split(' ').position(|known| known == kind)
}
