//! Reads objects, and says whether each needs a write.

use std::collections::{BTreeMap, HashMap};

use applycrd_core::crd::Definition;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::options::{ApplyOptions, Strategy};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;
use futures::future::join;
use futures::{StreamExt, stream};

use super::early::EarlyReads;
use super::schemas::Schemas;
use crate::cluster::{Cluster, Form};

/// Fewer objects of one collection than this are read in one round trip anyway.
const FEWEST_LISTED: usize = 32;
/// How many collections are listed at once. Each holds a page in memory.
const LISTS_AT_ONCE: usize = 8;

/// Reads the live objects of an apply, and finds those that a write would not change.
pub struct Reader<'a> {
    /// The flags of the apply.
    pub options: &'a ApplyOptions,
    /// The schemas by which custom resources are compared with their manifests.
    pub schemas: Schemas,
    /// Whether even an object that needs no write is printed, judged by policy, or part of a digest.
    pub keeps_objects: bool,
}

impl<'a> Reader<'a> {
    /// Makes a reader with no schemas cached.
    pub fn new(options: &'a ApplyOptions, keeps_objects: bool) -> Self {
        Self {
            options,
            schemas: Schemas::default(),
            keeps_objects,
        }
    }

    /// Gets one object, and assesses it.
    pub async fn read(&self, cluster: &Cluster, entry: &Entry) -> Live {
        self.assess(
            cluster,
            entry,
            cluster.get_json_if_served(&entry.target, Form::Whole).await,
        )
        .await
    }

    /// Sets each entry's `live`, by a list where a collection has many. An object whose read fails
    /// with a transient error stays unread.
    pub async fn read_all(
        &self,
        cluster: &Cluster,
        entries: impl Iterator<Item = &mut Entry>,
        early: &EarlyReads<'_>,
    ) {
        let mut collections = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            let api = &entry.target.resource.api;
            let namespace = entry.target.namespace.clone();
            collections
                .entry((api.api_version.clone(), api.plural.clone(), namespace))
                .or_default()
                .push(entry);
        }
        // A list would show the guest, and the server's audit log, Secrets that are not the
        // input's.
        let is_worth_a_list = |entries: &Vec<&mut Entry>| {
            entries.len() >= FEWEST_LISTED && !entries[0].object.id.is("", "Secret")
        };
        let (many, few): (Vec<_>, Vec<_>) = collections.into_values().partition(is_worth_a_list);
        let get_each = async |entries: Vec<&mut Entry>| {
            let get = async |entry: &mut Entry| {
                let answer = early.fetch(cluster, &entry.target).await;
                if !answer.as_ref().is_err_and(ApiError::is_transient) {
                    entry.live = self.assess(cluster, entry, answer).await;
                }
            };
            stream::iter(entries)
                .for_each_concurrent(cluster.concurrency, get)
                .await;
        };
        let lists = stream::iter(many).for_each_concurrent(LISTS_AT_ONCE, async |entries| {
            get_each(self.list(cluster, entries).await).await
        });
        join(lists, get_each(few.into_iter().flatten().collect())).await;
    }

    /// Reads entries of one collection by a list, and returns those that are still to be read.
    async fn list<'e>(
        &self,
        cluster: &Cluster,
        mut entries: Vec<&'e mut Entry>,
    ) -> Vec<&'e mut Entry> {
        let collection = entries[0].target.collection();
        let places: HashMap<_, _> = entries
            .iter()
            .map(|entry| entry.object.id.name.clone())
            .zip(0..)
            .collect();
        let assess = async |name: String, json| {
            let entry: &mut &mut Entry = &mut entries[places[&name]];
            entry.live = self.assess(cluster, entry, Ok(Some(json))).await;
        };
        let is_complete = cluster
            .without_retries()
            .get_by_listing(
                &collection,
                &places.keys().cloned().collect(),
                Form::Whole,
                assess,
            )
            .await
            == Ok(true);
        entries.retain(|entry| matches!(entry.live, Live::Unread));
        if is_complete {
            for entry in entries.drain(..) {
                entry.live = Live::Absent;
            }
        }
        entries
    }

    /// Turns the answer to a read into a `Live`, which is `Unchanged` if a live run can skip the
    /// write.
    pub async fn assess(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        answer: Result<Option<Bytes>, ApiError>,
    ) -> Live {
        let json = match Live::from(answer) {
            Live::Present(json) if !self.options.always_write && cluster.mode.is_live() => json,
            other => return other,
        };
        let schema = match self.options.writing.strategy {
            Strategy::ServerSide => self.schemas.schema(cluster, entry).await,
            _ => None,
        };
        let no_op = entry.is_no_op(&json, schema.as_deref(), &self.options.writing);
        if no_op && !(self.options.upgrade.migrate && awaits_migration(entry, &json)) {
            Live::Unchanged(self.keeps_objects.then_some(json))
        } else {
            Live::Present(json)
        }
    }
}

/// Whether the entry is a CRD with objects at a version that it no longer serves.
fn awaits_migration(entry: &Entry, live: &[u8]) -> bool {
    let Some(new) = &entry.object.defines else {
        return false;
    };
    Definition::of(&serde_json::from_slice(live).unwrap_or_default()).has_stored_unserved_by(new)
}
