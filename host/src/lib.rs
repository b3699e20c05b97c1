//! The native half of `kubectl applycrd`: it holds the credentials, does the I/O, and never parses a manifest.

mod advice;
mod backup;
mod boundary;
mod cli;
mod cluster;
mod invocation;
mod policy;
mod report;
mod sandbox;
mod signals;
mod sources;

use std::sync::Arc;
use std::time::Duration;

pub use sandbox::image::Image;

use crate::backup::Backup;
use crate::boundary::{Job, Mode, Problem, Severity};
use crate::cluster::Cluster;
use crate::invocation::Invocation;
use crate::policy::Policy;
use crate::report::Report;
use crate::sandbox::audit::Audit;
use crate::sandbox::gate::Gate;
use crate::sources::{Inputs, Queue};

/// How long an interrupted run waits for the answers to writes that are under way.
const GRACE: Duration = Duration::from_secs(1);

pub fn main(guest: Image) -> ! {
    let invocation = cli::parse();
    let report = Arc::new(Report::new(&invocation.job));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = match &runtime {
        Ok(runtime) => runtime.block_on(run(invocation, guest, &report)),
        Err(error) => Err(sandbox::cannot_start(error)),
    };
    let interrupted = result.unwrap_or_else(|problem| {
        report.problem(&problem);
        false
    });
    // Exiting is also what ends a guest that is still running.
    std::process::exit(report.finish(interrupted))
}

/// Returns whether the run was interrupted.
async fn run(invocation: Invocation, guest: Image, report: &Arc<Report>) -> Result<bool, Problem> {
    let Invocation {
        mut job,
        sources,
        old_release,
        health_rules,
        backup,
        connection,
        policy_files,
        audit_log,
    } = invocation;
    let bad =
        |title: &'static str| move |error| Problem::from_error(Severity::BadInput, title, &error);
    let files = if job == Job::Version {
        Vec::new()
    } else {
        policy::file::load(&policy_files).map_err(bad("cannot use the policy"))?
    };
    let mut audit = Audit::open(audit_log.as_deref()).map_err(bad("cannot open the audit log"))?;
    let cluster = match job.mode() {
        Mode::Offline => None,
        _ => Some(
            Cluster::new(&connection, sources.reads_stdin())
                .map_err(bad("cannot use the kubeconfig"))?,
        ),
    };
    audit.actor = cluster
        .as_ref()
        .map(|cluster| cluster.actor.clone())
        .unwrap_or_default();
    if let Some(selection) = job.selection_mut() {
        selection.context_namespace = cluster.as_ref().map(|cluster| cluster.namespace.clone());
    }

    let policy = Policy::new(
        &job,
        cluster.as_ref().map(|cluster| cluster.server.clone()),
        files,
    );
    for warning in policy.warnings() {
        report.problem(&warning);
    }
    let time_limit = policy.limits.time;
    let backup = backup
        .zip(cluster.as_ref())
        .filter(|_| job.mode() == Mode::Live);
    let backup = backup.map(|(folder, cluster)| {
        Backup::new(folder, cluster.address(), job.describe(), policy.limits)
    });
    let gate = Gate::open(
        policy,
        audit,
        backup,
        cluster,
        report.clone(),
        job.pace(),
        &connection,
    )?;
    let work = async {
        let mut manifests = sources::gather(
            &sources,
            &gate,
            Duration::from_millis(job.pace().timeout_ms),
        )
        .await;
        if gate.backup.is_some() {
            manifests.keep_digest();
        }
        let remote = manifests.policy_section();
        let old_release = sources::gather(
            &old_release,
            &gate,
            Duration::from_millis(job.pace().timeout_ms),
        )
        .await;
        let input = Inputs {
            manifests,
            old_release,
            health_rules: Queue::of_files(health_rules),
        };
        sandbox::run(guest, job.clone(), input, gate.clone()).await?;
        match job {
            Job::Version => report.document(&format!("guest sha256: {}\n", guest.sha256)),
            Job::Policy(job) if job.rbac.is_none() && report.is_clean() => report.document(&remote),
            _ => {}
        }
        Ok(false)
    };
    tokio::select! {
        biased;
        () = signals::interruption() => {
            gate.close(GRACE).await;
            Ok(true)
        }
        problem = gate.stopped() => {
            gate.close(GRACE).await;
            Err(problem)
        }
        () = tokio::time::sleep(time_limit) => Err(Problem::limit("time", format!("{time_limit:?}"))),
        result = work => result,
    }
}
