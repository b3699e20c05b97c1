//! Reads the stored objects of a CRD, for the checks that fold over them.

use std::collections::{BTreeMap, HashMap};

use applycrd_core::crd::Definition;
use applycrd_core::guards::upgrade::StoredChecks;
use applycrd_core::guards::upgrade::input_writes::InputWrites;
use applycrd_core::guards::upgrade::stored::{Comparison, Evidence};
use applycrd_core::guards::upgrade::webhook::{OneWay, RoundTrip};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::Reason;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::metadata::Metadata;
use applycrd_core::model::resource::Target;
use applycrd_core::observed::Obstacle;
use applycrd_core::plan::request::migration;
use futures::StreamExt;
use futures::future::try_join;
use serde_json::Value;

use crate::cluster;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form};

/// Gathers the evidence that `checks` asks for from the objects of the live `crd`, with one list for
/// each version.
pub async fn check(cluster: &Cluster, crd: &Definition, checks: StoredChecks) -> Evidence {
    let mut by_version = BTreeMap::<_, Vec<_>>::new();
    for comparison in checks.comparisons {
        by_version
            .entry(comparison.listed_at.clone())
            .or_default()
            .push(comparison);
    }
    let mut evidence = Evidence::untried(checks.untried);
    for (version, mut comparisons) in by_version {
        let listed = match version {
            Some(version) => {
                compare(
                    cluster,
                    &crd.resource(&version).all(),
                    &mut comparisons,
                    &checks.input_writes,
                )
                .await
            }
            None => Err(Obstacle::NotServed("it serves no version".into())),
        };
        for comparison in comparisons {
            evidence.merge(comparison.finish(&listed));
        }
    }
    for mut round_trip in checks.round_trips {
        let tried = try_rewrites(&cluster.as_dry_run(), crd, &mut round_trip).await;
        evidence.merge(round_trip.finish(&tried));
    }
    for mut one_way in checks.one_ways {
        // The release may be what mends the webhook.
        let tried = read_converted(&cluster.with_short_timeout(), crd, &mut one_way).await;
        evidence.merge(one_way.finish(&tried));
    }
    evidence
}

/// Lists the objects at two versions, and shows `one_way` each one at risk before and after
/// conversion.
async fn read_converted(
    cluster: &Cluster,
    crd: &Definition,
    one_way: &mut OneWay,
) -> Result<(), Obstacle> {
    let [from, to] = [&one_way.from, &one_way.to].map(|version| crd.resource(version));
    if !cluster.permits(&Access::list(&from.all())) {
        return Err(Obstacle::NotAllowed(
            "policy does not allow the list".into(),
        ));
    }
    // Both lists have the same order, so only what changes meanwhile falls between their pages.
    let (from, to) = (from.all(), to.all());
    let mut originals = cluster.pages(&from, Form::Whole);
    let mut conversions = cluster.pages(&to, Form::Whole);
    let key = |object: &Value| {
        let metadata = Metadata::of(object);
        [metadata.uid(), metadata.resource_version()].map(str::to_owned)
    };
    let mut at_risk = HashMap::new();
    loop {
        let keep = |object: Value| {
            if one_way.is_at_risk(&object) {
                at_risk.insert(key(&object), object);
            }
        };
        let has_originals = originals.next(keep).await?;
        let pair = |converted: Value| {
            if let Some(original) = at_risk.remove(&key(&converted)) {
                one_way.visit(&original, &converted);
            }
        };
        if !conversions.next(pair).await? && !has_originals {
            break;
        }
    }
    for original in at_risk.into_values() {
        let id = Identity::of(&original);
        let targets = [&from, &to].map(|collection| collection.resource.object(&id));
        if let Some([original, converted]) = read_at_both(cluster, &targets).await? {
            one_way.visit(&original, &converted);
        }
    }
    Ok(())
}

/// Reads one object at two versions, until nobody writes it in between. `None` if it is gone.
async fn read_at_both(
    cluster: &Cluster,
    [from, to]: &[Target; 2],
) -> Result<Option<[Value; 2]>, Obstacle> {
    let poll = Poll::new(cluster.timeout);
    loop {
        let read = |target| cluster.get_or_prove_absent::<Value>(target, Form::Whole);
        let (Some(original), Some(converted)) = try_join(read(from), read(to)).await? else {
            return Ok(None);
        };
        let [first, second] =
            [&original, &converted].map(|object| Metadata::of(object).resource_version());
        // A status that never rests must not hide the rest, so in the end any two reads will do.
        if first == second || !poll.again().await {
            return Ok(Some([original, converted]));
        }
    }
}

/// Lists the collection once, and shows each object to every comparison.
async fn compare(
    cluster: &Cluster,
    collection: &Target,
    comparisons: &mut [Comparison],
    input_writes: &InputWrites,
) -> Result<(), Obstacle> {
    // A list that only serves a warning is no denial for the audit log.
    if !comparisons.iter().any(Comparison::can_lose) && !cluster.permits(&Access::list(collection))
    {
        return Err(Obstacle::NotAllowed("policy does not allow it".into()));
    }
    let visit = |object: Value| {
        for comparison in &mut *comparisons {
            comparison.visit(&object, input_writes);
        }
    };
    cluster.scan(collection, Form::Whole, visit).await
}

/// Rewrites each object as a dry run, and shows `round_trip` the results. Returns the first
/// failure, once all are tried.
async fn try_rewrites(
    cluster: &Cluster,
    crd: &Definition,
    round_trip: &mut RoundTrip,
) -> Result<(), Obstacle> {
    let resource = crd.resource(&round_trip.version);
    let collection = resource.all();
    cluster.demand(&Access::list(&collection))?;
    // Until then, a dry run would convert nothing.
    cluster.until_storage_version(crd).await?;
    let mut pages = cluster.pages(&collection, Form::Whole);
    let mut tried = Ok(());
    let mut page = Vec::<Value>::new();
    while pages.next(|object| page.push(object)).await? {
        let tries = page
            .drain(..)
            .map(|object| try_rewrite(cluster, resource.object(&Identity::of(&object)), object));
        let mut results = std::pin::pin!(cluster.run_each(tries));
        while let Some(result) = results.next().await {
            match result {
                Ok(Some((before, after))) => round_trip.visit(&before, &after),
                Ok(None) => {}
                Err(obstacle) => tried = tried.and(Err(obstacle)),
            }
        }
    }
    tried
}

/// Rewrites one object as a dry run. Returns it before and after, or `None` if it is gone.
async fn try_rewrite(
    cluster: &Cluster,
    target: Target,
    mut before: Value,
) -> Result<Option<(Value, Value)>, Obstacle> {
    if !cluster.permits(&Access::rewrite(&target)) {
        return Err(Obstacle::NotAllowed(format!(
            "policy does not allow a dry-run patch of {}",
            target.id()
        )));
    }
    let poll = Poll::new(cluster.timeout);
    loop {
        let request = migration::round_trip(&target, &before);
        match cluster.dry_run(&request).await.result {
            Ok(after) => return Ok(Some((before, cluster::parse(&after.body)?))),
            Err(error)
                if matches!(error.reason, Reason::Conflict | Reason::NotFound)
                    && poll.again().await => {}
            Err(error) => return Err(error.into()),
        }
        let Some(current) = cluster.get_or_prove_absent(&target, Form::Whole).await? else {
            return Ok(None);
        };
        before = current;
    }
}
