//! Small charts in temporary folders, rendered by Helm and by this crate from the same flags.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use helmchart::render::{self, Capabilities, ParsedChart, PostRenderer, Rendered, Request, TemplateOptions};
use helmchart::values::Overrides;
use helmchart::{Chart, Dialect, Error};
use tempfile::TempDir;
use xtask::tools::{Helm, Tools};

pub const HELMS: [(Helm, Dialect); 2] = [(Helm::V3, Dialect::Helm3), (Helm::V4, Dialect::Helm4)];

/// Prints a chart's values with their number types, and `.Chart.Name` to tell whose they are.
pub const DUMP: &str = "name: {{ .Chart.Name }}\njson: {{ toJson .Values }}\ntyped: {{ toString .Values | toJson }}\n";

pub struct Fixture {
    home: TempDir,
}

impl Fixture {
    /// A chart called `app`, with these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let fixture = Self { home: tempfile::tempdir().unwrap() };
        fixture.chart("", "app", "");
        files.iter().for_each(|(name, content)| _ = fixture.write(name, content));
        fixture
    }

    /// Writes a Chart.yaml into `folder`, which is empty or ends in a slash.
    pub fn chart(&self, folder: &str, name: &str, more: &str) -> &Self {
        self.write(&format!("{folder}Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"));
        self
    }

    /// A chart that prints its values.
    pub fn dumping_chart(&self, folder: &str, name: &str, more: &str, values: &str) -> &Self {
        self.write(&format!("{folder}values.yaml"), values);
        self.write(&format!("{folder}templates/dump.yaml"), DUMP);
        self.chart(folder, name, more)
    }

    /// Returns the file's path. A name that starts with `../` lies beside the chart.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = name.strip_prefix("../").map_or_else(|| self.path().join(name), |name| self.home().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn script(&self, name: &str, body: &str) -> String {
        // Written by another process, so that no test thread that forks can hold it open for writing.
        let path = self.write(&format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        let script = path.strip_suffix(".text").unwrap();
        assert!(Command::new("install").args([&path, script]).status().unwrap().success());
        script.to_owned()
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self) -> PathBuf {
        self.home().join("app")
    }

    pub fn helm(&self, helm: Helm) -> Command {
        let mut command = Tools::get().unwrap().helm(helm, self.home());
        command.current_dir(self.home());
        command
    }

    pub fn helm_template(&self, helm: Helm, flags: &[&str]) -> Result<String, String> {
        output_of(self.helm(helm).args(["template", "rel", "app", "--namespace", "ns"]).args(flags))
    }

    pub fn template(&self, dialect: Dialect, flags: &[&str]) -> Result<String, Error> {
        self.with_request(dialect, flags, render::template)
    }

    pub fn render(&self, dialect: Dialect, flags: &[&str]) -> Result<Rendered, Error> {
        self.with_request(dialect, flags, |chart, request, _| render::render(chart, request))
    }

    /// Does something with the parsed chart, and the values of the flags.
    pub fn on_parsed<T: Send>(
        &self,
        flags: &[&str],
        work: impl Fn(&mut ParsedChart, &helmchart::Values) -> T + Sync,
    ) -> T {
        let run = |chart: &Chart, request: &Request, _: &TemplateOptions| {
            ParsedChart::on_own_thread(|| {
                work(&mut ParsedChart::new(chart, *request, Default::default()).unwrap(), request.values)
            })
        };
        self.with_request(Dialect::Helm4, flags, run).unwrap()
    }

    /// The message and the hint of a render that has to fail.
    #[track_caller]
    pub fn error(&self, flags: &[&str]) -> String {
        described(&self.template(Dialect::Helm4, flags).expect_err("it rendered"))
    }

    /// Both Helms render the chart, and each gives the same bytes as its dialect.
    #[track_caller]
    pub fn assert_renders(&self, flags: &[&str]) {
        assert_eq!(self.assert_agrees(flags), [true, true], "Helm refuses {flags:?}: {}", self.error(flags));
    }

    #[track_caller]
    pub fn assert_refused(&self, flags: &[&str]) {
        assert_eq!(self.assert_agrees(flags), [false, false], "Helm renders {flags:?}");
    }

    /// Each dialect gives its Helm's bytes, or refuses as it does. Returns which of them rendered.
    #[track_caller]
    pub fn assert_agrees(&self, flags: &[&str]) -> [bool; 2] {
        let mut rendered = [false; 2];
        for (index, (helm, dialect)) in HELMS.into_iter().enumerate() {
            let (theirs, ours) = (self.helm_template(helm, flags), self.template(dialect, flags));
            let ours = ours.map_err(|error| error.to_string());
            let shown =
                |result: &Result<String, String>| result.clone().unwrap_or_else(|error| format!("error: {error}"));
            let agree = theirs.as_ref().ok() == ours.as_ref().ok();
            assert!(agree, "{helm:?} with {flags:?}:\n{}\nours:\n{}", shown(&theirs), shown(&ours));
            rendered[index] = ours.is_ok();
        }
        rendered
    }

    fn with_request<T>(
        &self,
        dialect: Dialect,
        flags: &[&str],
        run: impl FnOnce(&Chart, &Request<'_>, &TemplateOptions) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (mut overrides, mut options) = (Overrides::default(), TemplateOptions::default());
        let (mut capabilities, mut post_renderer) = (Capabilities::offline(dialect), None);
        let mut rest = flags.iter();
        while let Some(&flag) = rest.next() {
            let mut value = || rest.next().unwrap().to_string();
            match flag {
                "-f" => overrides.files.push(value()),
                "--set" => overrides.set.push(value()),
                "--set-string" => overrides.set_string.push(value()),
                "--set-json" => overrides.set_json.push(value()),
                "--set-file" => overrides.set_file.push(value()),
                "--set-literal" => overrides.set_literal.push(value()),
                "--kube-version" => options.kube_version = Some(value()),
                "--show-only" => options.show_only.push(value()),
                "--api-versions" => capabilities.api_versions.push(value()),
                "--post-renderer" => post_renderer = Some(PostRenderer { program: value().into(), args: Vec::new() }),
                "--include-crds" => options.include_crds = true,
                "--no-hooks" => options.no_hooks = true,
                "--skip-tests" => options.skip_tests = true,
                "--is-upgrade" | "--skip-schema-validation" => {}
                other => panic!("unknown flag {other}"),
            }
        }
        let values = overrides.load(dialect)?.values;
        let request = Request {
            is_upgrade: flags.contains(&"--is-upgrade"),
            skip_schema_validation: flags.contains(&"--skip-schema-validation"),
            post_renderer: post_renderer.as_ref(),
            ..Request::new("rel", "ns", &values, dialect, &capabilities)
        };
        run(&Chart::load(&self.path())?, &request, &options)
    }
}

pub fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub fn described(error: &Error) -> String {
    format!("{error}\nhint: {}", error.hint().unwrap_or("none"))
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A gzipped tar of these entries, whose names are written as they are.
pub fn archive(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, *content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// The archive of an empty chart called `web`.
pub fn packaged(version: &str) -> Vec<u8> {
    archive(&[("web/Chart.yaml", format!("apiVersion: v2\nname: web\nversion: {version}\n").as_bytes())])
}

pub fn sha256(content: &[u8]) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content);
    data_encoding::HEXLOWER.encode(digest.as_ref())
}
