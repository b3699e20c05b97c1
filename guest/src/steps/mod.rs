//! The parts that commands are made of. Each does I/O and leaves its decisions to the pure modules.

pub mod checks;
pub mod dry_run;
pub mod early;
pub mod execute;
pub mod instances;
pub mod load;
pub mod migration;
pub mod named;
mod pacing;
pub mod prepare;
pub mod preview;
pub mod print;
pub mod ready;
pub mod removal;
pub mod resolve;
mod schedule;
pub mod schemas;
pub mod upgrade;
pub mod write;

use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};

use crate::api::discovery::Discovery;
use crate::api::{Api, ApiError, Form, WriteOptions};
use crate::boundary::{self, DryRun, Job, Output, Validation, Verb};
use crate::manifest::Object;
use crate::plan::resource::Target;
use crate::problem::{Problem, Severity};
use crate::report::Report;

/// What every step of one run shares.
pub struct Run<'a> {
    pub job: &'a Job,
    pub api: Api,
    pub discovery: Discovery,
    pub report: Report,
    pub schemas: schemas::Schemas,
    pub timeout: Duration,
    pub started: Instant,
    pacing: pacing::Pacing,
}

impl<'a> Run<'a> {
    pub fn new(job: &'a Job) -> Self {
        let timeout = Duration::from_millis(job.timeout_ms);
        Self {
            job,
            api: Api::new(timeout),
            discovery: Discovery::default(),
            report: Report::default(),
            schemas: schemas::Schemas::default(),
            timeout,
            started: Instant::now(),
            pacing: pacing::Pacing::default(),
        }
    }

    pub fn is_preview(&self) -> bool {
        self.job.dry_run != DryRun::Off
    }

    pub fn is_offline(&self) -> bool {
        self.job.dry_run == DryRun::Client
    }

    pub fn prints_objects(&self) -> bool {
        matches!(self.job.output, Output::Json | Output::Yaml)
    }

    pub fn write_options(&self, answer: Form) -> WriteOptions<'a> {
        let validation = match self.job.validation {
            Validation::Strict => "Strict",
            Validation::Warn => "Warn",
            Validation::Ignore => "Ignore",
        };
        WriteOptions { manager: &self.job.field_manager, validation, dry_run: self.is_preview(), answer }
    }

    /// Runs up to `--concurrency` tasks at once, and yields their results in order.
    pub fn each<I: IntoIterator<Item: Future>>(
        &self,
        tasks: I,
    ) -> impl Stream<Item = <I::Item as Future>::Output> + use<I> {
        stream::iter(tasks).buffered(self.job.concurrency as usize)
    }

    pub async fn all<I: IntoIterator<Item: Future>>(&self, tasks: I) -> Vec<<I::Item as Future>::Output> {
        self.each(tasks).collect().await
    }

    pub fn permits(&self, target: &Target, verb: Verb) -> bool {
        boundary::permits(&target.access(&[verb], self.is_preview()))
    }

    /// A denial, if policy does not allow all of these.
    pub fn demand(&self, target: &Target, verbs: &[Verb]) -> Result<(), Problem> {
        boundary::demand(&target.access(verbs, self.is_preview())).map_or(Ok(()), Err)
    }
}

impl Problem {
    /// Puts a problem in terms of the object that it stops.
    pub fn stopping(self, verb: &str, object: &Object) -> Self {
        Self { cause: self.cause, hint: self.hint, ..object.cannot(self.severity, verb) }
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::new(Severity::Failure, "a request failed").hint(error.hint()).cause(error)
    }
}

/// A failure whose title [`Problem::stopping`] will supply.
pub fn failure(cause: impl std::fmt::Display, hint: impl std::fmt::Display) -> Problem {
    Problem::new(Severity::Failure, "the cluster failed").cause(cause).hint(hint)
}
