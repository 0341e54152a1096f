//! A run as it goes: a live line on a terminal, plain lines anywhere else. All of it goes to stderr.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::base::text::some_of;
use crate::report::text::{DIM, GREEN, PLAIN, RED, Text, YELLOW, clean};
use crate::runner::Event;

/// How often a log is told what a long stage is waiting for.
const REMINDER: Duration = Duration::from_secs(10);

pub struct Progress(Mutex<State>);

struct State {
    /// Tells apart runs that go on side by side. Those have no live line.
    label: String,
    line: Option<ProgressBar>,
    title: String,
    steps: usize,
    done: usize,
    started: Instant,
    reminded: Instant,
    is_running: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self::labelled("")
    }

    pub fn labelled(label: &str) -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            label: label.into(),
            line: None,
            title: String::new(),
            steps: 0,
            done: 0,
            started: now,
            reminded: now,
            is_running: false,
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Shows on a terminal that something is going on which has no stages.
    pub fn busy(&self, title: &str) {
        self.state().start(title.into(), 1);
    }

    /// Other libraries' events are left out, since they may hold secrets.
    pub fn log_requests(self: &Arc<Self>) {
        let progress = self.clone();
        let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
        let lines = lines.with_writer(move || Log(progress.clone()));
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
        let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    }

    pub fn begin_run(&self) {
        self.state().is_running = true;
    }

    pub fn clear(&self) {
        self.state().clear();
    }

    pub fn interrupted(&self) {
        let state = self.state();
        if state.is_running {
            state.say(&warning(
                "interrupted: stopping safely. Ctrl-C again leaves at once, for `chartup recover` to clean up",
            ));
        }
    }

    pub fn show(&self, event: Event) {
        let mut state = self.state();
        match event {
            Event::Started { title, steps } => state.start(title, steps),
            Event::Advanced => {
                state.done += 1;
                state.update("");
            }
            Event::Waiting(reasons) => {
                state.update(&some_of(&reasons, 1));
                if state.line.is_none() && state.reminded.elapsed() > REMINDER {
                    state.reminded = Instant::now();
                    state.say(&Text::of(format!("  … {}: {}", state.title, some_of(&reasons, 3))));
                }
            }
            Event::Ended { ok, detail } => {
                state.clear();
                let steps = if state.steps > 1 { format!(" ({})", state.steps) } else { String::new() };
                let detail = if detail.is_empty() { detail } else { format!(": {detail}") };
                let (mut text, time) = (Text::default(), format!("  {:.1}s", state.started.elapsed().as_secs_f32()));
                let mark = if ok { (GREEN, "  ✓ ") } else { (RED, "  ✗ ") };
                text.parts([mark, (PLAIN, &format!("{}{steps}{detail}", state.title)), (DIM, &time)]);
                state.say(&text);
            }
            Event::Undoing(reason) => {
                let mut text = Text::default();
                text.labelled(YELLOW.bold(), "Rolling back: ", 2, reason.lines().next().unwrap_or_default());
                state.say(&text);
            }
            Event::Warning(message) => state.say(&warning(&message)),
            Event::Output(line) => state.say(&Text::of(format!("    {line}"))),
        }
    }
}

struct Log(Arc<Progress>);

impl std::io::Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.0.show(Event::Output(String::from_utf8_lossy(line).trim().into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn warning(message: &str) -> Text {
    let mut text = Text::default();
    text.labelled(YELLOW, "warning: ", 2, message);
    text
}

impl State {
    fn start(&mut self, title: String, steps: usize) {
        self.clear();
        (self.title, self.steps, self.done, self.started, self.reminded) =
            (title, steps, 0, Instant::now(), Instant::now());
        if self.label.is_empty()
            && std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        {
            let template = if steps > 20 {
                "  {spinner} {prefix} {bar:24} {pos}/{len} {wide_msg}"
            } else {
                "  {spinner} {prefix} {wide_msg}"
            };
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
            let line = ProgressBar::new(steps as u64).with_style(style).with_prefix(clean(&self.title));
            line.enable_steady_tick(Duration::from_millis(100));
            self.line = Some(line);
        }
    }

    fn update(&self, message: &str) {
        if let Some(line) = &self.line {
            line.set_position(self.done as u64);
            line.set_message(clean(message));
        }
    }

    fn clear(&mut self) {
        if let Some(line) = self.line.take() {
            line.finish_and_clear();
        }
    }

    fn say(&self, text: &Text) {
        match &self.line {
            Some(line) => line.suspend(|| text.eprint()),
            None if self.label.is_empty() => text.eprint(),
            None => text.clone().behind(&format!("[{}] ", self.label)).eprint(),
        }
    }
}
