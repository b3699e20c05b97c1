//! Turns the ends of operations into one outcome for each object, and prints what `-o` asks for.

use std::collections::{BTreeMap, BTreeSet};

use applycrd_core::input::manifest::print;
use applycrd_core::model::action::Action;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::json::Json;
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::schedule::Blocked;
use applycrd_core::plan::{ItemId, NodeId, Operation, Plan};
use applycrd_core::render::diff;
use bytes::Bytes;
use serde_json::{Value, json};

use super::effects::Effect;
use crate::boundary::events::{Event, Outcome};
use crate::boundary::host::emit;
use crate::boundary::job;
use crate::boundary::job::DiffForm;
use crate::report;

/// What is wanted of each object, beside its outcome.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Nothing,
    Objects,
    Differences(DiffForm),
}

impl Shown {
    pub fn is_diff(self) -> bool {
        matches!(self, Self::Differences(_))
    }
}

/// The output of a whole run, which may have several plans.
pub struct Output {
    shown: Shown,
    is_yaml: bool,
    planned: usize,
    /// By their place in the output. None until a plan has begun.
    objects: Option<BTreeMap<usize, Bytes>>,
    /// For `diff -o json`: the objects that differ, each as JSON.
    differences: Vec<String>,
    /// For a diff: why objects are missing from it.
    failures: Vec<Problem>,
}

impl Output {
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
            failures: Vec::new(),
        }
    }

    pub fn differences(form: DiffForm) -> Self {
        Self {
            shown: Shown::Differences(form),
            ..Self::new(job::Output::Lines)
        }
    }

    pub fn shown(&self) -> Shown {
        self.shown
    }

    pub(super) fn begin<'a>(&'a mut self, plan: &'a Plan) -> Lines<'a> {
        let (first, shown) = (
            self.planned,
            plan.items.iter().filter(|item| !item.is_silent).count(),
        );
        assert!(
            plan.items[shown..].iter().all(|item| item.is_silent),
            "silent items come last, so that they leave no gap"
        );
        emit(&Event::Planned(shown as u32));
        self.planned += shown;
        let objects = self.objects.get_or_insert_default();
        let objects = (self.shown == Shown::Objects).then_some(objects);
        let held =
            (self.shown == Shown::Differences(DiffForm::Json)).then_some(&mut self.differences);
        Lines {
            held,
            failures: self.shown.is_diff().then_some(&mut self.failures),
            plan,
            first,
            objects,
            actions: BTreeMap::new(),
            ended: BTreeSet::new(),
            differences: BTreeMap::new(),
            next: 0,
        }
    }

    /// Ends a diff: with what the checks found, in the forms that hold that, and with the digest.
    pub fn end_diff(&self, findings: &[Problem], digest: Option<&String>) {
        let (lines, findings): (String, Vec<_>) = findings
            .iter()
            .chain(&self.failures)
            .map(diff::finding)
            .unzip();
        if self.shown == Shown::Differences(DiffForm::Json) {
            let (objects, digest, findings) =
                (self.differences.join(",\n"), json!(digest), json!(findings));
            report::document(format!(
                "{{\"digest\": {digest}, \"findings\": {findings}, \"objects\": [\n{objects}\n]}}\n"
            ));
            return self
                .differences
                .first()
                .into_iter()
                .for_each(|_| report::difference(String::new()));
        }
        if self.shown == Shown::Differences(DiffForm::Summary) {
            report::document(lines);
        }
        if let Some(digest) = digest {
            report::note(format!("digest: {digest}"));
        }
    }

    /// `-o json` and `-o yaml`: one `v1` `List`. Only one object is ever parsed at a time.
    pub fn print_objects(self) {
        let Some(objects) = self.objects.filter(|_| self.shown == Shown::Objects) else {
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

/// The outcomes of one plan.
pub(super) struct Lines<'a> {
    plan: &'a Plan,
    /// The place in the output of the plan's first item.
    first: usize,
    objects: Option<&'a mut BTreeMap<usize, Bytes>>,
    /// Where differences go that are not printed at once.
    held: Option<&'a mut Vec<String>>,
    failures: Option<&'a mut Vec<Problem>>,
    /// Of the items that have begun and not ended.
    actions: BTreeMap<ItemId, Action>,
    /// The items that ended ahead of `next`.
    ended: BTreeSet<ItemId>,
    differences: BTreeMap<ItemId, String>,
    next: ItemId,
}

impl Lines<'_> {
    pub fn ended(&mut self, node: NodeId, result: Result<Effect, Problem>) {
        let Some(item) = self.plan.nodes[node].item else {
            return;
        };
        let is_wait = matches!(self.plan.nodes[node].operation, Operation::AwaitReady(_));
        let effect = match result {
            Ok(_) if is_wait => return,
            Ok(effect) => effect,
            Err(problem) if is_wait && self.has_ended(item) => return report::problem(problem),
            Err(problem) if is_wait => return self.fail(item, Action::Failed, problem),
            Err(mut problem) => {
                let is_anew = matches!(self.plan.nodes[node].operation, Operation::Recreate(_));
                if is_anew && self.actions.contains_key(&item) {
                    problem = problem
                        .and_hint("the old object is deleted; the next run creates the new one");
                }
                let verb = if self.plan.items[item].is_silent {
                    "keep a set on"
                } else {
                    self.plan.verb
                };
                let problem = problem.stopping(verb, &self.plan.items[item].subject);
                return self.fail(item, Action::Failed, problem);
            }
        };
        let earlier = self.actions.get(&item).copied();
        let action = effect
            .action
            .map(|later| earlier.map_or(later, |earlier| earlier.then(later)))
            .or(earlier);
        if let (Some(objects), Some(object)) = (&mut self.objects, effect.object) {
            objects.insert(self.first + item, object);
        }
        self.differences
            .extend(effect.difference.map(|difference| (item, difference)));
        if node == self.plan.items[item].last {
            self.end(
                item,
                action.expect("each chain has an operation that gives a word"),
            );
        } else if let Some(action) = action.filter(|action| Some(*action) != earlier) {
            self.actions.insert(item, action);
            // Lets an interrupted run report a write whose wait it did not finish.
            self.tell(Event::Written, item, action);
        }
    }

    pub fn blocked(&mut self, Blocked { node, cause }: &Blocked) {
        if let Some(item) = self.plan.nodes[*node]
            .item
            .filter(|item| !self.has_ended(*item))
        {
            match self.plan.items[item].is_silent {
                true => self.end(item, Action::Blocked),
                false => self.fail(item, Action::Blocked, self.plan.blocked(item, *cause)),
            }
        }
    }

    fn has_ended(&self, item: ItemId) -> bool {
        item < self.next || self.ended.contains(&item)
    }

    pub fn finish(self) {
        assert_eq!(
            self.next,
            self.plan.items.len(),
            "a plan must not end with objects that were never tried"
        );
    }

    fn fail(&mut self, item: ItemId, action: Action, problem: Problem) {
        if let Some(objects) = &mut self.objects {
            objects.remove(&(self.first + item));
        }
        if let Some(failures) = &mut self.failures {
            failures.push(problem.clone());
        }
        report::problem(problem);
        self.end(item, action);
    }

    fn end(&mut self, item: ItemId, action: Action) {
        self.actions.remove(&item);
        self.tell(Event::Outcome, item, action);
        self.ended.insert(item);
        while self.ended.remove(&self.next) {
            if let Some(difference) = self.differences.remove(&self.next) {
                match &mut self.held {
                    Some(held) => held.push(difference),
                    None => report::difference(difference),
                }
            }
            self.next += 1;
        }
    }

    fn tell(&self, event: fn(Outcome) -> Event, item: ItemId, action: Action) {
        if self.plan.items[item].is_silent {
            return;
        }
        let Identity {
            api_version,
            kind,
            namespace,
            name,
        } = self.plan.items[item].subject.id.clone();
        emit(&event(Outcome {
            index: (self.first + item) as u32,
            api_version,
            kind,
            namespace,
            name,
            action: action.into(),
        }));
    }
}
