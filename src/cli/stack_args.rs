//! The flags by which a command takes a whole stack.

use std::path::PathBuf;

use super::session::Session;
use crate::Result;
use crate::cluster::Cluster;
use crate::helm::Driver;
use crate::report::Report;
use crate::runner::Event;
use crate::stack::Member;
use crate::stack::config::{Config, Files};

#[derive(clap::Args)]
pub struct ConfigArgs {
    /// A stack's file; a later one lies over the earlier ones
    #[arg(long, value_name = "FILE", help_heading = "Stacks")]
    pub config: Vec<PathBuf>,
    /// Only these releases of the stack
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Stacks")]
    pub only: Vec<String>,
}

/// A stack on its cluster.
pub struct Chosen {
    pub cluster: Cluster,
    pub config: Config,
    pub members: Vec<Member>,
}

pub fn for_every_release() -> Result<Report> {
    let message = "values, versions, logins and objects on the command line would apply to every release";
    super::usage(message, "put them into the file, or choose one release with --only NAME")
}

impl ConfigArgs {
    /// The files that are named.
    pub fn named(&self) -> Result<Option<Files>> {
        if self.config.is_empty() && !self.only.is_empty() { self.or_usual() } else { Files::read(&self.config) }
    }

    /// Those that are named, or else chartup.yaml if it is there.
    pub fn or_usual(&self) -> Result<Option<Files>> {
        match Files::paths(&self.config) {
            none if none.is_empty() && !self.only.is_empty() => Files::read(&[crate::stack::config::FILE.into()]),
            paths => Files::read(&paths),
        }
    }

    /// The entry of `release`, or else those of --only, or else all.
    pub async fn choose(&self, files: &Files, release: Option<&str>, session: &Session) -> Result<Chosen> {
        let (cluster, config) = session.stack(files).await?;
        let namespace = session.namespace(&cluster)?;
        let members = self.members(&config, release, &namespace, session)?;
        if session.names_namespace() && members.iter().any(|member| member.release().namespace != namespace) {
            let warning = "-n is only the default for entries without a namespace; --only chooses releases";
            session.progress.show(Event::Warning(warning.into()));
        }
        Ok(Chosen { cluster, config, members })
    }

    /// The same with no cluster.
    pub fn choose_offline(&self, files: &Files, release: Option<&str>, session: &Session) -> Result<Vec<Member>> {
        let namespace = session.offline_namespace();
        self.members(&Config::of(files, &namespace, Driver::default())?, release, &namespace, session)
    }

    fn members(
        &self,
        config: &Config,
        release: Option<&str>,
        namespace: &str,
        session: &Session,
    ) -> Result<Vec<Member>> {
        let words = match release {
            Some(name) if session.names_namespace() => vec![format!("{namespace}/{name}")],
            Some(name) => vec![name.into()],
            None => self.only.clone(),
        };
        config.choose(&words, namespace)
    }
}
