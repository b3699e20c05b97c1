//! Decides which objects `-l`, `--skip-kind` and `--only-crds` leave in the input.

use serde_json::Value;

use crate::input::manifest::selector::Selector;
use crate::model::identity::Identity;
use crate::model::kinds;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};

/// The filter that those flags make together.
pub struct ObjectFilter<'a> {
    selection: &'a Selection,
    selector: Selector,
}

impl<'a> ObjectFilter<'a> {
    /// Makes the filter, or fails if the label selector cannot be parsed.
    pub fn new(selection: &'a Selection) -> Result<Self, Problem> {
        let text = selection.selector.as_deref().unwrap_or_default();
        match Selector::parse(text) {
            Ok(selector) => Ok(Self {
                selection,
                selector,
            }),
            Err(cause) => {
                let problem = Problem::new(Severity::BadInput, "cannot read --selector");
                let hint = "write it like app=web,tier!=db,env in (dev,test),!legacy";
                Err(problem.cause(cause).hint(hint))
            }
        }
    }

    /// Whether the flags keep the object that has this identity and these labels.
    pub fn takes(&self, id: &Identity, labels: &Value) -> bool {
        if self.selection.only_crds && !id.is_crd() {
            return false;
        }
        let skip_kinds = &self.selection.skip_kinds;
        if skip_kinds
            .iter()
            .any(|given| kinds::matches_kind_name(given, id))
        {
            return false;
        }
        self.selector.matches(labels)
    }
}
