//! Runs templates through our engine and through real Helm, and reports where they differ.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use data_encoding::BASE64;
use gotemplate::{Engine, Error, Param, Signature, Value};
use xtask::tools::{Helm, Tools};

/// An engine with the two functions that Helm's host adds for running templates.
pub fn engine() -> Engine {
    let mut engine = Engine::new();
    let signature = Signature::new(&[Param::Str, Param::Any]);
    engine.add_function("include", signature, |context, a| context.include(a[0].bytes(), &a[1]).map(Value::from));
    engine.add_function("tpl", signature, |context, a| {
        Ok(context.render_text(a[0].bytes(), &a[1])?.replace("<no value>", "").into())
    });
    engine
}

pub fn render(template: &str, data: &Value) -> Result<String, Error> {
    let mut engine = engine();
    engine.parse("test", template.as_bytes())?;
    Ok(String::from_utf8_lossy(&engine.render("test", data)?).into_owned())
}

/// Asserts that each Helm gives every template our output, or refuses it as we do. Returns those that rendered.
///
/// Each template's dot is a fresh copy of the YAML map `data`.
pub fn assert_same_as_helm<'a>(templates: &'a [String], data: &str) -> Vec<&'a str> {
    let (mut differences, mut rendered) = (Vec::new(), Vec::new());
    for helm in Helm::BOTH {
        let ours = run_ours(helm, templates, data);
        let expects_output: Vec<_> = ours.iter().map(Result::is_ok).collect();
        let theirs = Oracle { helm, data, folder: tempfile::tempdir().unwrap().path() }.run(templates, &expects_output);
        for ((template, ours), theirs) in templates.iter().zip(ours).zip(theirs) {
            if ours.as_ref().ok() != theirs.as_ref().ok() {
                let [ours, theirs] = [ours, theirs].map(|outcome| outcome.map(bstr::BString::from));
                differences.push(format!("{template}\n   ours: {ours:?}\n  {}: {theirs:?}", helm.program()));
            } else if ours.is_ok() {
                rendered.push(template.as_str());
            }
        }
    }
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
    rendered
}

type Outcome = Result<Vec<u8>, String>;

fn run_ours(helm: Helm, templates: &[String], data: &str) -> Vec<Outcome> {
    let mut engine = engine();
    if helm == Helm::V3 {
        engine.use_helm3_functions();
    }
    let data = gotemplate::yaml::parse(data.as_bytes(), gotemplate::yaml::Numbers::Float).unwrap();
    let run = |(index, template): (usize, &String)| {
        let name = index.to_string();
        let output = engine.parse(&name, template.as_bytes()).and_then(|()| engine.render(&name, &(&data).into()));
        output.map_err(|error| error.to_string())
    };
    templates.iter().enumerate().map(run).collect()
}

struct Oracle<'a> {
    helm: Helm,
    data: &'a str,
    folder: &'a Path,
}

impl Oracle<'_> {
    /// One failure stops a whole render, so the templates expected to fail are kept out of the batch.
    fn run(&self, templates: &[String], expects_output: &[bool]) -> Vec<Outcome> {
        let pairs = || templates.iter().zip(expects_output);
        let mut refusals =
            self.refusals(&pairs().filter(|pair| !pair.1).map(|pair| pair.0).collect::<Vec<_>>()).into_iter();
        let mut outputs =
            self.outputs(&pairs().filter(|pair| *pair.1).map(|pair| pair.0).collect::<Vec<_>>()).into_iter();
        let outcome = |(template, &expects_output): (&String, &bool)| match expects_output {
            true => outputs.next().unwrap(),
            false => refusals.next().unwrap().map_or_else(|| self.outputs(&[template]).remove(0), Err),
        };
        pairs().map(outcome).collect()
    }

    fn outputs(&self, templates: &[&String]) -> Vec<Outcome> {
        let chart = tempfile::tempdir_in(self.folder).unwrap();
        self.write_chart(chart.path(), templates);
        let output = self.command().arg("template").arg(chart.path()).output().unwrap();
        if output.status.success() {
            let encoded = output.stdout.lines().filter_map(|line| line.strip_prefix(b"# output:"));
            let outputs: Vec<_> = encoded.map(|line| Ok(BASE64.decode(line).unwrap())).collect();
            assert_eq!(outputs.len(), templates.len());
            return outputs;
        }
        if templates.len() == 1 {
            return vec![Err(output.stderr.to_str_lossy().into_owned())];
        }
        let (first, second) = templates.split_at(templates.len() / 2);
        [self.outputs(first), self.outputs(second)].concat()
    }

    /// Why Helm refuses each template, if it does. `helm lint` renders many charts in one process.
    fn refusals(&self, templates: &[&String]) -> Vec<Option<String>> {
        if templates.is_empty() {
            return Vec::new();
        }
        let mut command = self.command();
        command.arg("lint").current_dir(self.folder);
        for (index, template) in templates.iter().enumerate() {
            self.write_chart(&self.folder.join(index.to_string()), &[template]);
            command.arg(index.to_string());
        }
        let report = String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned();
        let refusal = |section: &str| section.split_once("[ERROR] templates/: ").map(|(_, reason)| reason.to_owned());
        let refusals: Vec<_> = report.split("==> Linting ").skip(1).map(refusal).collect();
        assert_eq!(refusals.len(), templates.len(), "{report}");
        refusals
    }

    fn command(&self) -> std::process::Command {
        let mut command = Tools::get().unwrap().helm(self.helm, self.folder);
        command.envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)));
        command
    }

    fn write_chart(&self, chart: &Path, templates: &[&String]) {
        let folder = chart.join("templates");
        fs::create_dir_all(&folder).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: oracle, version: 1.0.0}").unwrap();
        let mut driver = format!("{{{{ $data := `{}` }}}}\n", self.data);
        for (index, template) in templates.iter().enumerate() {
            fs::write(folder.join(format!("_{index}")), template).unwrap();
            driver += &format!("# output:{{{{ include \"oracle/templates/_{index}\" (fromYaml $data) | b64enc }}}}\n");
        }
        fs::write(folder.join("outputs.yaml"), driver).unwrap();
    }
}
