//! Rewrites every stored object at the storage version, and only then trims `status.storedVersions`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};

use super::{Run, failure, ready};
use crate::api::time::Poll;
use crate::api::{ApiError, Form, Write, WriteOptions};
use crate::boundary::Verb;
use crate::crd::Definition;
use crate::fields::ownership;
use crate::manifest::Identity;
use crate::plan::resource::{Resource, Target};
use crate::problem::{Problem, counted};
use crate::report::{self, Waiting};

/// Not the user's manager, whose next apply would adopt whatever this one owns.
const MANAGER: &str = "applycrd-migrate";
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const MAX_FAILURES_LISTED: usize = 100;

fn status_of(crd: &Target) -> Target {
    Target { subresource: Some("status"), ..crd.clone() }
}

fn instances(crd: &Definition) -> Result<Rc<Resource>, Problem> {
    let version = crd
        .readable()
        .ok_or_else(|| failure("it serves no version", "serve one, so that its objects can be reached"))?;
    Ok(Resource::defined_by(crd, version))
}

/// Asks policy about the whole migration.
pub async fn demand(run: &Run<'_>, target: &Target, crd: &Definition) -> Result<(), Problem> {
    let resource = instances(crd)?;
    run.demand(&status_of(target), &[Verb::Patch])?;
    run.demand(&resource.all(), &[Verb::List])?;
    let verbs = [Verb::Get, Verb::Patch];
    let mut allowed = Ok(());
    if !verbs.iter().all(|verb| run.permits(&resource.all(), *verb)) {
        let visit = |object: Value| {
            if allowed.is_ok() {
                allowed = run.demand(&resource.object(&Identity::of(&object)), &verbs);
            }
        };
        run.api.each(&resource.all(), Form::Metadata, visit).await?;
    }
    allowed
}

async fn read(run: &Run<'_>, target: &Target) -> Result<(Definition, Value), Problem> {
    let crd = run.api.get(target, Form::Whole).await?.ok_or_else(|| failure("it does not exist", "check its name"))?;
    Ok((Definition::of(&crd), crd["metadata"].clone()))
}

/// `is_retired` picks the versions that `managedFields` must stop naming.
pub async fn migrate(run: &Run<'_>, target: &Target, is_retired: impl Fn(&str) -> bool) -> Result<(), Problem> {
    let (crd, metadata) = read(run, target).await?;
    let resource = instances(&crd)?;
    ready::until_storing(run, &crd, &resource.version).await?;

    let rewriter = Rewriter { run, resource: &resource, is_retired: &is_retired };
    let mut pages = run.api.pages(&resource.all(), Form::Metadata);
    let (mut done, mut failed, mut failures, mut shown) = (0, 0, Vec::new(), Instant::now());
    loop {
        let _waiting = Waiting::on(format!("the migration of {} ({done} rewritten)", crd.name));
        let mut page = Vec::new();
        if !pages.next(|object| page.push(rewriter.patch_for(&object))).await? {
            break;
        }
        let tasks = page.into_iter().map(async |(id, patch)| (rewriter.rewrite(&id, patch).await, id));
        let mut results = std::pin::pin!(run.each(tasks));
        while let Some((result, id)) = results.next().await {
            done += usize::from(result.is_ok());
            failed += usize::from(result.is_err());
            failures.extend(
                result.err().filter(|_| failed <= MAX_FAILURES_LISTED).map(|error| format!("{}: {error}", id.short())),
            );
        }
        if shown.elapsed() > PROGRESS_EVERY {
            shown = Instant::now();
            report::note(format!("{}: {done} rewritten so far", crd.name));
        }
    }
    if failed > 0 {
        let cause = format!("{} could not be rewritten:\n{}", counted(failed, "object"), failures.join("\n"));
        return Err(failure(cause, "storedVersions is as it was; mend these and run the command again"));
    }
    let preview = if run.is_preview() { " (dry run)" } else { "" };
    report::note(format!("{}: {} rewritten at {}{preview}", crd.name, counted(done, "object"), crd.storage()));
    trim(run, target, &crd, &metadata).await
}

async fn trim(run: &Run<'_>, target: &Target, migrated: &Definition, before: &Value) -> Result<(), Problem> {
    let poll = Poll::new(run.timeout);
    loop {
        let (crd, metadata) = read(run, target).await?;
        if crd.stored_versions == [migrated.storage()] {
            return Ok(());
        }
        // An injector may touch the CRD meanwhile. What matters is that objects could not be stored at another version.
        if crd.storage() != migrated.storage()
            || crd.stored_versions != migrated.stored_versions
            || metadata["uid"] != before["uid"]
        {
            return Err(failure("its storage version changed during the migration", "run the command again"));
        }
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {"storedVersions": [crd.storage()]}});
        match send(run, &status_of(target), patch.to_string()).await {
            Err(error) if error.is_lost_race() && poll.again().await => {}
            result => return Ok(result?),
        }
    }
}

async fn send(run: &Run<'_>, target: &Target, patch: String) -> Result<(), ApiError> {
    let options = WriteOptions { manager: MANAGER, validation: "Ignore", ..run.write_options(Form::Metadata) };
    run.api.write(Write::Merge, target, patch.into(), options).await.result.map(drop)
}

struct Rewriter<'a> {
    run: &'a Run<'a>,
    resource: &'a Rc<Resource>,
    is_retired: &'a dyn Fn(&str) -> bool,
}

impl Rewriter<'_> {
    /// An empty patch makes the server store the object anew, and cannot undo anyone's change.
    fn patch_for(&self, object: &Value) -> (Identity, String) {
        let patch = ownership::relabel(object, self.is_retired, &self.resource.api_version()).map_or(json!({}), |fields| {
            json!({"metadata": {"managedFields": fields, "resourceVersion": object["metadata"]["resourceVersion"]}})
        });
        (Identity::of(object), patch.to_string())
    }

    async fn rewrite(&self, id: &Identity, mut patch: String) -> Result<(), ApiError> {
        let (target, poll) = (self.resource.object(id), Poll::new(self.run.timeout));
        loop {
            match send(self.run, &target, patch).await {
                Err(error) if error.code() == 404 && !error.is_kind_unserved() => return Ok(()),
                Err(error) if error.is_lost_race() && poll.again().await => {}
                result => return result,
            }
            let Some(object) = self.run.api.get(&target, Form::Metadata).await? else { return Ok(()) };
            patch = self.patch_for(&object).1;
        }
    }
}
