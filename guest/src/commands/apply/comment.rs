//! Completes the comment of `diff -o markdown` with what the previews do not show.

use std::rc::Rc;

use applycrd_core::model::action::Action;
use applycrd_core::model::identity::BundleId;
use applycrd_core::render::diff::Difference;
use applycrd_core::snapshot::{Entry, Live};
use serde_json::{Value, json};

use super::{Prunable, Run};
use crate::execute::output::Output;
use crate::observe::dry_run;
use crate::observe::schemas::Schemas;

impl Run {
    /// Adds a prediction for each object that has no preview, as after a conflict, and all that a prune
    /// takes along by consent.
    pub(super) async fn complete_comment(
        &self,
        entries: &[Rc<Entry>],
        prunable: Option<&Prunable>,
        output: &mut Output,
    ) {
        let writing = &self.options.writing;
        let schemas = Schemas::default();
        let mut differences = Vec::new();
        for entry in entries {
            let id = &entry.object.id;
            if !output.has_no_preview_of(id) {
                continue;
            }
            let Ok((live, before)) = dry_run::read(&self.cluster, entry).await else {
                continue;
            };
            let (action, schema) = match live {
                Live::Failed(_) | Live::Unchanged(_) => continue,
                _ if before.is_null() => (Action::Created, None),
                _ => (
                    Action::Configured,
                    schemas.for_merging(&self.cluster, entry).await,
                ),
            };
            let after = entry.predict(&before, schema.as_deref(), writing).after;
            let [before, after] = [before, after].map(|object| entry.content(object, writing));
            if let Some(mut difference) = Difference::of(id, action, before, after) {
                difference.bundle = BundleId::name_of(&entry.object.place.bundle);
                differences.push(difference.abridged());
            }
        }
        if let Some(prunable) = prunable {
            let deletes = &prunable.snapshot.deletes;
            let members = deletes.not_kept().map(|candidate| &candidate.live);
            for live in members.chain(&deletes.verdict.consented) {
                differences.extend(Difference::of(
                    &live.target.id(),
                    Action::Pruned,
                    json!({}),
                    Value::Null,
                ));
            }
        }
        output.add_to_comment(differences);
    }
}
