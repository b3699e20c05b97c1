//! Reads one object, and says whether it needs a write.

use applycrd_core::api_error::ApiError;
use applycrd_core::options::{Strategy, Writing};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;

use super::schemas::Schemas;
use crate::cluster::{Cluster, Form};

pub struct Reader<'a> {
    pub writing: &'a Writing,
    pub schemas: Schemas,
    /// Whether even an object that needs no write will be printed, or is part of a digest.
    pub keeps_objects: bool,
}

impl<'a> Reader<'a> {
    pub fn new(writing: &'a Writing, keeps_objects: bool) -> Self {
        Self { writing, schemas: Schemas::default(), keeps_objects }
    }

    pub async fn read(&self, cluster: &Cluster, entry: &Entry) -> Live {
        self.assess(cluster, entry, cluster.fetch(&entry.target, Form::Whole).await).await
    }

    pub async fn assess(&self, cluster: &Cluster, entry: &Entry, answer: Result<Option<Bytes>, ApiError>) -> Live {
        let json = match Live::from(answer) {
            Live::Present(json) if !self.writing.always_write && !cluster.dry_run => json,
            other => return other,
        };
        let schema = match self.writing.strategy {
            Strategy::ServerSide => self.schemas.schema(cluster, entry).await,
            _ => None,
        };
        let no_op = entry.is_no_op(&json, schema.as_deref(), self.writing);
        if no_op { Live::Settled(self.keeps_objects.then_some(json)) } else { Live::Present(json) }
    }
}
