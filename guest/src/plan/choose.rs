//! `-l`, `--skip-kind` and `--only-crds`.

use serde_json::Value;

use crate::boundary::Job;
use crate::manifest::Identity;
use crate::manifest::selector::Selector;
use crate::problem::{Problem, Severity};

pub struct Choice<'a> {
    job: &'a Job,
    selector: Selector,
}

impl<'a> Choice<'a> {
    pub fn new(job: &'a Job) -> Result<Self, Problem> {
        let selector = Selector::parse(job.selector.as_deref().unwrap_or_default()).map_err(|cause| {
            let hint = "write it like app=web,tier!=db,env in (dev,test),!legacy";
            Problem::new(Severity::BadInput, "cannot read --selector").cause(cause).hint(hint)
        })?;
        Ok(Self { job, selector })
    }

    pub fn takes(&self, id: &Identity, manifest: &Value) -> bool {
        let names_it = |skipped: &String| {
            let (kind, group) =
                skipped.trim().split_once('.').map_or((skipped.trim(), None), |(kind, group)| (kind, Some(group)));
            kind.eq_ignore_ascii_case(&id.kind) && group.is_none_or(|group| group.eq_ignore_ascii_case(id.group()))
        };
        (id.is_crd() || !self.job.only_crds)
            && !self.job.skip_kinds.iter().any(names_it)
            && self.selector.matches(&manifest["metadata"]["labels"])
    }
}
