//! Turns the results of a plan's operations into one outcome for each object.

use std::collections::{BTreeMap, BTreeSet};

use applycrd_core::model::action::Action;
use applycrd_core::model::identity::{BundleId, Identity};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::schedule::Blocked;
use applycrd_core::plan::{ItemId, NodeId, Operation, Plan};
use applycrd_core::render::diff::Difference;
use bytes::Bytes;

use super::effects::Effect;
use super::output::DiffPart;
use crate::boundary::events::{Event, Outcome};
use crate::boundary::host::emit;
use crate::report;

/// The outcomes of one plan.
pub(super) struct Outcomes<'a> {
    plan: &'a Plan,
    /// The place in the output of the plan's first item.
    first: usize,
    objects: Option<&'a mut BTreeMap<usize, Bytes>>,
    /// Where differences go that are not printed at once.
    held: &'a mut Vec<Difference>,
    failures: Option<&'a mut Vec<Problem>>,
    /// What has happened so far to each item that has begun and not ended.
    actions: BTreeMap<ItemId, Action>,
    /// The items that ended ahead of `next`.
    ended: BTreeSet<ItemId>,
    differences: BTreeMap<ItemId, DiffPart>,
    /// The first item that has not ended. Differences are printed in the items' order.
    next: ItemId,
    /// The bundle under whose heading the last difference was printed.
    last_heading: Option<String>,
}

impl<'a> Outcomes<'a> {
    /// Starts with no item ended. `first` is the place in the output of the plan's first item.
    /// Objects and failures are collected where a place for them is given.
    pub fn new(
        plan: &'a Plan,
        first: usize,
        objects: Option<&'a mut BTreeMap<usize, Bytes>>,
        held: &'a mut Vec<Difference>,
        failures: Option<&'a mut Vec<Problem>>,
    ) -> Self {
        Self {
            plan,
            first,
            objects,
            held,
            failures,
            actions: BTreeMap::new(),
            ended: BTreeSet::new(),
            differences: BTreeMap::new(),
            next: 0,
            last_heading: None,
        }
    }

    /// Records the result of an operation. If it failed or was its item's last, this reports the
    /// item's outcome.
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
                let problem = problem.while_trying_to(verb, &self.plan.items[item].subject);
                return self.fail(item, Action::Failed, problem);
            }
        };
        let earlier = self.actions.get(&item).copied();
        let action = match (earlier, effect.action) {
            (Some(earlier), Some(later)) => Some(earlier.then(later)),
            (earlier, later) => later.or(earlier),
        };
        if let (Some(objects), Some(object)) = (&mut self.objects, effect.object) {
            objects.insert(self.first + item, object);
        }
        if let Some(difference) = effect.difference {
            self.differences.insert(item, difference);
        }
        if node == self.plan.items[item].last {
            self.end(
                item,
                action.expect("each chain has an operation that gives a word"),
            );
        } else if let Some(action) = action
            && Some(action) != earlier
        {
            self.actions.insert(item, action);
            // Lets an interrupted run report a write whose wait it did not finish.
            self.tell(Event::Written, item, action);
        }
    }

    /// Reports an item as blocked by an earlier failure, unless it has ended already.
    pub fn blocked(&mut self, Blocked { node, cause }: &Blocked) {
        let Some(item) = self.plan.nodes[*node].item else {
            return;
        };
        if self.has_ended(item) {
            return;
        }
        if self.plan.items[item].is_silent {
            self.end(item, Action::Blocked);
        } else {
            self.fail(item, Action::Blocked, self.plan.blocked(item, *cause));
        }
    }

    fn bundle_name(&self, item: ItemId) -> Option<String> {
        BundleId::name_of(&self.plan.items[item].bundle)
    }

    fn has_ended(&self, item: ItemId) -> bool {
        item < self.next || self.ended.contains(&item)
    }

    /// Asserts that every item of the plan has ended.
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
            match self.differences.remove(&self.next) {
                Some(DiffPart::Text(text)) => {
                    let bundle = self.bundle_name(self.next);
                    if let Some(name) = &bundle
                        && bundle != self.last_heading
                    {
                        report::difference(format!("# bundle {name}\n"));
                        self.last_heading = bundle;
                    }
                    report::difference(text)
                }
                Some(DiffPart::Held(mut difference)) => {
                    difference.bundle = self.bundle_name(self.next);
                    self.held.push(*difference)
                }
                None => {}
            }
            self.next += 1;
        }
    }

    /// Sends the host an event about the item, unless the item is silent.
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
            bundle: self.bundle_name(item),
        }));
    }
}
