//! `-l`, `--skip-kind` and `--only-crds`.

use serde_json::Value;

use crate::kinds;
use crate::manifest::selector::Selector;
use crate::manifest::{Identity, Object};
use crate::options::Selection;
use crate::problem::{Problem, Severity};

pub struct Choice<'a> {
    selection: &'a Selection,
    selector: Selector,
}

impl<'a> Choice<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self, Problem> {
        let selector = Selector::parse(selection.selector.as_deref().unwrap_or_default()).map_err(|cause| {
            let hint = "write it like app=web,tier!=db,env in (dev,test),!legacy";
            Problem::new(Severity::BadInput, "cannot read --selector").cause(cause).hint(hint)
        })?;
        Ok(Self { selection, selector })
    }

    pub fn takes(&self, id: &Identity, labels: &Value) -> bool {
        (id.is_crd() || !self.selection.only_crds)
            && !self.selection.skip_kinds.iter().any(|given| kinds::is_named(given, id))
            && self.selector.matches(labels)
    }

    /// A warning for each `--skip-kind` that left nothing out, since it may be misspelt.
    pub fn unmatched(&self, skipped: &[Object]) -> impl Iterator<Item = Problem> {
        let given = self.selection.skip_kinds.iter().filter(|given| !given.trim().is_empty());
        given.filter(|given| !skipped.iter().any(|object| kinds::is_named(given, &object.id))).map(|given| {
            Problem::new(Severity::Warning, format!("--skip-kind {given} matches no object in the input"))
                .hint("spell it as the manifests spell their kind")
        })
    }
}
