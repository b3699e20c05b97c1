//! `check`: compares the CRDs and the privileges of two releases, offline.

use applycrd_core::crd::upgrade::compatibility::Level;
use applycrd_core::input::bundle::Source;
use applycrd_core::model::options::Selection;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::render::check::{self, Accepted};
use applycrd_core::render::privileges::PrivilegeChange;

use super::load::{load, sources};
use crate::boundary::host::Input;
use crate::boundary::job::CheckJob;
use crate::report;

/// Prints how the input's CRDs differ from those of `--old`. A breaking change is reported as a
/// difference.
pub async fn check(job: CheckJob) -> Result<(), Problem> {
    let old = load(Input::OldRelease, &Selection::default()).await;
    let new = load(Input::Manifests, &Selection::default()).await;
    if !old.is_valid || !new.is_valid {
        return Ok(());
    }
    if !old.objects.iter().any(check::can_hold_privileges) {
        return Err(
            Problem::new(Severity::BadInput, "--old has no CRDs, roles or workloads")
                .hint("give the files that define them, and -R for a folder's folders"),
        );
    }
    let mut accepted = Accepted::default();
    for Source { name, content } in sources(Input::Accepted, 0) {
        // The host has reported a file that it could not read.
        let Some(bytes) = content else { return Ok(()) };
        accepted.load(&name, &bytes)?;
    }
    let mut findings = check::findings(&old.objects, &new.objects);
    let privileges = check::privileges(&old.objects, &new.objects);
    if job.is_json {
        report::document(check::as_json(&findings, &privileges, &accepted));
    }
    let known = findings
        .extract_if(.., |finding| {
            finding.level != Level::Info && accepted.has(finding)
        })
        .count();
    if !job.is_json {
        for line in check::as_lines(&findings) {
            report::document(line);
        }
        report::document(privileges.iter().map(PrivilegeChange::line).collect());
    }
    let [breaking, warnings, harmless] =
        [Level::Breaking, Level::Warning, Level::Info].map(|level| {
            findings
                .iter()
                .filter(|finding| finding.level == level)
                .count()
        });
    let known = if known > 0 {
        format!(", {known} accepted")
    } else {
        String::new()
    };
    report::note(format!(
        "{breaking} breaking, {warnings} to look at, {harmless} harmless{known}"
    ));
    if breaking > 0 {
        report::difference(String::new());
    }
    Ok(())
}
