//! `diff`: what an apply would change.

use crate::boundary::events::Event;
use crate::boundary::host::emit;
use crate::steps::dry_run::dry_run;
use crate::steps::preview::Preview;
use crate::steps::{Run, write};
use applycrd_core::crd::changes;
use applycrd_core::fields::content;

pub async fn diff(run: &Run<'_>) {
    dry_run(run, |object, step, Preview { before, after, .. }| {
        let [before, after] = [before, after].map(|side| match step {
            Some(step) => write::content_of(run, step, side),
            None => side,
        });
        if before == after {
            return;
        }
        let summary =
            if object.id.is_crd() && !before.is_null() { changes::summary(&before, &after) } else { Vec::new() };
        let heading: String = summary.iter().map(|line| format!("# {}: {line}\n", object.id.name)).collect();
        emit(&Event::Difference(heading + &content::unified_diff(&object.id, before, after)));
    })
    .await;
}
