//! Collects and prints what `-o` or `diff` asks for, over all the plans of a run.

use std::collections::{BTreeMap, HashSet};

use applycrd_core::input::manifest::print;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::json::Json;
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::Plan;
use applycrd_core::render::comment::comment;
use applycrd_core::render::diff::{self, Difference};
use applycrd_core::render::privileges::PrivilegeChange;
use bytes::Bytes;
use serde_json::{Value, json};

use super::outcomes::Outcomes;
use crate::boundary::events::Event;
use crate::boundary::host::emit;
use crate::boundary::job;
use crate::boundary::job::DiffForm;
use crate::report;

/// What is printed for each object in addition to its outcome.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    /// Only the outcome is printed.
    Nothing,
    /// The object itself, for `-o json` and `-o yaml`.
    Objects,
    /// How the object would change, for `diff`.
    Differences(DiffForm),
}

impl Shown {
    /// Whether the command is `diff`.
    pub fn is_diff(self) -> bool {
        matches!(self, Self::Differences(_))
    }
}

/// One object's part of a diff.
pub enum DiffPart {
    /// It is printed in its turn.
    Text(String),
    /// It goes into a document that is printed at the end.
    Held(Box<Difference>),
}

/// The output of a whole run, which may have several plans.
pub struct Output {
    shown: Shown,
    is_yaml: bool,
    planned: usize,
    /// The objects to print, by their place in the output. `None` until a plan has begun.
    objects: Option<BTreeMap<usize, Bytes>>,
    /// For `diff -o json` and `-o markdown`: the objects that differ.
    differences: Vec<Difference>,
    /// For each form of `diff` but the plain one: what is gained and lost.
    pub privileges: Vec<PrivilegeChange>,
    /// The digest of a diff that has run to its end.
    digest: Option<String>,
    /// For a diff: why objects are missing from it.
    failures: Vec<Problem>,
}

impl Output {
    /// The output of a command with this value of `-o`.
    pub fn new(format: job::Output) -> Self {
        let shown = if matches!(format, job::Output::Json | job::Output::Yaml) {
            Shown::Objects
        } else {
            Shown::Nothing
        };
        Self {
            shown,
            is_yaml: format == job::Output::Yaml,
            planned: 0,
            objects: None,
            differences: Vec::new(),
            privileges: Vec::new(),
            digest: None,
            failures: Vec::new(),
        }
    }

    /// The output of `diff`, in this form.
    pub fn differences(form: DiffForm) -> Self {
        if form == DiffForm::Markdown {
            report::keep_problems();
        }
        Self {
            shown: Shown::Differences(form),
            ..Self::new(job::Output::Lines)
        }
    }

    /// What this output needs for each object.
    pub fn shown(&self) -> Shown {
        self.shown
    }

    /// Tells the host how many objects the plan has, and returns the collector of their outcomes.
    pub(super) fn begin<'a>(&'a mut self, plan: &'a Plan) -> Outcomes<'a> {
        let first = self.planned;
        let shown = plan.items.iter().filter(|item| !item.is_silent).count();
        assert!(
            plan.items[shown..].iter().all(|item| item.is_silent),
            "silent items come last, so that they leave no gap"
        );
        emit(&Event::Planned(shown as u32));
        self.planned += shown;
        let objects = self.objects.get_or_insert_default();
        let objects = (self.shown == Shown::Objects).then_some(objects);
        let failures = self.shown.is_diff().then_some(&mut self.failures);
        Outcomes::new(plan, first, objects, &mut self.differences, failures)
    }

    /// Prints the end of a diff: the digest, and in the JSON and summary forms what the checks
    /// found.
    pub fn end_diff(&mut self, findings: &[Problem], digest: Option<String>) {
        self.digest = digest.clone();
        if !self.differences.is_empty() {
            report::difference(String::new());
        }
        let (lines, findings): (String, Vec<_>) = findings
            .iter()
            .chain(&self.failures)
            .map(diff::finding)
            .unzip();
        if self.shown == Shown::Differences(DiffForm::Json) {
            let objects = Vec::from_iter(
                self.differences
                    .iter()
                    .map(|difference| difference.json().to_string()),
            )
            .join(",\n");
            let digest = json!(digest);
            let findings = json!(findings);
            let privileges = Value::from_iter(self.privileges.iter().map(PrivilegeChange::json));
            report::document(format!(
                "{{\"digest\": {digest}, \"findings\": {findings}, \"privileges\": {privileges}, \"objects\": [\n{objects}\n]}}\n"
            ));
            return;
        }
        if self.shown == Shown::Differences(DiffForm::Summary) {
            report::document(self.privileges.iter().map(PrivilegeChange::line).collect());
            report::document(lines);
        }
        if let Some(digest) = digest {
            report::note(format!("digest: {digest}"));
        }
    }

    /// Whether the comment has nothing on this object, since its preview failed or never began.
    pub fn has_no_preview_of(&self, id: &Identity) -> bool {
        self.planned == 0 || self.failures.iter().any(|failure| failure.is_about(id))
    }

    /// Adds changes to the comment, but for the objects that it has already.
    pub fn add_to_comment(&mut self, differences: Vec<Difference>) {
        let mut known = HashSet::<_>::from_iter(self.differences.iter().map(Difference::key));
        for difference in differences {
            if known.insert(difference.key()) {
                self.differences.push(difference);
            }
        }
    }

    /// Prints the comment, for `diff -o markdown`.
    pub fn print_comment(&self) {
        if self.shown == Shown::Differences(DiffForm::Markdown) {
            report::document(comment(
                &self.differences,
                &self.privileges,
                &report::kept_problems(),
                self.digest.as_deref(),
            ));
        }
    }

    /// Prints the objects as one `v1` `List`, for `-o json` and `-o yaml`. Only one object is ever
    /// parsed at a time.
    pub fn print_objects(self) {
        if self.shown != Shown::Objects {
            return;
        }
        let Some(objects) = self.objects else {
            return;
        };
        let items = objects.values().map(|json| {
            let mut object: Value = serde_json::from_slice(json).unwrap_or_default();
            // kubectl hides them too.
            object.unset(&["metadata", "managedFields"]);
            object
        });
        if self.is_yaml {
            let none = if objects.is_empty() { " []" } else { "" };
            report::document(format!("apiVersion: v1\nkind: List\nitems:{none}\n"));
            for object in items {
                report::document(print::yaml(&json!([object])));
            }
        } else {
            report::document(
                "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [".into(),
            );
            for (index, object) in items.enumerate() {
                let separator = if index == 0 { "" } else { "," };
                report::document(format!("{separator}\n{object:#}").replace('\n', "\n    "));
            }
            report::document("\n  ]\n}\n".into());
        }
    }
}
