//! The parts that commands are made of. Each does I/O and leaves its decisions to the pure modules.

pub mod checks;
pub mod dry_run;
pub mod early;
pub mod execute;
pub mod load;
pub mod named;
pub mod prepare;
pub mod preview;
pub mod print;
pub mod resolve;
mod schedule;
pub mod schemas;
pub mod write;

use std::time::Duration;

use applycrd_core::options::{Selection, Writing};

use crate::boundary::job::{DryRun, Job, Output};
use crate::cluster::{Cluster, Form};
use crate::execute::pacing::Pacing;
use crate::report::Report;

/// What every step of one run shares.
pub struct Run<'a> {
    pub job: &'a Job,
    pub selection: Selection,
    pub writing: Writing,
    pub cluster: Cluster,
    pub report: Report,
    pub schemas: schemas::Schemas,
    pub pacing: Pacing,
}

impl<'a> Run<'a> {
    pub fn new(job: &'a Job) -> Self {
        let Job { namespace, context_namespace, override_namespace, skip_kinds, only_crds, selector, .. } = job.clone();
        let Job { save_config, field_manager, wait_for_kinds, always_write, migrate, allow_unsafe, .. } = job.clone();
        let (strategy, force, validation) = (job.strategy.into(), job.force.into(), job.validation.into());
        Self {
            job,
            selection: Selection { namespace, context_namespace, override_namespace, skip_kinds, only_crds, selector },
            writing: Writing {
                strategy,
                save_config,
                field_manager,
                force,
                validation,
                wait_for_kinds,
                always_write,
                migrate,
                allow_unsafe,
            },
            cluster: Cluster::new(
                Duration::from_millis(job.timeout_ms),
                job.concurrency as usize,
                job.dry_run != DryRun::Off,
            ),
            report: Report::default(),
            schemas: schemas::Schemas::default(),
            pacing: Pacing::default(),
        }
    }

    pub fn is_preview(&self) -> bool {
        self.cluster.dry_run
    }

    pub fn is_offline(&self) -> bool {
        self.job.dry_run == DryRun::Client
    }

    pub fn prints_objects(&self) -> bool {
        matches!(self.job.output, Output::Json | Output::Yaml)
    }

    pub fn answer(&self) -> Form {
        if self.prints_objects() { Form::Whole } else { Form::Metadata }
    }
}
