//! Pulls a chart from an OCI registry.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::{StatusCode, Url, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::cache::sha256;
use super::http::{Http, Login, Reply, Request, parse_url, same_host, without_secrets};
use super::logins::{self, Saved};
use super::{ChartRef, Reporter, choose};
use crate::error::Context;
use crate::semver::Version;
use crate::{Error, Result, limits};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json";
const CHART_LAYER_TYPES: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const DOCUMENT_BYTES: u64 = 16 << 20;
const MAX_INDEX_ENTRIES: usize = 64;
const MAX_TAG_PAGES: usize = 1000;

pub(super) struct Registry<'a> {
    reference: &'a ChartRef,
    host: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
    /// The repository's place in the registry's API.
    base: Url,
    http: Http<'a>,
    /// What the registry last asked for.
    login: Option<Login>,
}

impl<'a> Registry<'a> {
    pub fn new(address: &str, reference: &'a ChartRef, progress: Reporter<'a>) -> Result<Self> {
        let malformed = || {
            Error::new(format!("{:?} is not the address of a chart in a registry", without_secrets(address)))
                .with_hint("write oci://HOST/PATH in lower case, then :TAG or @sha256:DIGEST if needed")
        };
        let (host, path) = address.trim_start_matches("oci://").split_once('/').ok_or_else(malformed)?;
        let (path, digest) = path.split_once('@').map_or((path, None), |(path, digest)| (path, Some(digest)));
        let (repository, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        let is_name = |part: &str| is_tag(part) && part == part.to_lowercase();
        if host.contains(['@', '?', '#', '\\']) || !repository.split('/').all(is_name) || !digest.is_none_or(is_digest)
        {
            return Err(malformed());
        }
        let scheme = if reference.plain_http { "http" } else { "https" };
        let api_host = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let base = Url::parse(&format!("{scheme}://{api_host}/v2/{repository}/")).map_err(|_| malformed())?;
        Ok(Self {
            reference,
            host: host.to_owned(),
            repository: repository.to_owned(),
            tag: tag.map(|tag| tag.replace('_', "+")),
            digest: digest.map(str::to_owned),
            http: Http::new(base.clone(), reference.tls.clone(), progress),
            base,
            login: None,
        })
    }

    /// The chart's archive.
    pub fn pull(&mut self) -> Result<Vec<u8>> {
        let pull = |registry: &mut Self| {
            let manifest = registry.manifest()?;
            let Some(digest) = registry.chart_layer(&manifest, true)? else {
                return Err(
                    Error::new("it is not a Helm chart").with_hint("the address may be that of a container image")
                );
            };
            registry.verified("blobs", &digest, limits::CHART_BYTES)
        };
        pull(self).context(self.describe())
    }

    pub fn versions(&mut self) -> Result<Vec<Version>> {
        self.tags().context(self.describe())
    }

    fn describe(&self) -> String {
        format!("cannot get oci://{}/{}", self.host, self.repository)
    }

    fn manifest(&mut self) -> Result<Vec<u8>> {
        let version = match (self.tag.clone(), self.reference.given_version()) {
            (Some(tag), Some(version)) if tag != version => {
                return Err(Error::new(format!("the address has the tag {tag}, but --version is {version}")));
            }
            (tag, version) => tag.or(version.map(str::to_owned)),
        };
        let Some(digest) = self.digest.clone() else {
            let tag = self.choose_tag(version)?;
            let reply = self.get(&format!("manifests/{}", tag.replace('+', "_")), DOCUMENT_BYTES)?;
            if reply.status == StatusCode::NOT_FOUND {
                let error = Error::new(format!("the registry has no version {tag} there"));
                return Err(
                    error.with_hint("check the path, and give a version that exists or a constraint such as 1.x")
                );
            }
            return reply.body();
        };
        // The digest decides, but a tag beside it must not name something else.
        if let Some(tag) = version.map(|version| version.replace('+', "_")).filter(|tag| is_tag(tag))
            && let Ok(tagged) = self.get(&format!("manifests/{tag}"), DOCUMENT_BYTES)?.body()
            && format!("sha256:{}", sha256(&tagged)) != digest
        {
            return Err(Error::new(format!("the tag {tag} is now sha256:{}, not {digest}", sha256(&tagged))));
        }
        self.verified("manifests", &digest, DOCUMENT_BYTES)
    }

    fn verified(&mut self, kind: &str, digest: &str, limit: u64) -> Result<Vec<u8>> {
        self.reference.cache().verified(digest, || self.get(&format!("{kind}/{digest}"), limit)?.body())
    }

    /// What reads as one version is taken as a tag, so `1.2` does not mean `1.2.x` here.
    fn choose_tag(&mut self, version: Option<String>) -> Result<String> {
        let wanted = version.unwrap_or_else(|| self.reference.constraint().to_owned());
        if Version::parse(&wanted).is_ok() {
            return Ok(wanted);
        }
        let offered = self.tags()?;
        Ok(offered[choose(&offered.iter().collect::<Vec<_>>(), &wanted)?].original.clone())
    }

    /// Its digest. An index lists manifests, among which the chart's may stand beside images and signatures.
    fn chart_layer(&mut self, manifest: &[u8], may_be_index: bool) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Manifest {
            layers: Option<Vec<Part>>,
            manifests: Option<Vec<Part>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Part {
            media_type: String,
            digest: String,
        }
        let Manifest { layers, manifests } = json(manifest, "its manifest")?;
        let sound = |parts: Option<Vec<Part>>| parts.into_iter().flatten().filter(|part| is_digest(&part.digest));
        let mut found =
            Vec::from_iter(sound(layers).find(|it| CHART_LAYER_TYPES.contains(&&*it.media_type)).map(|it| it.digest));
        for part in sound(manifests.filter(|_| may_be_index)).take(MAX_INDEX_ENTRIES) {
            let manifest = self.verified("manifests", &part.digest, DOCUMENT_BYTES)?;
            found.extend(self.chart_layer(&manifest, false)?);
        }
        found.dedup();
        if found.len() > 1 {
            return Err(
                Error::new("its index lists several charts").with_hint("name one's manifest with @sha256:DIGEST")
            );
        }
        Ok(found.pop())
    }

    /// The tags that are versions. A tag cannot hold `+`, so Helm writes `_` for it.
    fn tags(&mut self) -> Result<Vec<Version>> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut versions, mut page) = (Vec::new(), "tags/list".to_owned());
        for _ in 0..MAX_TAG_PAGES {
            let reply = self.get(&page, DOCUMENT_BYTES)?;
            let link = reply.header(header::LINK).and_then(|link| link.split_once('<')?.1.split_once('>'));
            let next = link.and_then(|(next, _)| reply.url.join(next).ok());
            let tags = json::<Page>(&reply.body()?, "its list of tags")?.tags.unwrap_or_default();
            versions.extend(tags.iter().filter_map(|tag| Version::parse_strict(&tag.replace('_', "+")).ok()));
            match next {
                Some(next) => page = next.into(),
                None => return Ok(versions),
            }
        }
        Err(Error::new(format!("its list of tags has more than {MAX_TAG_PAGES} pages")))
    }

    /// Logs in only if the registry itself asks, so a public chart needs no credential helper.
    fn get(&mut self, path: &str, limit: u64) -> Result<Reply> {
        let url = self.base.join(path).map_err(Error::new)?;
        let send = |registry: &Self| {
            let login = registry.login.as_ref().filter(|_| same_host(&registry.base, &url));
            let accept = if path.starts_with("manifests/") { MANIFEST_TYPES } else { "*/*" };
            registry.http.send(&Request {
                login,
                headers: vec![(header::ACCEPT, accept)],
                ..Request::get(url.clone(), limit)
            })
        };
        let reply = send(self)?;
        if reply.status != StatusCode::UNAUTHORIZED || !same_host(&self.base, &reply.url) {
            return Ok(reply);
        }
        self.login = self.answer(reply.header(header::WWW_AUTHENTICATE).unwrap_or_default())?;
        if self.login.is_some() { send(self) } else { Ok(reply) }
    }

    fn answer(&self, challenge: &str) -> Result<Option<Login>> {
        let saved = match self.reference.login() {
            Some(login) => Some(Saved::Login(login)),
            None => logins::find(&self.host, self.reference)?,
        };
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        match saved {
            Some(Saved::Login(token @ Login::Bearer(_))) => Ok(Some(token)),
            saved if scheme.eq_ignore_ascii_case("bearer") => {
                self.token(&challenge_parameters(parameters), saved).map(Some)
            }
            Some(Saved::Login(login)) => Ok(Some(login)),
            _ => Ok(None),
        }
    }

    /// Trades the login for a token, at the service that the registry names.
    fn token(&self, challenge: &BTreeMap<String, &str>, saved: Option<Saved>) -> Result<Login> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let (realm, _) = parse_url(challenge.get("realm").unwrap_or(&"")).context("its token service")?;
        if saved.is_some() && realm.scheme() != "https" && !self.reference.plain_http {
            return Err(Error::new("the registry asks for the login to be sent without TLS"));
        }
        let mut query = realm.clone();
        // A registry may know the repository by another name than the address has.
        let own = format!("repository:{}:pull", self.repository);
        let asked = challenge.get("scope").into_iter().flat_map(|scopes| scopes.split_whitespace());
        let scopes = BTreeSet::from_iter(asked.chain([own.as_str()]));
        match saved {
            Some(Saved::IdentityToken(_)) => {
                _ = query.query_pairs_mut().append_pair("scope", &Vec::from_iter(scopes).join(" "))
            }
            _ => _ = query.query_pairs_mut().extend_pairs(scopes.iter().map(|scope| ("scope", scope))),
        }
        query.query_pairs_mut().extend_pairs(challenge.get("service").map(|service| ("service", service)));
        let request = match &saved {
            Some(Saved::IdentityToken(token)) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "chartup"), ("refresh_token", token)];
                query.query_pairs_mut().extend_pairs(grant);
                Request { form: query.query().map(str::to_owned), ..Request::get(realm, DOCUMENT_BYTES) }
            }
            Some(Saved::Login(login)) => Request { login: Some(login), ..Request::get(query, DOCUMENT_BYTES) },
            None => Request::get(query, DOCUMENT_BYTES),
        };
        let grant: Grant = json(&self.http.send(&request)?.body()?, "the answer of its token service")?;
        let token = grant.access_token.into_iter().chain(grant.token).find(|token| !token.is_empty());
        token.map(Login::Bearer).ok_or_else(|| Error::new("its token service gave no token"))
    }
}

fn json<T: DeserializeOwned>(text: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(text).map_err(|_| Error::new(format!("{what} is malformed")))
}

fn is_tag(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('.') && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Reads `realm="https://…",service=name`, where a quoted value may hold commas.
pub(super) fn challenge_parameters(mut rest: &str) -> BTreeMap<String, &str> {
    let mut parameters = BTreeMap::new();
    while let Some((name, after)) = rest.split_once('=') {
        let (after, end) = after.strip_prefix('"').map_or((after, ','), |quoted| (quoted, '"'));
        let (value, next) = after.split_once(end).unwrap_or((after, ""));
        parameters.insert(name.trim_matches([' ', ',']).to_lowercase(), value);
        rest = next;
    }
    parameters
}
