//! Shows what an apply would do.

use std::cell::RefCell;

use applycrd_core::check::dry_run;
use applycrd_core::check::dry_run::{Prerequisites, Preview, Unvalidated};
use applycrd_core::fields::content;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::json::Json;
use applycrd_core::model::metadata::Metadata;
use applycrd_core::model::options::{Mode, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::LiveObject;
use applycrd_core::plan::{Operation, Plan};
use applycrd_core::render::diff;
use applycrd_core::render::diff::Difference;
use applycrd_core::snapshot::trial::Validated;
use applycrd_core::snapshot::{Entry, Snapshot};
use serde_json::Value;

use super::effects::Effect;
use super::output::{DiffPart, Shown};
use crate::boundary::job::DiffForm;
use crate::cluster::{Cluster, Form};
use crate::observe::dry_run::{DryRunner, read};
use crate::observe::schemas::Schemas;
use crate::report;
use crate::write::WriteError;

/// Validates each object against its schema. This is for an offline run that its checks have
/// stopped, since a linter should report every fault in one run.
pub async fn lint(cluster: &Cluster, snapshot: &Snapshot, writing: &WriteOptions) {
    let schemas = Schemas::default();
    for entry in &snapshot.entries {
        if let Some(validator) = schemas.validator(cluster, entry).await {
            let mut object = entry.object.value();
            let problems = dry_run::admit(
                entry,
                &validator,
                &Value::Null,
                &mut object,
                writing.validation,
            );
            report::problems(problems);
        }
    }
}

/// Performs the preview operations of one plan.
pub(super) struct Previewer<'a> {
    writing: &'a WriteOptions,
    shown: Shown,
    runner: DryRunner<'a>,
    /// The objects that the server did not validate. `None` until something is previewed.
    unvalidated: RefCell<Option<Unvalidated>>,
}

impl<'a> Previewer<'a> {
    /// Prepares to preview the plan's entries.
    pub fn new(plan: &'a Plan, shown: Shown) -> Self {
        let entries = plan.nodes.iter().filter_map(|node| match &node.operation {
            Operation::Preview(entry) | Operation::PreviewRecreate(entry) => Some(entry),
            _ => None,
        });
        let runner = DryRunner::new(
            &plan.options.writing,
            Prerequisites::of(entries),
            report::problem,
        );
        Self {
            writing: &plan.options.writing,
            shown,
            runner,
            unvalidated: RefCell::default(),
        }
    }

    /// Previews the create or update of one object.
    pub async fn show(&self, cluster: &Cluster, entry: &Entry) -> Result<Effect, Problem> {
        self.unvalidated.borrow_mut().get_or_insert_default();
        let writing = self.writing;
        let preview = self.runner.run(cluster, entry).await;
        let preview = preview.map_err(|error| {
            let lacks_rights =
                matches!(&error, WriteError::Rejected(error) if error.is_rbac_denial());
            let may_only_read = lacks_rights && cluster.mode != Mode::ReadOnly;
            let problem = error.explain(&entry.object, writing);
            if may_only_read && self.shown.is_diff() {
                problem.and_hint("or add --read-only, which needs only get and list")
            } else {
                problem
            }
        })?;
        let immutable = self
            .runner
            .warn_of_immutable(cluster, entry, &preview)
            .await;
        let is_recreated = !immutable.is_empty() && writing.may_recreate(&entry.object.id);
        let action = if is_recreated {
            Action::Recreated
        } else {
            preview.action(entry, writing)
        };
        let is_adopted = preview.adopts(entry, writing);
        let annotate = |difference: &mut Difference| {
            difference.is_adopted = is_adopted;
            difference.note_immutable(&immutable);
            if entry
                .upgrade
                .as_ref()
                .is_some_and(|upgrade| upgrade.migration.is_some())
            {
                difference.note_migration();
            }
        };
        Ok(self.effect(
            &entry.object,
            action,
            self.as_shown(entry, preview),
            annotate,
        ))
    }

    /// Previews the recreation of an object. The server gives no object for a name that is taken,
    /// so this shows the manifest's changes to the old one, and the loss of what
    /// others have added.
    pub async fn show_recreated(
        &self,
        cluster: &Cluster,
        entry: &Entry,
    ) -> Result<Effect, Problem> {
        let writing = self.writing;
        let (_, before) = read(cluster, entry).await?;
        let validated = if self.runner.has_new_schema(entry) {
            Validated::BySchema
        } else {
            Validated::ByServer
        };
        let managers = Metadata::of(&before).managed_fields().iter();
        let alone = WriteOptions {
            take_over: managers
                .map(|entry| entry["manager"].text().into())
                .collect(),
            ..writing.clone()
        };
        let preview = Preview {
            after: entry.predict(&before, None, &alone).after,
            before,
            validated,
        };
        let preview = self.as_shown(entry, preview);
        Ok(self.effect(&entry.object, Action::Recreated, preview, |_| {}))
    }

    /// Previews the prune of a member of the set.
    pub async fn show_pruned(
        &self,
        cluster: &Cluster,
        live: &LiveObject,
    ) -> Result<Effect, Problem> {
        let object = cluster.get_if_served(&live.target, Form::Whole).await?;
        let before = content::without_bookkeeping(object.unwrap_or_default());
        Ok(self.difference(
            &live.target.id(),
            Action::Pruned,
            [before, Value::Null],
            |_| {},
        ))
    }

    /// Previews the create of an object whose kind is not served yet, from its manifest alone.
    pub fn show_unserved(&self, object: &Object) -> Effect {
        let preview = Preview {
            before: Value::Null,
            after: object.value(),
            validated: Validated::FormOnly,
        };
        self.effect(object, Action::Created, preview, |_| {})
    }

    /// A diff shows only the content of an object, and `-o json` all of it.
    fn as_shown(&self, entry: &Entry, preview: Preview) -> Preview {
        if !self.shown.is_diff() {
            return preview;
        }
        Preview {
            before: entry.content(preview.before, self.writing),
            after: entry.content(preview.after, self.writing),
            ..preview
        }
    }

    fn effect(
        &self,
        object: &Object,
        action: Action,
        preview: Preview,
        annotate: impl Fn(&mut Difference),
    ) -> Effect {
        let Preview {
            before,
            after,
            validated,
        } = preview;
        self.unvalidated
            .borrow_mut()
            .get_or_insert_default()
            .add(object, validated);
        match self.shown {
            Shown::Nothing => Effect::of(action, None),
            Shown::Objects => Effect::of(action, Some(after.to_string().into())),
            Shown::Differences(_) => self.difference(&object.id, action, [before, after], annotate),
        }
    }

    fn difference(
        &self,
        id: &Identity,
        action: Action,
        [before, after]: [Value; 2],
        annotate: impl Fn(&mut Difference),
    ) -> Effect {
        let part = match self.shown {
            Shown::Differences(form) if form != DiffForm::Unified => {
                Difference::of(id, action, before, after).map(|mut difference| {
                    annotate(&mut difference);
                    match form {
                        DiffForm::Summary => DiffPart::Text(difference.abridged().summary()),
                        DiffForm::Markdown => DiffPart::Held(difference.abridged().into()),
                        _ => DiffPart::Held(difference.into()),
                    }
                })
            }
            _ => diff::unified_with_heading(id, action, before, after).map(DiffPart::Text),
        };
        Effect {
            difference: part,
            ..Effect::of(action, None)
        }
    }

    /// Reports what the server did not validate, if anything was previewed.
    pub fn report_unvalidated(self, cluster: &Cluster) {
        match self.unvalidated.into_inner() {
            Some(_) if cluster.mode == Mode::ReadOnly => {
                report::note(
                    "predicted from reads: the server has not validated it, and admission may change or deny it"
                        .into(),
                );
            }
            Some(unvalidated) if cluster.mode.is_offline() => {
                report::note(unvalidated.offline_note())
            }
            Some(unvalidated) => report::problems(unvalidated.warnings()),
            None => {}
        }
    }
}
