//! `check`: compares the CRDs of two releases, offline.

use applycrd_core::crd::compat::{self, Finding, Level};
use applycrd_core::options::Selection;
use applycrd_core::problem::{Problem, Severity};
use applycrd_core::review::one_line;
use serde_json::json;

use super::load;
use crate::boundary::host::Input;
use crate::boundary::job::CheckJob;
use crate::report;

pub async fn check(job: CheckJob) -> Result<(), Problem> {
    let old = load(Input::OldRelease, &Selection::default()).await;
    let new = load(Input::Manifests, &Selection::default()).await;
    if !old.is_sound || !new.is_sound {
        return Ok(());
    }
    if !old.objects.iter().any(|object| object.id.is_crd()) {
        return Err(Problem::new(Severity::BadInput, "--old has no CRDs")
            .hint("give the files that define them, and -R for a folder's folders"));
    }
    let findings = compat::of_releases(&old.objects, &new.objects);
    if job.is_json {
        let entry = |one: &Finding| json!({"crd": one.crd, "version": one.version, "path": one.path, "message": one.message, "severity": one.level.word()});
        report::document(format!("{:#}\n", json!({"findings": Vec::from_iter(findings.iter().map(entry))})));
    } else {
        for Finding { level, crd, version, path, message } in
            findings.iter().filter(|finding| finding.level != Level::Info)
        {
            let place =
                Vec::from_iter([crd, version, path].into_iter().map(String::as_str).filter(|part| !part.is_empty()))
                    .join(" ");
            report::document(one_line(&format!("{}: {place}: {message}", level.word())) + "\n");
        }
    }
    let [breaking, warnings, harmless] = [Level::Breaking, Level::Warning, Level::Info]
        .map(|level| findings.iter().filter(|one| one.level == level).count());
    report::note(format!("{breaking} breaking, {warnings} to look at, {harmless} harmless"));
    if breaking > 0 {
        report::difference(String::new());
    }
    Ok(())
}
