//! Finds out whether the API servers behind one address all store at the same version.
//!
//! Each hears of a CRD's change by itself, and one that is late stores at the old version and
//! answers 200. But an empty patch raises an object's `resourceVersion` only if the server would
//! store other bytes. So repeated empty patches of one object change nothing while the servers agree,
//! and flip it back and forth while they do not.

use std::rc::Rc;

use applycrd_core::crd::Revision;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Resource;
use applycrd_core::plan::request::Request;
use applycrd_core::plan::request::migration::is_stored_differently;
use serde_json::Value;

use super::migration::Migrator;
use crate::cluster::time::Poll;
use crate::cluster::{self, Form};
use crate::report::Waiting;
use crate::write::RequestSink;

/// How many objects are patched side by side, so that several connections are in use.
const OBJECTS: u32 = 8;
/// How many patches repeat an earlier one, over all those objects. One server in three that is late
/// goes unnoticed less than once in 100,000 times, if the requests are spread evenly.
const REPEATS: usize = 32;

/// Waits until patches of a few of the objects show no disagreement. Returns how many objects it
/// has rewritten. `live` is the CRD.
pub async fn until_servers_agree(
    migrator: &Migrator<'_>,
    resource: &Rc<Resource>,
    live: &Rc<Value>,
) -> Result<usize, Problem> {
    let cluster = migrator.cluster;
    if !cluster.mode.is_live() {
        return Ok(0);
    }
    let storage = &migrator.migration.storage;
    let _waiting = Waiting::on(format!(
        "every API server to store {} at {storage}",
        resource.name()
    ));
    let poll = Poll::new(cluster.timeout);
    let collection = resource.all();
    let mut rewritten = 0;
    loop {
        let mut objects = Vec::<Value>::new();
        let mut pages = cluster.pages(&collection, Form::Metadata).of_size(OBJECTS);
        pages.next(|object| objects.push(object)).await?;
        if objects.is_empty() || !migrator.has_spec_of(&Revision::of(live)).await? {
            return Ok(rewritten);
        }
        rewritten = objects.len();
        let repeats = REPEATS.div_ceil(objects.len());
        let probes = objects.iter().map(|object| {
            let rewrite = migrator
                .migration
                .rewrite(resource, object, live)
                .wanting_object();
            let probe = migrator.migration.probe(resource, object, live);
            flips(migrator, [rewrite, probe], repeats)
        });
        let mut disagree = false;
        for result in cluster.run_all(probes).await {
            disagree |= result?;
        }
        if !disagree {
            return Ok(rewritten);
        }
        if !poll.again().await {
            return Err(Problem::failure(
                format!("some API server behind this address does not store at {storage} yet"),
                "storedVersions is as it was; check that every API server is healthy, and run the command again",
            ));
        }
    }
}

/// Whether repeating the probe after the rewrite changes how the object is stored. A patch that fails
/// shows nothing here, and is reported by the pass over all objects that follows.
async fn flips(
    migrator: &Migrator<'_>,
    [rewrite, probe]: [Request; 2],
    repeats: usize,
) -> Result<bool, Problem> {
    let mut last: Option<Value> = None;
    for _ in 0..=repeats {
        let brief = migrator.cluster.with_short_timeout();
        let request = if last.is_none() { &rewrite } else { &probe };
        let Ok(reply) = migrator.sender.send(&brief, request).await?.result else {
            return Ok(false);
        };
        let object = cluster::parse(&reply.body)?;
        if last.is_some_and(|last| is_stored_differently(&last, &object)) {
            return Ok(true);
        }
        last = Some(object);
    }
    Ok(false)
}
