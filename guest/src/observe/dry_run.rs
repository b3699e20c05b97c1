//! Works out what a write would do: on the server where it can validated, and here where it cannot yet.

use std::cell::RefCell;
use std::collections::HashMap;

use applycrd_core::check::dry_run;
use applycrd_core::check::dry_run::{Bundled, Preview};
use applycrd_core::fields::predict::Prediction;
use applycrd_core::fields::update::Update;
use applycrd_core::fields::{content, simulate, update};
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::json::Json;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::{Mode, Strategy, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::snapshot::trial::Validated;
use applycrd_core::snapshot::{Entry, Live};
use serde_json::{Value, json};

use crate::cluster;
use crate::cluster::{Cluster, Form};
use crate::observe::schemas::Schemas;
use crate::write::{DryRuns, Unwritten, Writer, Written};

pub struct DryRunner<'a> {
    writing: &'a WriteOptions,
    bundled: Bundled,
    warn: fn(Problem),
    schemas: Schemas,
    /// By the name of each CRD, the versions that the server already judges as the input would have it.
    current_versions: RefCell<HashMap<String, Vec<String>>>,
}

impl<'a> DryRunner<'a> {
    pub fn new(writing: &'a WriteOptions, bundled: Bundled, warn: fn(Problem)) -> Self {
        Self {
            writing,
            bundled,
            warn,
            schemas: Schemas::default(),
            current_versions: RefCell::default(),
        }
    }

    pub async fn run(&self, cluster: &Cluster, entry: &Entry) -> Result<Preview, Unwritten> {
        let (writing, object) = (&*entry.writing(self.writing), &entry.object);
        if cluster.mode == Mode::ReadOnly {
            return self.predict(cluster, entry).await;
        }
        let is_new =
            |need: Option<&Entry>| need.is_some_and(|need| matches!(need.live, Live::Absent));
        if cluster.mode.is_offline()
            || is_new(entry.crd.as_deref())
            || is_new(entry.namespace.as_deref()) && entry.stage == Stage::Custom
        {
            return self
                .locally(cluster, entry, Value::Null, object.value())
                .await;
        }
        let (live, before) = read(cluster, entry).await?;
        if writing.strategy == Strategy::Create && !before.is_null() {
            return Ok(Preview {
                after: before.clone(),
                before,
                validated: Validated::ByServer,
            });
        }
        let update = (!before.is_null()).then(|| update::prepare(object.value(), &before, writing));
        let simulated = || {
            update.as_ref().map_or_else(
                || object.value(),
                |update| simulate::result(writing.strategy, update, &before),
            )
        };
        // A `Writer` gives this warning itself.
        let warn_of_staying = || {
            update
                .iter()
                .filter_map(|update| update.staying_fields(object))
                .for_each(self.warn)
        };
        if entry
            .upgrade
            .as_ref()
            .is_some_and(|upgrade| upgrade.is_beyond_server())
        {
            return self
                .locally(cluster, entry, before.clone(), simulated())
                .await;
        }
        let server = Updates {
            cluster,
            entry,
            writing,
        };
        if self.has_new_schema(entry) {
            let after = server
                .under_old_schema(update.as_ref(), &live)
                .await?
                .unwrap_or_else(simulated);
            warn_of_staying();
            return self.locally(cluster, entry, before.clone(), after).await;
        }
        let is_unread = matches!(live, Live::Failed(_));
        let result =
            match &update {
                Some(update)
                    if update
                        .ownership
                        .as_ref()
                        .is_some_and(|ownership| ownership.needs_rewrite()) =>
                {
                    server
                        .with_adoption(update, &before)
                        .await
                        .inspect(|_| warn_of_staying())
                        .map_err(Unwritten::from)
                }
                _ => match Writer::new(cluster, &DryRuns, writing, entry, Form::Whole)
                    .warning_to(self.warn)
                    .write(live)
                    .await
                {
                    Ok(Written {
                        action: Action::Configured,
                        object: Some(json),
                    }) if is_unread => {
                        (self.warn)(object.warning(
                            "exists, and may not be read, so all of it is shown as changed",
                        ));
                        let before =
                            json!({"apiVersion": object.id.api_version, "kind": object.id.kind});
                        return Ok(Preview {
                            before,
                            after: cluster::parse(&json)?,
                            validated: Validated::ByServer,
                        });
                    }
                    Ok(written) => Ok(written
                        .object
                        .map(|json| cluster::parse(&json))
                        .transpose()?
                        .unwrap_or_else(simulated)),
                    Err(unwritten) => Err(unwritten),
                },
            };
        match result {
            Ok(after) => Ok(Preview {
                before,
                after,
                validated: Validated::ByServer,
            }),
            // The server has decoded the object by then, so its fields and types are sound.
            Err(Unwritten::Rejected(error)) if self.bundled.is_lacking(entry, &error) => {
                self.locally(cluster, entry, before.clone(), simulated())
                    .await
            }
            Err(unwritten) => Err(unwritten),
        }
    }

    async fn predict(&self, cluster: &Cluster, entry: &Entry) -> Result<Preview, Unwritten> {
        let (live, before) = read(cluster, entry).await?;
        if let Live::Failed(error) = live {
            return Err(error.into());
        }
        let schema = if before.is_null() {
            None
        } else {
            self.schemas.schema(cluster, entry).await
        };
        let Prediction { after, conflict } =
            entry.predict(&before, schema.as_deref(), self.writing);
        conflict.map_or(
            Ok(Preview {
                before,
                after,
                validated: Validated::FormOnly,
            }),
            |conflict| Err(conflict.into()),
        )
    }

    /// Whether the input changes the schema that the server would judge the entry by.
    pub fn has_new_schema(&self, entry: &Entry) -> bool {
        let Some(crd) = &entry.crd else { return false };
        let mut known = self.current_versions.borrow_mut();
        let current = known.entry(crd.object.id.name.clone());
        let current =
            current.or_insert_with(|| dry_run::current_versions(crd, self.writing.strategy));
        !current.contains(&entry.target.resource.api.version)
    }

    pub async fn locally(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        before: Value,
        mut after: Value,
    ) -> Result<Preview, Unwritten> {
        let Some(validator) = self.schemas.validator(cluster, entry).await else {
            if entry.object.id.is("", "Secret") && !cluster.mode.is_offline() {
                content::encode_string_data(&mut after);
            }
            return Ok(Preview {
                before,
                after,
                validated: Validated::FormOnly,
            });
        };
        let mut problems = dry_run::admit(
            entry,
            &validator,
            &before,
            &mut after,
            self.writing.validation,
        );
        let error = problems.pop_if(|last| last.is_error());
        problems.into_iter().for_each(self.warn);
        if let Some(error) = error {
            return Err(error.into());
        }
        if cluster.mode.is_offline() {
            after = entry.object.value();
        }
        Ok(Preview {
            before,
            after,
            validated: Validated::BySchema,
        })
    }
}

/// The live object, or null. If its version is not served yet, it is read at one that is.
pub async fn read(cluster: &Cluster, entry: &Entry) -> Result<(Live, Value), ApiError> {
    let live = match &entry.live {
        Live::Unread => cluster
            .get_json_if_served(&entry.target, Form::Whole)
            .await
            .into(),
        live => live.clone(),
    };
    let mut before = if let Live::Present(json) | Live::Settled(Some(json)) = &live {
        cluster::parse(json)?
    } else {
        Value::Null
    };
    if let (Live::Absent, Some(upgrade)) = (
        &live,
        entry.crd.as_ref().and_then(|crd| crd.upgrade.as_ref()),
    ) {
        let crd = &upgrade.before;
        if let Some(version) = crd
            .readable()
            .filter(|_| !crd.serves(&entry.target.resource.api.version))
        {
            let target = crd.resource(version).object(&entry.object.id);
            before = cluster
                .get_if_served(&target, Form::Whole)
                .await?
                .unwrap_or_default();
        }
    }
    Ok((live, before))
}

/// The dry runs of one update that a plain write cannot stand in for.
struct Updates<'a> {
    cluster: &'a Cluster,
    entry: &'a Entry,
    writing: &'a WriteOptions,
}

impl Updates<'_> {
    async fn send(&self, method: Method, body: &Value) -> Result<Value, ApiError> {
        let request = Request::new(
            &self.entry.target,
            method,
            body.to_string().into(),
            self.writing,
        )
        .wanting_object();
        cluster::parse(&self.cluster.dry_run(&request).await.result?.body)
    }

    /// An apply that conflicts only where the real one would, after it has adopted our earlier updates.
    async fn apply(&self, update: &Update) -> Result<Value, ApiError> {
        let adopted = update
            .ownership
            .iter()
            .flat_map(|ownership| &ownership.adopted);
        let is_ours = |owner: &String| adopted.clone().any(|manager| manager == owner);
        let force = self.writing.forces(&self.entry.object.id);
        let mut result = match self.send(Method::Apply { force }, &update.body).await {
            Err(ApiError {
                reason: Reason::FieldsOwned(owners),
                ..
            }) if owners.iter().all(is_ours) => {
                self.send(Method::Apply { force: true }, &update.body).await
            }
            result => result,
        }?;
        if let Some(ownership) = &update.ownership {
            simulate::drop_abandoned(&mut result, &update.body, ownership);
        }
        Ok(result)
    }

    /// A dry run cannot keep the adoption that the real apply starts with, so its effect goes in a merge patch.
    async fn with_adoption(&self, update: &Update, live: &Value) -> Result<Value, ApiError> {
        let mut result = match self.apply(update).await {
            Err(error) if error.reason == Reason::Invalid => {
                simulate::result(Strategy::ServerSide, update, live)
            }
            result => result?,
        };
        for field in ["managedFields", "resourceVersion", "generation"] {
            result.set(&["metadata", field], live["metadata"][field].clone());
        }
        if let Some(metadata) = result["metadata"].as_object_mut() {
            metadata.retain(|_, value| !value.is_null());
        }
        self.send(Method::MergePatch, &simulate::merge_patch(live, &result))
            .await
    }

    /// The server still knows the conflicts and merges lists best, where the old schema lets the object through.
    async fn under_old_schema(
        &self,
        update: Option<&Update>,
        live: &Live,
    ) -> Result<Option<Value>, ApiError> {
        let (Some(update), Live::Present(_), Strategy::ServerSide) =
            (update, live, self.writing.strategy)
        else {
            return Ok(None);
        };
        match self.apply(update).await {
            Ok(merged) => Ok(Some(merged)),
            Err(error)
                if error.reason == Reason::Immutable
                    && self.writing.may_recreate(&self.entry.object.id) =>
            {
                Err(error)
            }
            Err(error) if error.is_invalid() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
