//! Writes reports to stdout and stderr.

use std::io::Write;
use std::process::ExitCode;

use crate::object::Fields;
use crate::report::markdown::{Page, Rank};
use crate::report::{Exit, Format, Report, Text};

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl Text {
    /// A closed pipe or terminal is no reason to stop: a run may be in the middle of its work.
    pub fn print(&self) {
        let _ = anstream::stdout().write_all(self.render(true).as_bytes());
    }

    pub fn eprint(&self) {
        let _ = anstream::stderr().write_all(self.render(true).as_bytes());
    }
}

impl Report {
    pub fn print(self, format: Format) -> ExitCode {
        self.complaint.eprint();
        let written = match (format, &self.verbatim, &self.markdown) {
            (Format::Json, ..) => print_json(&self),
            (Format::Markdown, _, Some(markdown)) => write(&markdown.render()),
            (_, Some(key), _) => write(self.json[*key].text("")),
            (Format::Yaml, ..) => write(&helmchart::yaml::to_string(&self.document())),
            (Format::Markdown, ..) => {
                let mut page = Page::default();
                page.text(Rank::Blockers, &self.complaint);
                page.text(Rank::Summary, &self.text);
                write(&page.render())
            }
            (Format::Text, ..) => anstream::stdout().write_all(self.text.render(true).as_bytes()),
        };
        match written {
            // Output that was cut short must not pass for a manifest. After a run, the exit code is about the cluster.
            Err(cause)
                if cause.kind() != std::io::ErrorKind::BrokenPipe
                    && self.exit == Exit::Done
                    && self.json["backup"].is_null() =>
            {
                Text::of(format!("error: cannot write the output: {cause}")).eprint();
                Exit::Error.into()
            }
            _ => self.exit.into(),
        }
    }
}

fn write(content: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(content.as_bytes()).and_then(|()| out.flush())
}

pub fn print_json(report: &Report) -> std::io::Result<()> {
    report.write_json(std::io::stdout().lock())
}
