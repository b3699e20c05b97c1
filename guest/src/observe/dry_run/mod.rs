//! Works out what a write would do: by a dry run where the server can validate it, and locally
//! where it cannot yet.

mod updates;

use std::cell::RefCell;
use std::collections::HashMap;

use applycrd_core::check::dry_run;
use applycrd_core::check::dry_run::{Prerequisites, Preview};
use applycrd_core::fields::predict::Prediction;
use applycrd_core::fields::{content, immutable, rejection, simulate, update};
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::{Mode, Strategy, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::snapshot::trial::Validated;
use applycrd_core::snapshot::{Entry, Live};
use serde_json::{Value, json};

use self::updates::UpdateDryRuns;
use crate::cluster;
use crate::cluster::{Cluster, Form};
use crate::observe::schemas::Schemas;
use crate::write::{DryRunSink, WriteError, Writer, Written};

/// Previews writes, and caches the schemas that this needs.
pub struct DryRunner<'a> {
    writing: &'a WriteOptions,
    prerequisites: Prerequisites,
    warn: fn(Problem),
    schemas: Schemas,
    /// By the name of each CRD, the versions that the server already judges as the input would have
    /// it.
    current_versions: RefCell<HashMap<String, Vec<String>>>,
}

impl<'a> DryRunner<'a> {
    /// Makes a runner that passes its warnings to `warn`. `prerequisites` is what the input itself would
    /// create.
    pub fn new(writing: &'a WriteOptions, prerequisites: Prerequisites, warn: fn(Problem)) -> Self {
        Self {
            writing,
            prerequisites,
            warn,
            schemas: Schemas::default(),
            current_versions: RefCell::default(),
        }
    }

    /// Returns the object before and after its write, or why the write would fail.
    pub async fn run(&self, cluster: &Cluster, entry: &Entry) -> Result<Preview, WriteError> {
        let writing = &*entry.writing(self.writing);
        let object = &entry.object;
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
                .validate_locally(cluster, entry, Value::Null, object.value())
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
        let update = if before.is_null() {
            None
        } else {
            Some(update::prepare(object.value(), &before, writing))
        };
        if let Some(error) = update.as_ref().and_then(|update| update.rejection.clone()) {
            return Err(error.into());
        }
        let simulated = || match &update {
            Some(update) => simulate::result(writing.strategy, update, &before),
            None => object.value(),
        };
        // A `Writer` gives this warning itself.
        let warn_of_staying = || {
            if let Some(update) = &update
                && let Some(warning) = update.staying_fields(object)
            {
                (self.warn)(warning);
            }
        };
        if entry
            .upgrade
            .as_ref()
            .is_some_and(|upgrade| upgrade.is_rejected_by_server())
        {
            return self
                .validate_locally(cluster, entry, before.clone(), simulated())
                .await;
        }
        let server = UpdateDryRuns {
            cluster,
            entry,
            writing,
        };
        if self.has_new_schema(entry) {
            let after = server
                .under_old_schema(update.as_ref(), &live)
                .await
                .map_err(|error| rejection::of_update(error, object, &before, writing))?
                .unwrap_or_else(simulated);
            warn_of_staying();
            return self
                .validate_locally(cluster, entry, before.clone(), after)
                .await;
        }
        let is_unread = matches!(live, Live::Failed(_));
        let result = if let Some(update) = &update
            && let Some(ownership) = &update.ownership
            && ownership.needs_rewrite()
        {
            let result = server.with_adoption(update, &before).await;
            if result.is_ok() {
                warn_of_staying();
            }
            result.map_err(|error| rejection::of_update(error, object, &before, writing).into())
        } else {
            let writer = Writer::new(cluster, &DryRunSink, writing, entry, Form::Whole);
            match writer.with_warning_handler(self.warn).write(live).await {
                Ok(Written {
                    action: Action::Configured,
                    object: Some(json),
                }) if is_unread => return self.preview_unreadable(entry, &json),
                Ok(Written {
                    object: Some(json), ..
                }) => Ok(cluster::parse(&json)?),
                Ok(_) => Ok(simulated()),
                Err(error) => Err(error),
            }
        };
        match result {
            Ok(after) => Ok(Preview {
                before,
                after,
                validated: Validated::ByServer,
            }),
            // The server has decoded the object by then, so its fields and types are sound.
            Err(WriteError::Rejected(error)) if self.prerequisites.explain(entry, &error) => {
                self.validate_locally(cluster, entry, before.clone(), simulated())
                    .await
            }
            Err(error) => Err(error),
        }
    }

    /// The preview of an update to an object that this user may not read.
    fn preview_unreadable(&self, entry: &Entry, after: &[u8]) -> Result<Preview, WriteError> {
        let object = &entry.object;
        let warning =
            object.warning("exists, and may not be read, so all of it is shown as changed");
        (self.warn)(warning);
        Ok(Preview {
            before: json!({"apiVersion": object.id.api_version, "kind": object.id.kind}),
            after: cluster::parse(after)?,
            validated: Validated::ByServer,
        })
    }

    /// Previews the write from reads alone, for `--read-only`.
    async fn predict(&self, cluster: &Cluster, entry: &Entry) -> Result<Preview, WriteError> {
        let (live, before) = read(cluster, entry).await?;
        if let Live::Failed(error) = live {
            return Err(error.into());
        }
        let schema = if before.is_null() {
            None
        } else {
            self.schemas.for_merging(cluster, entry).await
        };
        let Prediction { after, conflict } =
            entry.predict(&before, schema.as_deref(), self.writing);
        if let Some(conflict) = conflict {
            return Err(conflict.into());
        }
        Ok(Preview {
            before,
            after,
            validated: Validated::FormOnly,
        })
    }

    /// Warns of each predicted change that the server is known to refuse as immutable. Returns
    /// the fields.
    pub async fn warn_of_immutable(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        preview: &Preview,
    ) -> Vec<String> {
        if cluster.mode != Mode::ReadOnly || preview.before.is_null() {
            return Vec::new();
        }
        let schema = self.schemas.schema(cluster, entry).await;
        let id = &entry.object.id;
        let fields = immutable::changed(id, &preview.before, &preview.after, schema.as_deref());
        if let Some(warning) = immutable::warning(&entry.object, &fields, self.writing) {
            (self.warn)(warning);
        }
        fields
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

    /// Validates `after` against its CRD's schema, if there is one, without a dry run.
    pub async fn validate_locally(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        before: Value,
        mut after: Value,
    ) -> Result<Preview, WriteError> {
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
        for problem in problems {
            (self.warn)(problem);
        }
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

/// Returns what is known of the live object, and its JSON or null. If its version is not served
/// yet, it is read at one that is.
pub async fn read(cluster: &Cluster, entry: &Entry) -> Result<(Live, Value), ApiError> {
    let live = match &entry.live {
        Live::Unread => cluster
            .get_json_if_served(&entry.target, Form::Whole)
            .await
            .into(),
        live => live.clone(),
    };
    let mut before = if let Live::Present(json) | Live::Unchanged(Some(json)) = &live {
        cluster::parse(json)?
    } else {
        Value::Null
    };
    if matches!(live, Live::Absent)
        && let Some(crd) = &entry.crd
        && let Some(upgrade) = &crd.upgrade
        && let Some(version) = upgrade.before.readable_version()
        && !upgrade.before.serves(&entry.target.resource.api.version)
    {
        let target = upgrade.before.resource(version).object(&entry.object.id);
        before = cluster
            .get_if_served(&target, Form::Whole)
            .await?
            .unwrap_or_default();
    }
    Ok((live, before))
}
