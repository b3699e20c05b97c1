//! Looks at the stored objects before a CRD changes under them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Run, migration};
use crate::api::Form;
use crate::boundary::Verb;
use crate::crd::changes::{self, Change, Effect};
use crate::crd::validate::Validator;
use crate::crd::{Definition, bridge, loss, readiness, schema_of};
use crate::fields::ownership;
use crate::manifest::{Identity, Object};
use crate::plan::resource::Resource;
use crate::problem::{Problem, Sample, Severity, counted};

/// More fields than this are not worth a message each.
const MAX_FIELDS: usize = 50;

#[derive(Default)]
pub struct Verdict {
    /// Objects must be rewritten before the new CRD can go in.
    pub migrates: bool,
    /// That must end before the workloads change, since the new ones have no webhook.
    pub needs_live_webhook: bool,
    /// The server would not take the new CRD as it is, even in a dry run.
    pub beyond_server: bool,
    /// How many refusals were reported.
    pub refusals: usize,
}

/// Reports refusals and warnings.
pub async fn check(run: &Run<'_>, object: &Object, live: &Value) -> Verdict {
    let new = object.value();
    let (before, after) = (Definition::of(live), Definition::of(&new));
    let errors = std::cell::Cell::new(0);
    let report = |problem: Problem| {
        errors.update(|count| count + usize::from(problem.severity == Severity::Refusal));
        run.report.problem(problem);
    };
    let refusal = || object.cannot(Severity::Refusal, "upgrade");

    let rescoped = before.namespaced != after.namespaced;
    if rescoped {
        let hint = "the server cannot do that in place: export the objects, delete the CRD, apply it anew and create them again";
        report(refusal().cause("its scope changes between Namespaced and Cluster").hint(hint));
    }
    let dropped = before.dropped_by(&after);
    if !dropped.is_empty() && !run.job.migrate {
        let cause = format!("it drops {}, at which objects may still be stored", dropped.join(" and "));
        report(refusal().cause(cause).hint(format!("add --migrate to rewrite them at {} first", after.storage())));
    }
    let unserved: Sample = before.served().filter(|version| !after.serves(version)).collect();
    if unserved.count > 0 {
        report(
            object
                .warning(format!("stops serving {unserved}"))
                .hint("move its clients and manifests to a served version"),
        );
    }

    let mut migrates = !dropped.is_empty();
    if readiness::was_established(live) && !rescoped {
        let mut findings = Findings::default();
        for (from, to) in version_pairs(&before, &after) {
            findings.compare(run, &before, &from, &schema_of(live, &from), &schema_of(&new, &to)).await;
        }
        findings.problems(run, object, "upgrade").into_iter().for_each(&report);
        if !migrates && unserved.count > 0 {
            let stale = stale_ownership(run, &before, &after).await;
            migrates = stale.count > 0 && run.job.migrate;
            let cause = format!(
                "a removed version is named in the managedFields of {}: {stale}",
                counted(stale.count, "object")
            );
            let warning = object
                .warning("may break server-side apply of its objects")
                .cause(cause)
                .hint("add --migrate to repair them");
            Some(warning).filter(|_| stale.count > 0 && !migrates).into_iter().for_each(&report);
        }
    }
    if migrates && run.job.migrate && !run.is_preview() {
        let crd = Resource::crds(object.id.version()).named(&before.name);
        migration::demand(run, &crd, &before)
            .await
            .err()
            .into_iter()
            .for_each(|denial| report(denial.stopping("migrate", object)));
    }
    Verdict {
        migrates,
        needs_live_webhook: migrates && bridge::keeps_live_webhook(&before, &after),
        beyond_server: rescoped || !dropped.is_empty(),
        refusals: errors.get(),
    }
}

/// Each version to read objects at now, beside a version whose new schema will prune them.
fn version_pairs(before: &Definition, after: &Definition) -> Vec<(String, String)> {
    let target = after.storage();
    let mut pairs = Vec::new();
    for stored in &before.stored_versions {
        let visible = if before.serves(stored) { stored } else { before.readable().unwrap_or(stored) };
        let stays = after.version(stored).is_some();
        // Read through a webhook, another version says nothing about this one.
        if stays && (visible == stored || !before.converts_by_webhook) {
            pairs.push((visible.to_owned(), stored.clone()));
        }
        // Without a webhook, the next write only relabels an object and prunes it by the storage version's schema.
        if stored != target && !after.converts_by_webhook && (!stays || before.storage() != target) {
            let converted = bridge::keeps_live_webhook(before, after) && before.serves(target);
            pairs.push((if converted { target } else { visible }.to_owned(), target.to_owned()));
        }
    }
    pairs.sort();
    pairs.dedup();
    pairs
}

/// For `migrate`: what rewriting at the live storage version would prune.
pub async fn check_migration(run: &Run<'_>, object: &Object, live: &Value) -> Vec<Problem> {
    let crd = Definition::of(live);
    let mut findings = Findings::default();
    let visible = |stored: &&String| *stored != crd.storage() && crd.serves(stored) && !crd.converts_by_webhook;
    for stored in crd.stored_versions.iter().filter(visible) {
        findings.compare(run, &crd, stored, &schema_of(live, stored), &schema_of(live, crd.storage())).await;
    }
    findings.problems(run, object, "migrate")
}

/// With the inspecting bridge in place: what the new schema would prune from objects as the webhook converts them.
pub async fn check_converted(run: &Run<'_>, object: &Object, old: &Value) -> Result<(), Problem> {
    let new = object.value();
    let (before, after) = (Definition::of(old), Definition::of(&new));
    let (old_schema, new_schema) = (schema_of(old, before.storage()), schema_of(&new, after.storage()));
    let mut findings = Findings::default();
    let all = Resource::defined_by(&after, after.storage()).all();
    run.api.each(&all, Form::Whole, |instance| findings.note_losses(&instance, &old_schema, &new_schema)).await?;
    let mut problems = findings.problems(run, object, "upgrade");
    let last = problems.pop();
    run.report.problems(problems);
    last.map_or(Ok(()), |last| {
        let state = format!("the CRD now has both releases' versions and still stores at {}", before.storage());
        Err(Problem { hint: last.hint.map(|hint| format!("{hint}\nno object was rewritten: {state}")), ..last })
    })
}

async fn stale_ownership(run: &Run<'_>, before: &Definition, after: &Definition) -> Sample {
    let mut stale = Sample::default();
    let Some(all) = before.readable().map(|version| Resource::defined_by(before, version).all()) else { return stale };
    if before.served().any(|version| after.version(version).is_none()) && run.permits(&all, Verb::List) {
        let visit = |instance: Value| {
            if ownership::relabel(&instance, |version| after.version(version).is_none(), "").is_some() {
                stale.add(Identity::of(&instance).short());
            }
        };
        // Failing to look costs only a warning.
        run.api.each(&all, Form::Metadata, visit).await.ok();
    }
    stale
}

#[derive(Default)]
struct Findings {
    /// For each field that would lose values, the objects that hold one.
    losses: BTreeMap<String, Sample>,
    /// The objects that break a new rule, and the first such breach.
    breakers: Option<(Sample, String)>,
    relisted: Sample,
    /// Changes whose effect is unknown, and why.
    unchecked: Option<(Vec<Change>, String)>,
}

impl Findings {
    async fn compare(&mut self, run: &Run<'_>, crd: &Definition, version: &str, old: &Value, new: &Value) {
        let mut changes = changes::between(old, new);
        changes.retain(|change| change.may_lose_values() || change.may_reject_values());
        if changes.is_empty() {
            return;
        }
        changes.iter().filter(|change| change.effect == Effect::Relisted).for_each(|change| self.relisted.add(change));
        let may_lose = changes.iter().any(Change::may_lose_values);
        let all = Resource::defined_by(crd, version).all();
        let listed = if !crd.serves(version) {
            Err(format!("{version} is not served"))
        } else if !run.permits(&all, Verb::List) {
            let denial = may_lose.then(|| run.demand(&all, &[Verb::List]).err()).flatten();
            Err(denial.and_then(|denial| denial.cause).unwrap_or("policy does not allow it".into()))
        } else {
            // Compiling a large schema takes a while, and most CRDs of a bundle have no objects.
            let tightens = changes.iter().any(Change::may_reject_values);
            let validators = std::cell::LazyCell::new(|| [old, new].map(|schema| Validator::new(schema.clone())));
            let mut found = Self::default();
            let visit = |instance: Value| {
                may_lose.then(|| found.note_losses(&instance, old, new));
                tightens.then(|| found.note_breach(&instance, &validators));
            };
            let listed = run.api.each(&all, Form::Whole, visit).await;
            // Each comparison sees the same objects, so counts must not add up.
            self.losses.append(&mut found.losses);
            self.breakers = found.breakers.or(self.breakers.take());
            listed.map_err(|error| error.to_string())
        };
        if let Err(why) = listed {
            self.unchecked.get_or_insert((Vec::new(), why)).0.extend(changes);
        }
    }

    fn note_losses(&mut self, instance: &Value, old: &Value, new: &Value) {
        for field in loss::lost_fields(instance, old, new) {
            if self.losses.len() < MAX_FIELDS || self.losses.contains_key(&field) {
                self.losses.entry(field).or_default().add(Identity::of(instance).short());
            }
        }
    }

    fn note_breach(&mut self, instance: &Value, [old, new]: &[Validator; 2]) {
        let errors = |validator: &Validator| validator.admit(&mut instance.clone(), None).errors;
        let mut breaches = errors(new);
        let earlier = if breaches.is_empty() { Vec::new() } else { errors(old) };
        breaches.retain(|breach| !earlier.contains(breach));
        if let Some(breach) = breaches.into_iter().next() {
            self.breakers.get_or_insert((Sample::default(), breach)).0.add(Identity::of(instance).short());
        }
    }

    fn problems(self, run: &Run, object: &Object, verb: &str) -> Vec<Problem> {
        let harm = |cause: String, remedy: &str| match run.job.allow_unsafe {
            true => object.warning("may lose stored values, as --allow-unsafe permits").cause(cause),
            false => object
                .cannot(Severity::Refusal, verb)
                .cause(cause)
                .hint(format!("{remedy}, or consent with --allow-unsafe")),
        };
        let mut problems = Vec::new();
        for (field, holders) in &self.losses {
            let cause =
                format!("{field} would lose its value in {}: {holders}", counted(holders.count, "stored object"));
            problems.push(harm(cause, "keep the field in the CRD, move the values out of these objects first"));
        }
        if let Some((changes, why)) = self.unchecked {
            let lossy: Sample = changes.iter().filter(|change| change.may_lose_values()).collect();
            problems.push(if lossy.count > 0 {
                let cause = format!("it removes or retypes {lossy}, and the stored objects cannot be listed: {why}");
                harm(cause, "allow this user and policy to list them in all namespaces")
            } else {
                object
                    .warning("has tighter rules that its objects were not checked against")
                    .cause(format!("they cannot be listed: {why}"))
            });
        }
        if let Some((breakers, breach)) = self.breakers {
            let warning = object.warning(format!(
                "has a tighter rule, broken by {}: {breakers}",
                counted(breakers.count, "stored object")
            ));
            problems.push(warning.cause(breach).hint("correct them, or the server may refuse their next update"));
        }
        if self.relisted.count > 0 {
            let warning = object.warning(format!("changes the list type or keys of {}", self.relisted));
            problems.push(warning.hint("server-side apply will merge these lists differently"));
        }
        problems
    }
}
