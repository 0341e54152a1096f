//! Finds the cluster and the user, as kubectl and Helm would.

use std::net::IpAddr;
use std::path::PathBuf;

use kube::config::{Config, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use super::ConnectOptions;
use crate::{Error, Result};

/// Helm's flags that override the context's cluster and user.
#[derive(Clone, Default)]
pub struct Endpoint {
    pub server: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure: bool,
}

impl Endpoint {
    /// Tells whether the context's cluster names a proxy of its own.
    fn apply(&self, kubeconfig: &mut Kubeconfig) -> bool {
        const NAME: &str = "(the command line)";
        let current = kubeconfig.contexts.iter().find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
        let mut context = current.and_then(|it| it.context.clone()).unwrap_or_default();
        let cluster =
            kubeconfig.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.clone());
        if cluster.is_none() && self.server.is_none() {
            return false;
        }
        let mut cluster = cluster.unwrap_or_default();
        cluster.server = self.server.clone().or(cluster.server);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        if self.ca_file.is_some() || self.insecure {
            (cluster.certificate_authority, cluster.certificate_authority_data) = (self.ca_file.clone(), None);
            cluster.insecure_skip_tls_verify = Some(self.insecure);
        }
        if let Some(token) = &self.token {
            let user = kube::config::AuthInfo { token: Some(token.clone().into()), ..Default::default() };
            kubeconfig.auth_infos.push(NamedAuthInfo {
                name: NAME.into(),
                auth_info: Some(user),
                ..Default::default()
            });
            context.user = Some(NAME.into());
        }
        let has_own_proxy = cluster.proxy_url.is_some();
        context.cluster = NAME.into();
        kubeconfig.clusters.push(NamedCluster { name: NAME.into(), cluster: Some(cluster), ..Default::default() });
        kubeconfig.contexts.push(NamedContext { name: NAME.into(), context: Some(context), ..Default::default() });
        kubeconfig.current_context = Some(NAME.into());
        has_own_proxy
    }
}

/// With the name of the context, if the server is that context's.
pub(super) async fn load(options: &ConnectOptions) -> Result<(Config, Option<String>)> {
    let unusable = |cause: &dyn std::error::Error| {
        Error::new(format!(
            "cannot use the kubeconfig: {}",
            crate::base::text::shorten(cause.to_string().lines().next().unwrap_or(""), 300)
        ))
        .with_hint("name a kubeconfig with --kubeconfig or KUBECONFIG, and its context with --kube-context")
    };
    let read = |path: &PathBuf| {
        let mut kubeconfig = Kubeconfig::read_from(path).map_err(|cause| unusable(&cause).context(path.display()))?;
        // That is how `kubectl config unset` leaves it, and a later file may have one.
        kubeconfig.current_context.take_if(|name| name.is_empty());
        Result::<_>::Ok(kubeconfig)
    };
    let mut kubeconfig = match &options.kubeconfig {
        Some(path) => read(path)?,
        None => {
            let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
            let paths: Vec<PathBuf> = match &listed {
                Some(paths) => std::env::split_paths(paths).collect(),
                None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
            };
            // As for kubectl, a listed file that does not exist is no error.
            let present: Vec<_> = paths.iter().filter(|path| path.exists()).collect();
            if present.is_empty() && options.endpoint.server.is_none() {
                return Config::incluster().map(|config| (config, None)).map_err(|_| {
                    Error::new(format!(
                        "there is no kubeconfig at {}",
                        crate::base::text::some_of(paths.iter().map(|path| path.display()), 5)
                    ))
                    .with_hint("name one with --kubeconfig or KUBECONFIG")
                });
            }
            (present.into_iter()).try_fold(Kubeconfig::default(), |merged, path| {
                merged.merge(read(path)?).map_err(|cause| unusable(&cause))
            })?
        }
    };
    if let Some(context) =
        options.context.as_ref().filter(|name| !kubeconfig.contexts.iter().any(|known| known.name == **name))
    {
        let known = crate::base::text::some_of(kubeconfig.contexts.iter().map(|context| &context.name), 10);
        return Err(
            Error::new(format!("the kubeconfig has no context {context:?}")).with_hint(format!("it has: {known}"))
        );
    }
    kubeconfig.current_context = options.context.clone().or(kubeconfig.current_context);
    let context = kubeconfig.current_context.clone().filter(|_| options.endpoint.server.is_none());
    let has_own_proxy = options.endpoint.apply(&mut kubeconfig);
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
        .await
        .map_err(|cause| unusable(&cause))?;
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    if !has_own_proxy && (host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())) {
        // As for kubectl, HTTPS_PROXY is not meant for a cluster on this machine.
        config.proxy_url = None;
    }
    Ok((config, context))
}
