//! One wait of a step, which outlasts an API server that is being upgraded.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::base::text::some_of;
use crate::cluster::ApiResult;
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// For a request that is sent as time runs out.
const GRACE: Duration = Duration::from_secs(10);

pub struct Deadline<'a> {
    run: &'a Run,
    started: Instant,
    limit: Duration,
    pause: Duration,
    last_request: Duration,
    hint: &'static str,
}

impl<'a> Deadline<'a> {
    /// `hint` is for when it runs out.
    pub fn new(run: &'a Run, hint: &'static str) -> Self {
        let (limit, pause) = (run.settings.timeout, Duration::from_millis(20));
        Self { run, started: Instant::now(), limit, pause, last_request: Duration::ZERO, hint }
    }

    pub fn at_most(self, limit: Duration) -> Self {
        Self { limit: self.limit.min(limit), ..self }
    }

    fn left(&self) -> Duration {
        self.limit.saturating_sub(self.started.elapsed())
    }

    /// Repeats a request until the server answers it.
    pub async fn ask<T, F: Future<Output = ApiResult<T>>>(&mut self, request: impl Fn() -> F) -> Result<T> {
        loop {
            let sent = Instant::now();
            let why = tokio::select! {
                answer = timeout(self.left().saturating_add(GRACE), request()) => match answer {
                    Ok(Ok(answer)) => {
                        self.last_request = sent.elapsed();
                        return Ok(answer);
                    }
                    Ok(Err(error)) if error.may_pass() => error.message,
                    Ok(Err(error)) => return Err(error.into()),
                    Err(_) => "the API server does not answer".into(),
                },
                error = self.run.stopped() => return Err(error),
            };
            self.wait(vec![why]).await?;
        }
    }

    /// Pauses before the next look, or fails with the reasons if time is up.
    pub async fn wait(&mut self, reasons: Vec<String>) -> Result<()> {
        if self.left().is_zero() {
            let message = format!("timed out after {:?}: {}", self.limit, some_of(&reasons, 10));
            return Err(Error::new(message).with_hint(self.hint));
        }
        self.run.emit(Event::Waiting(reasons));
        self.pause = (self.pause * 3 / 2).min(Duration::from_secs(2));
        // A large cluster's lists must not keep its server busy.
        let pause = self.pause.max(self.last_request.min(GRACE)).min(self.left());
        tokio::select! {
            () = sleep(pause) => Ok(()),
            error = self.run.stopped() => Err(error),
        }
    }
}
