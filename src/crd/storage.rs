//! Rewriting a CRD's objects in another storage version: under which CRD, and whether the server would let it happen.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Crd;
use super::impact::Affected;
use super::validate::Validator;
use crate::cluster::{ApiError, CONCURRENCY, ErrorKind, Patch, Resource, Target, View};
use crate::object::{Fields, KubeVersion, ObjectId};
use crate::{Error, Result};

/// Turns a live CRD into the one under which its objects move: its versions, and the wanted one as storage.
pub fn make_interim(live: &mut Value, wanted: Crd) {
    let mut versions = live.items("/spec/versions").to_vec();
    if Crd(live).version(wanted.storage()).is_none() {
        versions.extend(wanted.version(wanted.storage()).cloned());
        if wanted.converts_by_webhook() && !Crd(live).converts_by_webhook() {
            live["spec"]["conversion"] = wanted.0["spec"]["conversion"].clone();
        }
    }
    for version in &mut versions {
        let is_wanted = version["name"] == wanted.storage();
        version["storage"] = is_wanted.into();
        version["served"] = (version.flag("/served") || (is_wanted && wanted.serves(wanted.storage()))).into();
    }
    live["spec"]["versions"] = versions.into();
}

/// `wanted`, with the versions of `live` that it lacks. It holds until the new webhook has converted the objects.
pub fn bridge(live: Crd, wanted: Crd) -> Value {
    let mut versions = wanted.0.items("/spec/versions").to_vec();
    for mut version in
        live.versions().filter(|it| wanted.version(it).is_none()).filter_map(|it| live.version(it).cloned())
    {
        version["storage"] = false.into();
        versions.push(version);
    }
    let mut both = wanted.0.clone();
    both["spec"]["versions"] = versions.into();
    both
}

impl<'a> Crd<'a> {
    /// The version through which objects are rewritten. The storage version need not be served.
    pub fn writable(self) -> Option<&'a str> {
        [self.storage()].into_iter().chain(self.stored()).chain(self.versions()).find(|version| self.serves(version))
    }

    /// Whether objects may be stored in another version than `wanted` stores them in.
    pub fn stores_other_versions(self, wanted: Crd) -> bool {
        self.stored().any(|version| version != wanted.storage())
    }
}

/// What would stop the rewriting of a CRD's objects.
#[derive(Debug, Default)]
pub struct RewriteCheck {
    /// By the schema, or by a webhook or a policy that answers.
    pub refused: Affected,
    /// A webhook does not answer, or the objects cannot be listed or written in any version.
    pub obstacle: Option<Error>,
}

impl RewriteCheck {
    /// `under` is the CRD that will be in force. `is_judged` leaves out the objects that the run replaces first, and `counts`
    /// the refusals that will not be repeated.
    pub async fn of(
        view: &View,
        (live, under): (Crd<'_>, Crd<'_>),
        server_version: &str,
        is_judged: impl Fn(&ObjectId) -> bool,
        counts: impl Fn(&ApiError) -> bool,
    ) -> Result<Self> {
        let Some(version) = under.writable() else {
            return Ok(Self { obstacle: Some(Error::new("it serves no version")), ..Self::default() });
        };
        let ratchets = server_version.parse::<KubeVersion>().is_ok_and(|server| server.minor >= 30);
        let validator = under.schema(version).map(Validator::new);
        let start = |resource: &Resource| Ok((resource.clone(), Self::default(), Vec::new()));
        let visit = |(listed, found, targets): &mut (Resource, Self, Vec<Target>), mut object: Value| {
            let id = ObjectId::of(&object);
            if !is_judged(&id) {
                return Ok(());
            }
            targets.push(listed.target_of(&object));
            // Only a webhook knows what it would make of the object.
            if let Some(validator) =
                validator.as_ref().filter(|_| listed.version == version || !under.converts_by_webhook())
            {
                object["apiVersion"] = under.resource(version).api_version().into();
                let violations = validator.check_unchanged(&under.rewritten(&object).0, ratchets).violations;
                found.refused.add(id, violations.into_iter().map(|it| (it.path, it.message)));
            }
            Ok(())
        };
        let (_, mut found, targets) = match live.try_fold(view, version, |listing| listing, start, visit).await? {
            Ok(listed) => listed,
            Err(why) => return Ok(Self { obstacle: Some(why), ..Self::default() }),
        };
        let through = live.resource(if live.serves(version) { version } else { live.writable().unwrap_or(version) });
        let tries = targets.into_iter().map(|target| try_write(view, Target { resource: through.clone(), ..target }));
        let mut tries = stream::iter(tries).buffer_unordered(CONCURRENCY);
        while let Some((target, error)) = tries.next().await {
            match error.filter(&counts) {
                Some(error) if error.is_cut_off() => return Err(error.into()),
                Some(error) if error.kind == ErrorKind::PolicyRefusal => {
                    found.refused.add(target.id(), [(String::new(), error.cause())])
                }
                Some(error) if error.is_webhook_down() => {
                    let error = if error.may_lack_conversion() { live.unconverted(error) } else { error.into() };
                    found.obstacle = Some(view.explain(error.context(target)).await);
                    break;
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

/// A webhook that was called for another version needs a conversion too, which says nothing about how the object is stored.
async fn try_write(view: &View, target: Target) -> (Target, Option<ApiError>) {
    let error = match view.dry_run().impatient().patch(&target, "", Patch::Merge(&json!({}))).await.err() {
        Some(error) if error.may_lack_conversion() && view.get(&target).await.is_ok() => {
            Some(ApiError { kind: ErrorKind::WebhookDown, ..error })
        }
        error => error,
    };
    (target, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each version as its name, with `+` if it is served and `*` if it is the storage version.
    fn crd(versions: &str) -> Value {
        let version = |it: &str| json!({"name": it[..2], "served": it.contains('+'), "storage": it.contains('*')});
        json!({"spec": {"versions": Value::from_iter(versions.split(' ').map(version))}})
    }

    #[test]
    fn the_interim_serves_nothing_that_neither_side_serves() {
        for (live, wanted, interim, writable) in [
            ("v1+*", "v2+*", "v1+ v2+*", Some("v2")),
            ("v1+*", "v1+ v2*", "v1+ v2*", Some("v1")),
            ("v1 v2+*", "v1+*", "v1+* v2+", Some("v1")),
            ("v1 v2*", "v1*", "v1* v2", None),
        ] {
            let mut made = crd(live);
            make_interim(&mut made, Crd(&crd(wanted)));
            assert_eq!((&made, Crd(&made).writable()), (&crd(interim), writable), "{live} to {wanted}");
        }
        assert_eq!(bridge(Crd(&crd("v1+*")), Crd(&crd("v2+*"))), crd("v2+* v1+"));
    }
}
