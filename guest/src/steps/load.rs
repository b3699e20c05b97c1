//! Reads the input, and chooses its objects.

use super::Run;
use crate::boundary;
use applycrd_core::manifest::{self, Object};
use applycrd_core::plan::Action;
use applycrd_core::plan::choose::Choice;
use applycrd_core::problem::{Problem, Severity};

#[derive(Default)]
pub struct Bundle {
    pub objects: Vec<Object>,
    /// Left out by a flag.
    pub skipped: Vec<Object>,
    /// False if the host or the guest reported a fault in the input. The other checks still run.
    pub complete: bool,
}

pub fn load(run: &Run) -> Bundle {
    let choice = match Choice::new(&run.selection) {
        Ok(choice) => choice,
        Err(problem) => {
            run.report.problem(problem);
            return Bundle::default();
        }
    };
    let mut bundle = Bundle { complete: true, ..Bundle::default() };
    while let Some(source) = boundary::host::next_source() {
        bundle.complete &= source.content.is_some();
        let faults = manifest::read(&source.name, &source.content.unwrap_or_default(), |object, value| {
            if choice.takes(&object.id, value) { &mut bundle.objects } else { &mut bundle.skipped }.push(object);
        });
        bundle.complete &= faults.is_empty();
        run.report.problems(faults);
    }
    if bundle.complete && bundle.objects.is_empty() && (bundle.skipped.is_empty() || run.job.selector.is_some()) {
        let (title, hint) = if bundle.skipped.is_empty() {
            ("the input has no objects", "check the files, and add -R to read the folders inside a folder")
        } else {
            ("no object matches the selector", "check -l against the objects' labels")
        };
        run.report.problem(Problem::new(Severity::BadInput, title).hint(hint));
        bundle.complete = false;
    }
    if bundle.complete {
        run.report.problems(choice.unmatched(&bundle.skipped));
    }
    bundle
}

pub fn report_skipped(run: &Run, skipped: &[Object]) {
    let outcomes = run.report.plan(skipped.len());
    skipped.iter().enumerate().for_each(|(index, object)| outcomes.done(index, &object.id, Action::Skipped));
}
