//! HTTP chart repositories, named by a URL or by an entry of Helm's repositories.yaml.

use std::path::PathBuf;

use reqwest::{StatusCode, Url, header};

use super::cache::Cache;
use super::http::{Http, Login, Request, parse_url, same_host, without_secrets};
use super::index::{self, Entry};
use super::oci::Registry;
use super::{ChartRef, Reporter, Tls, choose, helm_file, read_config};
use crate::error::Context;
use crate::fields::Fields;
use crate::yaml::{self, Numbers};
use crate::{Error, Result, limits};

pub(super) struct Repository<'a> {
    /// Ends in a slash, so that relative URLs stay below it.
    base: Url,
    login: Option<Login>,
    pass_credentials: bool,
    http: Http<'a>,
    cache: Cache,
}

/// What `helm repo add` saved.
#[derive(Default)]
struct Saved {
    name: String,
    url: String,
    login: Option<Login>,
    pass_credentials: bool,
    tls: Tls,
}

impl<'a> Repository<'a> {
    /// `url` is a repository's or a chart's. It gets the settings of the saved repository that it lies in, if any.
    pub fn at(url: &str, reference: &ChartRef, progress: Reporter<'a>) -> Result<Self> {
        Self::open(url, saved_around(url, reference), reference, progress)
    }

    pub fn saved_as(alias: &str, reference: &ChartRef, progress: Reporter<'a>) -> Result<Self> {
        let Some(saved) = saved_repositories(reference)?.into_iter().find(|saved| saved.name == alias) else {
            return Err(Error::new(format!(
                "there is no chart at \"{reference}\", and Helm has no repository called {alias:?}"
            ))
            .with_hint("check the path, run `helm repo add`, or give the chart's name with --repo URL"));
        };
        Self::open(&saved.url.clone(), saved, reference, progress)
    }

    fn open(url: &str, saved: Saved, reference: &ChartRef, progress: Reporter<'a>) -> Result<Self> {
        let (mut base, login_in_url) = parse_url(url)?;
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        Ok(Self {
            login: reference.login().or(login_in_url).or(saved.login),
            pass_credentials: reference.pass_credentials || saved.pass_credentials,
            http: Http::new(base.clone(), reference.tls.or(saved.tls), progress),
            cache: reference.cache(),
            base,
        })
    }

    /// The archive of the best version of a chart.
    pub fn pull(&self, name: &str, reference: &ChartRef, progress: Reporter<'_>) -> Result<Vec<u8>> {
        let entries = self.entries(name)?;
        let offered: Vec<_> = entries.iter().map(|entry| &entry.version).collect();
        let Entry { version, url, digest } =
            &entries[choose(&offered, reference.constraint()).context(self.describe(name))?];
        let archive = match url {
            Some(url) if url.starts_with("oci://") => {
                // The login was given for the repository, and the index may name any host.
                let is_home = Url::parse(url)
                    .is_ok_and(|it| it.host_str() == self.base.host_str() && it.port() == self.base.port());
                let username = reference.username.clone().filter(|_| is_home || self.pass_credentials);
                let mut tls = reference.tls.clone();
                if !is_home && !self.pass_credentials {
                    (tls.cert_file, tls.key_file) = (None, None);
                }
                let is_tagged = url.rsplit('/').next().is_some_and(|name| name.contains(':'));
                let version = (!is_tagged).then(|| version.original.clone());
                Registry::new(url, &ChartRef { username, version, tls, ..reference.clone() }, progress)
                    .and_then(|mut it| it.pull())
            }
            Some(url) => self.resolve(url).and_then(|url| self.download(url.as_str(), digest.as_deref())),
            None => Err(Error::new("the index gives no URL for it")),
        };
        archive.context(self.describe(&format!("{name} {}", version.original)))
    }

    pub fn entries(&self, name: &str) -> Result<Vec<Entry>> {
        index::entries(&self.index()?, name).flatten().context(self.describe(name))
    }

    pub fn download(&self, url: &str, digest: Option<&str>) -> Result<Vec<u8>> {
        let (url, login_in_url) = parse_url(url)?;
        let login = self.login.as_ref().filter(|_| self.pass_credentials || same_host(&self.base, &url));
        let mut request = Request { login: login.or(login_in_url.as_ref()), ..Request::get(url, limits::CHART_BYTES) };
        // GitHub describes a release's asset unless it is asked for the content.
        request.headers.push((header::ACCEPT, "application/gzip,application/octet-stream"));
        let download = || self.http.send(&request)?.body();
        digest.map_or_else(download, |digest| self.cache.verified(digest, download))
    }

    /// Always the server's current index: a cached one is used only if the server says that it is unchanged.
    pub fn index(&self) -> Result<Vec<u8>> {
        let url = self.resolve("index.yaml")?;
        let key = url.to_string();
        let cached = self.cache.read_tagged(&key);
        let mut request = Request { login: self.login.as_ref(), ..Request::get(url, limits::INDEX_BYTES) };
        request.headers.push((header::ACCEPT_ENCODING, "gzip"));
        request.headers.extend(cached.as_ref().map(|(tag, _)| (header::IF_NONE_MATCH, tag.as_str())));
        let reply = self.http.send(&request)?;
        if let Some((_, index)) = cached.filter(|_| reply.status == StatusCode::NOT_MODIFIED) {
            return Ok(index);
        }
        let tag = reply.header(header::ETAG).map(str::to_owned);
        let index = reply.body()?;
        if let Some(tag) = tag {
            self.cache.write_tagged(&key, &tag, &index);
        }
        Ok(index)
    }

    /// A relative URL keeps the repository's query, which may be its access token.
    fn resolve(&self, reference: &str) -> Result<Url> {
        let mut url = self.base.join(reference).context("the index has a malformed URL")?;
        if Url::parse(reference).is_err() && self.base.query().is_some() && same_host(&self.base, &url) {
            url.set_query(self.base.query());
        }
        Ok(url)
    }

    fn describe(&self, chart: &str) -> String {
        format!("cannot get {chart} from {}", without_secrets(self.base.as_str()).trim_end_matches('/'))
    }
}

/// The innermost saved repository that holds `url`. A user who gives a URL does not depend on Helm's file being sound.
fn saved_around(url: &str, reference: &ChartRef) -> Saved {
    let holds = |saved: &Saved| {
        let rest = url.strip_prefix(saved.url.trim_end_matches('/')).filter(|_| super::is_http(&saved.url));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let repositories = saved_repositories(reference).unwrap_or_default();
    repositories.into_iter().filter(holds).max_by_key(|saved| saved.url.len()).unwrap_or_default()
}

pub(super) fn aliases(reference: &ChartRef) -> Result<Vec<String>> {
    Ok(saved_repositories(reference)?.into_iter().map(|saved| saved.name).collect())
}

fn saved_repositories(reference: &ChartRef) -> Result<Vec<Saved>> {
    let Some(path) = helm_file(&reference.repository_config, "HELM_REPOSITORY_CONFIG", "repositories.yaml") else {
        return Ok(Vec::new());
    };
    let document = yaml::parse(&read_config(&path)?, Numbers::Exact).context(path.display())?;
    let saved = |entry| {
        let fields = Fields::of(entry, "a repository")?;
        let file = |key| Ok::<_, Error>(Some(fields.text(key)?).filter(|path| !path.is_empty()).map(PathBuf::from));
        let (username, password) = (fields.text("username")?, fields.text("password")?);
        Ok(Saved {
            name: fields.text("name")?,
            url: fields.text("url")?,
            login: (!username.is_empty()).then_some(Login::Basic { username, password }),
            pass_credentials: fields.flag("pass_credentials_all")?,
            tls: Tls {
                ca_file: file("caFile")?,
                cert_file: file("certFile")?,
                key_file: file("keyFile")?,
                insecure_skip_verify: fields.flag("insecure_skip_tls_verify")?,
            },
        })
    };
    let entries = Fields::of(&document, "the file").and_then(|fields| fields.list("repositories"));
    entries.and_then(|entries| entries.iter().map(saved).collect()).context(path.display())
}
