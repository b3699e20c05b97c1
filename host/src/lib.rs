//! The native half of `kubectl applycrd`. It holds the credentials, does the I/O, and never parses
//! a manifest.

mod advice;
mod backup;
mod boundary;
mod cli;
mod cluster;
mod invocation;
mod line_file;
mod policy;
mod private;
mod project;
mod receipt;
mod report;
mod sandbox;
mod signals;
mod sources;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use sandbox::image::Image;

use crate::backup::Backup;
use crate::boundary::{ExpectedPlan, Job, Mode, Problem, Severity};
use crate::cli::flags::Sources;
use crate::cluster::Cluster;
use crate::invocation::{BundleFiles, Invocation};
use crate::policy::Policy;
use crate::policy::flags::GivenFlags;
use crate::receipt::Receipt;
use crate::report::Report;
use crate::sandbox::audit::Audit;
use crate::sandbox::gate::Gate;
use crate::sources::{Inputs, Queue};

/// How long an interrupted run waits for the answers to writes that are under way.
const GRACE: Duration = Duration::from_secs(1);

/// Parses the command line, runs this guest in the sandbox, and exits with the run's status.
pub fn main(guest: Image) -> ! {
    let invocation = cli::parse();
    let report = Arc::new(Report::new(&invocation));
    let receipt = match Receipt::open(
        invocation.receipt.as_deref(),
        invocation.command_line.clone(),
    ) {
        Ok(receipt) => Arc::new(receipt),
        Err(error) => {
            report.problem(&bad_input("cannot open the receipt")(error));
            std::process::exit(report.finish(false).exit_status)
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = match &runtime {
        Ok(runtime) => runtime.block_on(run(invocation, guest, &report, &receipt)),
        Err(error) => Err(sandbox::cannot_start(error)),
    };
    let interrupted = match result {
        Ok(interrupted) => interrupted,
        Err(problem) => {
            report.problem(&problem);
            false
        }
    };
    let is_diff = report.is_diff();
    let ending = report.finish(interrupted);
    let mut status = ending.exit_status;
    if let Err(error) = receipt.write(guest.sha256, &ending) {
        writeln!(
            std::io::stderr(),
            "error: cannot write the receipt: {error}"
        )
        .ok();
        status = status.max(if is_diff { 2 } else { 1 });
    }
    // Exiting is also what ends a guest that is still running.
    std::process::exit(status)
}

/// Sets up the gate and runs the job until it ends, is stopped or runs out of time. Returns whether
/// a signal interrupted it.
async fn run(
    mut invocation: Invocation,
    guest: Image,
    report: &Arc<Report>,
    receipt: &Arc<Receipt>,
) -> Result<bool, Problem> {
    if let Err(faults) = project::load(&mut invocation, report, receipt) {
        for fault in &faults {
            report.problem(fault);
        }
        return Ok(false);
    }
    let given_flags = GivenFlags::of(&invocation);
    let Invocation {
        mut job,
        sources,
        mut bundles,
        old_release,
        health_rules,
        accepted,
        save_plan,
        saved_plan,
        backup,
        connection,
        policy_files,
        audit_log,
        ..
    } = invocation;
    let files = if job == Job::Version {
        Vec::new()
    } else {
        policy::file::load(&policy_files, receipt).map_err(bad_input("cannot use the policy"))?
    };
    let mut audit =
        Audit::open(audit_log.as_deref()).map_err(bad_input("cannot open the audit log"))?;
    let cluster = if job.mode() == Mode::Offline {
        None
    } else {
        let cluster = Cluster::new(&connection, sources.reads_stdin())
            .map_err(bad_input("cannot use the kubeconfig"))?;
        audit.actor = cluster.actor.clone();
        receipt.note_cluster(cluster.address(), &cluster.actor);
        Some(cluster)
    };
    if let Some(selection) = job.selection_mut() {
        selection.context_namespace = cluster.as_ref().map(|cluster| cluster.namespace.clone());
    }

    let server = cluster.as_ref().map(|cluster| cluster.server.clone());
    let mut policy = Policy::new(&job, server, files);
    if let (Some(path), Job::Apply(job)) = (saved_plan, &mut job) {
        let (plan, text) = policy::saved_plan::read(&path)?;
        policy.plan = Some(plan);
        job.options.expect_plan = Some(ExpectedPlan::Saved(text));
    }
    if let Some(digest) = expected_digest(&job) {
        receipt.note_digest(digest);
    }
    for problem in policy
        .warnings()
        .into_iter()
        .chain(policy.judge_flags(&job, &given_flags))
    {
        report.problem(&problem);
    }
    // A diff goes on, to show what is refused.
    if !report.is_clean() && !report.is_diff() {
        return Ok(false);
    }
    let time_limit = policy.limits.time;
    let backup = match (backup, &cluster) {
        (Some(folder), Some(cluster)) if job.mode() == Mode::Live => Some(Backup::new(
            folder,
            cluster.address(),
            job.describe(),
            policy.limits,
        )),
        _ => None,
    };
    let gate = Gate::open(
        policy,
        audit,
        backup,
        cluster,
        report.clone(),
        job.pace(),
        &connection,
    )?;
    if bundles.is_empty() {
        bundles.push(BundleFiles {
            sources,
            health_rules,
        });
    }
    let files = Files {
        bundles,
        old_release,
        accepted,
        save_plan,
        receipt: receipt.clone(),
    };
    let work = read_input_and_run(guest, job, files, &gate);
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
        () = tokio::time::sleep(time_limit) => {
            Err(Problem::limit("time", format!("{time_limit:?}")))
        }
        result = work => result.map(|()| false),
    }
}

/// The files that the guest reads or writes through the host.
struct Files {
    bundles: Vec<BundleFiles>,
    old_release: Sources,
    accepted: Vec<PathBuf>,
    save_plan: Option<PathBuf>,
    receipt: Arc<Receipt>,
}

/// The digest of the plan that an apply is held to.
fn expected_digest(job: &Job) -> Option<String> {
    let (options, _) = job.apply_options()?;
    Some(match options.expect_plan.as_ref()? {
        ExpectedPlan::Digest(digest) => digest.clone(),
        ExpectedPlan::Saved(text) => format!("sha256:{}", receipt::sha256(text.as_bytes())),
    })
}

/// Gathers the input, runs the guest on it, and prints what the host adds to the guest's output.
async fn read_input_and_run(
    guest: Image,
    mut job: Job,
    files: Files,
    gate: &Arc<Gate>,
) -> Result<(), Problem> {
    let timeout = Duration::from_millis(job.pace().timeout_ms);
    let needs_digest = gate.backup.is_some()
        || job
            .selection_mut()
            .is_some_and(|selection| selection.has_set());
    let mut input = Inputs {
        manifests: Vec::new(),
        health_rules: Vec::new(),
        old_release: Queue::default(),
        accepted: Queue::of_files(files.accepted),
        plan_file: files.save_plan,
        receipt: files.receipt,
    };
    for bundle in files.bundles {
        let mut manifests = sources::gather(&bundle.sources, gate, timeout).await;
        if needs_digest {
            manifests.keep_digest();
        }
        input.manifests.push(manifests);
        let health_rules = if job.judges_health() {
            bundle.health_rules
        } else {
            Vec::new()
        };
        input.health_rules.push(Queue::of_files(health_rules));
    }
    input.old_release = sources::gather(&files.old_release, gate, timeout).await;
    let sources_section = input.policy_section();
    sandbox::run(guest, job.clone(), input, gate.clone()).await?;

    let report = &gate.report;
    match job {
        Job::Version => report.document(&format!("guest sha256: {}\n", guest.sha256)),
        Job::Policy(job) if job.rbac.is_none() && report.is_clean() => {
            report.document(&sources_section)
        }
        _ => {}
    }
    Ok(())
}

/// Makes a function for `map_err` that reports an error as bad input under this title.
fn bad_input(title: &'static str) -> impl Fn(anyhow::Error) -> Problem {
    move |error| Problem::from_error(Severity::BadInput, title, &error)
}
