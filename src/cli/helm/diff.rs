//! `helm diff upgrade`, with the flags and exit codes of Helm's diff plugin.

use clap::builder::TypedValueParser;
use clap::{ArgAction, Command};
use regex::Regex;
use serde_json::json;

use super::upgrade::{Upgrade, plan};
use super::{blocked, in_helms_words};
use crate::cli::session::Session;
use crate::plan::{Action, Change, Code, Operation, Plan, Severity};
use crate::report::{Detail, Exit, Format, Report, Text, plan_text};
use crate::runner::Event;
use crate::{Error, Result};

/// What a release that is upgraded earlier may clear.
const OF_ORDER: [Code; 4] = [Code::RemovedApi, Code::Rejected, Code::PodRejected, Code::CrInvalid];

/// Show what an upgrade would change, and what it would harm
#[derive(clap::Args)]
pub struct Args {
    /// Show an install if the release is absent
    #[arg(long)]
    allow_unreleased: bool,
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,
    /// Leave it to the upgrade to stop at what the server refuses, since another release may come first
    #[arg(long)]
    disable_validation: bool,
    /// Show no fields of this kind's objects, and no values
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    suppress: Vec<String>,
    /// The same as --suppress Secret
    #[arg(short = 'q', long)]
    suppress_secrets: bool,
    /// Leave out the lines that match
    #[arg(long, value_name = "PATTERN")]
    suppress_output_line_regex: Vec<Regex>,
    /// Print no colours
    #[arg(long)]
    no_color: bool,
    #[command(flatten)]
    of_text: TextArgs,
    #[command(flatten)]
    upgrade: Upgrade,
}

/// The plugin compares two manifests as text. A plan compares fields with the cluster, and has no use for these.
#[derive(clap::Args)]
struct TextArgs {
    #[arg(long, hide = true)]
    kube_version: Option<String>,
    #[arg(short, long, hide = true)]
    api_versions: Vec<String>,
    #[arg(short = 'C', long, hide = true)]
    context: Option<i32>,
    #[arg(short = 'D', long, hide = true)]
    find_renames: Option<f32>,
    #[arg(long, hide = true, aliases = ["normalize-manifests", "strip-trailing-cr", "include-crds", "include-tests"])]
    three_way_merge: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<String>,
    #[arg(long, hide = true)]
    show_secrets_decoded: bool,
}

/// Two of the global flags are others here.
pub fn with_its_own_flags(command: Command) -> Command {
    let format = clap::builder::PossibleValuesParser::new(["diff", "simple", "dyff", "json"]);
    let format = format.map(|name| if name == "json" { Format::Json } else { Format::Text });
    command
        .mut_arg("output", |arg| arg.value_parser(format).env("HELM_DIFF_OUTPUT").default_value("diff"))
        .mut_arg("color", |arg| {
            arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("always")
        })
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    if args.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    let result = session.interruptible(diff(&args, session)).await;
    Ok(result.unwrap_or_else(|error| in_helms_words(Err(error), "")))
}

async fn diff(args: &Args, session: &Session) -> Result<Report> {
    if args.of_text.dry_run.as_deref().is_some_and(|how| !["server", "none", "false"].contains(&how)) {
        return Err(
            Error::new("this --dry-run asks for a diff with no cluster").with_hint("`chartup compare` does that")
        );
    }
    if args.of_text.show_secrets_decoded {
        return Err(Error::new("a plan shows a Secret's data as it is stored").with_hint("pass --show-secrets"));
    }
    let (cluster, mut request) = args.upgrade.request(session, true).await?;
    request.install |= args.allow_unreleased;
    // The plugin has no flag for it, so the upgrade that follows decides.
    request.create_namespace = true;
    if !args.of_text.api_versions.is_empty() {
        session.progress.show(Event::Warning("the cluster's own API versions count, as in the upgrade".into()));
    }
    session.progress.busy("Planning");
    let mut plan = plan(&cluster, &request).await?;
    args.adjust(&mut plan);
    if let Some(error) = blocked(plan.findings()) {
        args.text(&plan).print();
        return Err(error);
    }
    let has_changes = plan.has_changes();
    let mut report = match session.global.output {
        Format::Json => {
            let changes = plan.preview.changes.iter().map(|change| entry(&change, plan.namespace()));
            Report::verbatim("changes", format!("{}\n", serde_json::Value::from_iter(changes)))
        }
        _ if has_changes => Report::new(args.text(&plan), json!({})),
        _ => Report::new(Text::default(), json!({})),
    };
    report.exit = if has_changes && args.detailed_exitcode { Exit::Changes } else { Exit::Done };
    Ok(report)
}

impl Args {
    fn adjust(&self, plan: &mut Plan) {
        if self.disable_validation || plan.operation == Operation::Install {
            for finding in plan.findings.iter_mut().filter(|it| it.blocks() && OF_ORDER.contains(&it.code)) {
                finding.severity = Severity::Warning;
                finding.message.insert_str(0, "unless another release clears it first, this will stop the upgrade: ");
            }
        }
        let kinds: Vec<_> =
            self.suppress.iter().map(String::as_str).chain(self.suppress_secrets.then_some("Secret")).collect();
        if !kinds.is_empty() {
            plan.preview.values.clear();
            plan.preview.changes.edit(|change| {
                if kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&change.id.kind)) {
                    (change.fields, change.schema) = Default::default();
                }
            });
        }
    }

    fn text(&self, plan: &Plan) -> Text {
        plan_text(plan, Detail::Diff).without(|line| self.suppress_output_line_regex.iter().any(|it| it.is_match(line)))
    }
}

fn entry(Change { id, action, .. }: &Change, namespace: &str) -> serde_json::Value {
    let change = match action {
        Action::Create => "ADD",
        Action::Change | Action::Recreate => "MODIFY",
        Action::Delete => "REMOVE",
        Action::Adopt => "OWNERSHIP",
    };
    let api = if id.group.is_empty() { "v1" } else { &id.group };
    let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
    json!({"api": api, "kind": id.kind, "namespace": namespace, "name": id.name, "change": change})
}
