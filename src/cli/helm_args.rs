//! Helm's flags that are refused, and those that say where its files are.

use std::path::PathBuf;

use crate::Error;

#[derive(clap::Args)]
pub struct RefusedArgs {
    #[arg(long, alias = "force-replace", hide = true)]
    force: bool,
    #[arg(long, hide = true)]
    recreate_pods: bool,
    #[arg(long, hide = true)]
    verify: bool,
    #[arg(long, hide = true)]
    enable_dns: bool,
}

impl RefusedArgs {
    pub fn refusal(&self) -> Option<Error> {
        let (message, hint) = match () {
            () if self.force => (
                "--force would replace every object, which can cost data",
                "--recreate KIND/NAME recreates one object; conflicts with other managers are always overruled",
            ),
            () if self.recreate_pods => (
                "--recreate-pods would delete all of the release's pods at once",
                "`kubectl rollout restart` replaces them in turn",
            ),
            () if self.verify => (
                "--verify needs the chart's signature to be checked, which chartup cannot do",
                "run `helm pull --verify`, and name the archive that it saves",
            ),
            () if self.enable_dns => (
                "--enable-dns would let the chart send data out through DNS, and render differently each time",
                "pass the address as a value",
            ),
            () => return None,
        };
        Some(Error::new(message).with_hint(hint))
    }
}

/// Helm takes these with every command.
#[derive(clap::Args, Clone, Default)]
pub struct FolderArgs {
    /// Helm's list of repositories [default: where Helm keeps it]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub repository_config: Option<PathBuf>,
    /// Helm's registry logins [default: where Helm keeps them]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub registry_config: Option<PathBuf>,
    /// Keep downloads in chartup/ below this folder
    #[arg(long, alias = "content-cache", value_name = "FOLDER", hide_short_help = true)]
    pub repository_cache: Option<PathBuf>,
}
