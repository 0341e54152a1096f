//! `chartup init`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::session::Session;
use crate::base::files::{create_folder, relative, write_whole};
use crate::base::text::{count, some_of};
use crate::report::{Report, Text};
use crate::stack::config;
use crate::stack::inventory::{self, Installed};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chartup init --values values\n  chartup init -n kube-system --config system.yaml")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(long, value_name = "FILE", default_value = config::FILE)]
    config: PathBuf,
    /// Take the releases of every namespace; this is the default without -n, except as a Helm plugin
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Write each release's values into this folder too, and make them the whole truth
    #[arg(long, value_name = "FOLDER")]
    values: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// Print the file, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the file's JSON Schema, for editors, and do nothing else
    #[arg(long)]
    schema: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    if args.schema {
        return Ok(Report::verbatim("schema", config::SCHEMA.into()));
    }
    let (path, is_printed) = (&args.config, args.dry_run || args.config.as_os_str() == "-");
    if !is_printed {
        args.may_write(path, "--config")?;
    }
    let cluster = session.cluster().await?;
    let (view, namespace) = (cluster.view(), session.namespace_filter(&cluster, args.all_namespaces)?);
    let (identity, (all, findings)) =
        futures::try_join!(view.identity(), inventory::installed(&view, session.driver()?, &namespace))?;
    args.check_values_stay(&all)?;
    let home = path.parent().unwrap_or(path);
    let values = args.values.as_ref().map(|folder| relative(home, folder).unwrap_or_else(|| folder.clone()));
    let content = inventory::as_config(&all, identity.context.as_deref(), values.as_deref());
    let (mut text, secret) = args.write_values(&all)?;
    if is_printed {
        return Ok(Report { complaint: text, ..Report::verbatim("config", content) }.with_findings(&findings));
    }
    write_whole(path, content.as_bytes())?;
    text.line(format!("Wrote {} with {}.", path.display(), count(all.len(), "release")));
    let guessed: Vec<_> = all.iter().filter(|one| one.source.is_none()).map(|one| one.release.to_string()).collect();
    if !guessed.is_empty() {
        text.line(format!("No repository of Helm's has the chart of {}: set `chart` there.", some_of(&guessed, 5)));
    }
    text.line("Add `needs`, raise the versions, and run `chartup plan`.");
    let releases: Vec<_> = all.iter().map(|one| one.release.to_string()).collect();
    let json =
        json!({"file": path.to_string_lossy(), "releases": releases, "guessed": guessed, "secret_files": secret});
    Ok(Report::new(text, json).with_findings(&findings))
}

impl Args {
    fn may_write(&self, path: &Path, flag: &str) -> Result<()> {
        if !self.force && path.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{} exists", path.display()))
                .with_hint(format!("name another with {flag}, or replace it with --force")));
        }
        Ok(())
    }

    /// A key that an entry has given leaves the release once a file of that name lacks it.
    fn check_values_stay(&self, all: &[Installed]) -> Result<()> {
        let name = if self.config.as_os_str() == "-" { config::FILE.as_ref() } else { self.config.as_path() };
        let is_namesake = |file: &String| Path::new(file).file_name() == name.file_name();
        let losing: Vec<_> = all.iter().filter(|one| one.configured_by.iter().any(is_namesake)).collect();
        if self.values.is_some() || losing.is_empty() {
            return Ok(());
        }
        let releases = some_of(losing.iter().map(|one| &one.release), 3);
        Err(Error::new(format!(
            "a new {} would drop the values that an earlier one gave to {releases}",
            name.display()
        ))
        .with_hint("pass --values FOLDER, which writes them down"))
    }

    /// Gives what there is to say, and the files that hold secrets.
    fn write_values(&self, all: &[Installed]) -> Result<(Text, Vec<String>)> {
        let Some(folder) = self.values.as_ref().filter(|_| !self.dry_run) else { return Ok(Default::default()) };
        all.iter().try_for_each(|one| self.may_write(&one.values_file(folder), "--values"))?;
        for one in all {
            create_folder(&folder.join(&one.release.namespace))?;
            write_whole(&one.values_file(folder), helmchart::yaml::to_string(&one.values).as_bytes())?;
        }
        let files = count(all.len(), "values file");
        let mut text = Text::of(format!("Wrote {files} into {}, which only you can read.", folder.display()));
        let secret = all.iter().filter(|one| one.has_secret_values);
        let secret: Vec<_> = secret.map(|one| one.values_file(folder).to_string_lossy().into_owned()).collect();
        if !secret.is_empty() {
            text.line("These hold secrets. Encrypt them with sops, or keep them out of version control:");
            secret.iter().for_each(|file| text.line(format!("  {file}")));
        }
        Ok((text, secret))
    }
}
