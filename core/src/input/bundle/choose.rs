//! `-l`, `--skip-kind` and `--only-crds`.

use serde_json::Value;

use crate::input::manifest::selector::Selector;
use crate::model::identity::Identity;
use crate::model::kinds;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};

pub struct Choice<'a> {
    selection: &'a Selection,
    selector: Selector,
}

impl<'a> Choice<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self, Problem> {
        let selector = Selector::parse(selection.selector.as_deref().unwrap_or_default()).map_err(
            |cause| {
                let hint = "write it like app=web,tier!=db,env in (dev,test),!legacy";
                Problem::new(Severity::BadInput, "cannot read --selector")
                    .cause(cause)
                    .hint(hint)
            },
        )?;
        Ok(Self {
            selection,
            selector,
        })
    }

    pub fn takes(&self, id: &Identity, labels: &Value) -> bool {
        (id.is_crd() || !self.selection.only_crds)
            && !self
                .selection
                .skip_kinds
                .iter()
                .any(|given| kinds::is_named(given, id))
            && self.selector.matches(labels)
    }
}
