//! `apply`, and its previews.

use std::collections::BTreeSet;
use std::time::Instant;

use bytes::Bytes;
use futures::future::join;

use crate::cluster::time::Poll;
use crate::report::Waiting;
use crate::steps::dry_run::dry_run;
use crate::steps::early::EarlyReads;
use crate::steps::preview::Preview;
use crate::steps::resolve::{self, Resolved};
use crate::steps::{Run, checks, execute, load, prepare, print};
use applycrd_core::manifest::Object;
use applycrd_core::plan::Action;

pub async fn apply(run: &Run<'_>) {
    let objects = if run.is_preview() { preview(run).await } else { write_all(run).await };
    objects.inspect(|objects| print::list(run, objects));
}

async fn preview(run: &Run<'_>) -> Option<Vec<Bytes>> {
    let mut objects = Vec::new();
    let keep = |_: &_, _: Option<&_>, preview: Preview| {
        objects.extend(run.prints_objects().then(|| preview.after.to_string().into()))
    };
    dry_run(run, keep).await.then_some(objects)
}

/// Plans, checks and runs. Kinds that a controller registers later go through all three in a round of their own.
async fn write_all(run: &Run<'_>) -> Option<Vec<Bytes>> {
    let bundle = load::load(run);
    let (mut objects, mut skipped, mut since) = (bundle.objects, bundle.skipped, run.cluster.started);
    let (mut written, mut errors) = (None::<Vec<Bytes>>, 0);
    loop {
        let early = EarlyReads::start(run, &objects);
        let (Resolved { mut steps, unserved }, early) = join(resolve::resolve(run, objects, since), early).await;
        prepare::prepare(run, &mut steps).await;
        let found = checks::check(run, &steps, early).await;
        if !bundle.complete || run.report.errors() > errors {
            return written;
        }
        load::report_skipped(run, &std::mem::take(&mut skipped));
        written.get_or_insert_default().extend(execute::execute(run, &steps, &found).await);
        if unserved.is_empty() {
            return written;
        }
        let Some(served_since) = until_any_is_served(run, &unserved).await else {
            give_up_on(run, &unserved);
            return written;
        };
        (objects, since, errors) = (unserved, served_since, run.report.errors());
    }
}

/// Returns a moment from which discovery lists one of the kinds.
async fn until_any_is_served(run: &Run<'_>, objects: &[Object]) -> Option<Instant> {
    let kinds: BTreeSet<_> = objects.iter().map(|object| (&object.id.api_version, &object.id.kind)).collect();
    let _waiting: Vec<_> =
        kinds.iter().map(|(api_version, kind)| Waiting::on(format!("the kind {kind} in {api_version}"))).collect();
    let poll = Poll::new(run.cluster.timeout);
    loop {
        let since = Instant::now();
        for (api_version, kind) in &kinds {
            let listed = run.cluster.resources(api_version, since).await.unwrap_or_default();
            if listed.iter().any(|resource| resource.kind == **kind && !resource.name.contains('/')) {
                return Some(since);
            }
        }
        if !poll.again().await {
            return None;
        }
    }
}

fn give_up_on(run: &Run, objects: &[Object]) {
    let outcomes = run.report.plan(objects.len());
    for (index, object) in objects.iter().enumerate() {
        let cause = format!("the server still does not serve {} in {}", object.id.kind, object.id.api_version);
        run.report.problem(
            applycrd_core::problem::Problem::failure(
                cause,
                "check the controller that should register it, or raise --timeout",
            )
            .stopping("apply", &object.subject()),
        );
        outcomes.done(index, &object.id, Action::Failed);
    }
}
