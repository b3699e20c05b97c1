//! Which deletes stop the run, because of something that was seen: data, a marked object or a
//! policy's `deny` rule.

use std::collections::HashSet;

use super::{Fate, Scene, Verdict, containers, hints};
use crate::model::access::Policy;
use crate::model::problem::{Problem, Severity, Subject};
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Origin, Purpose, Remaining};

/// Refuses each candidate whose delete would lose something that no flag has consented to.
pub fn losses(scene: &Scene, policy: &impl Policy, verdict: &mut Verdict) {
    for candidate in scene.going.candidates() {
        let taken = scene.graph.taken_by(&candidate.live, &scene.going);
        let rules = Rules {
            scene,
            candidate,
            taken,
        };
        let mut refusals = Vec::from_iter(rules.own_data());
        refusals.extend(rules.dependents(verdict));
        refusals.extend(rules.denied(policy));
        for refusal in refusals {
            verdict.refuse([&candidate.live], refusal);
        }
        verdict.problems.extend(rules.left_out_in_namespace());
    }
}

/// The rules for one candidate.
struct Rules<'a> {
    scene: &'a Scene<'a>,
    candidate: &'a Candidate,
    /// What goes with it.
    taken: Vec<&'a LiveObject>,
}

impl Rules<'_> {
    fn cannot_delete(&self) -> Problem {
        self.candidate
            .subject
            .cannot(Severity::Refusal, self.scene.graph.cascade.purpose.verb())
    }

    /// "cannot delete Widget "a", which owns Secret "s"".
    fn cannot_delete_owner_of(&self, dependent: &LiveObject) -> Problem {
        let graph = self.scene.graph;
        let id = &self.candidate.subject.id;
        let place = match graph.as_remaining(dependent) {
            Some(remaining) => remaining.subject.place.clone(),
            None => self.candidate.subject.place.clone(),
        };
        let verb = format!(
            "{} {} \"{}\", which owns",
            graph.cascade.purpose.verb(),
            id.kind,
            id.name
        );
        Subject {
            id: dependent.target.id(),
            place,
        }
        .cannot(Severity::Refusal, &verb)
    }

    fn hints(&self) -> hints::Hints<'_> {
        hints::Hints {
            purpose: self.scene.graph.cascade.purpose,
            candidate: self.candidate,
        }
    }

    /// The candidate itself holds data.
    fn own_data(&self) -> Option<Problem> {
        let Candidate { live, subject, .. } = self.candidate;
        let is_named = subject.place.is_some();
        let cause = if live.is_storage() && !is_named && !self.scene.consent.delete_contents {
            "the data in it would be lost".into()
        } else {
            containers::objection(self.scene, live)?
        };
        Some(
            self.cannot_delete()
                .cause(cause)
                .hint(self.hints().own_data()),
        )
    }

    /// Something that must stay would go with it.
    fn dependents(&self, verdict: &Verdict) -> Vec<Problem> {
        let mut refusals = Vec::new();
        let mut marked = HashSet::new();
        for (object, mark) in self.scene.marked_among(&self.candidate.live, &self.taken) {
            let cause = format!(
                "{} would go with it, and is marked to stay by {mark}",
                object.target.id()
            );
            refusals.push(
                self.cannot_delete()
                    .cause(cause)
                    .hint(self.hints().marked()),
            );
            marked.insert(&object.uid);
        }
        for dependent in self
            .taken
            .iter()
            .filter(|dependent| !marked.contains(&dependent.uid))
        {
            if let Some((cause, hint)) = self.objection_to_taking(dependent, verdict) {
                refusals.push(
                    self.cannot_delete_owner_of(dependent)
                        .cause(cause)
                        .hint(hint),
                );
            }
        }
        refusals
    }

    /// A cause and a hint.
    fn objection_to_taking(
        &self,
        dependent: &LiveObject,
        verdict: &Verdict,
    ) -> Option<(String, String)> {
        let Scene { graph, consent, .. } = self.scene;
        if let Some(cause) = containers::objection(self.scene, dependent) {
            return Some((cause, self.hints().owned_data(dependent)));
        }
        if let Some(remaining) = self.remaining_inside(dependent) {
            let cause = format!(
                "{} is to remain, and would go with it",
                remaining.subject.id
            );
            return Some((cause, self.hints().keep_owner_of(dependent)));
        }
        if let Fate::Stays(_) = verdict.fate(dependent) {
            let cause = "it is kept, but the garbage collector would delete it";
            return Some((cause.into(), self.hints().keep_owner_of(dependent)));
        }
        if graph.is_deleted_directly(dependent) {
            return None;
        }
        if graph.as_remaining(dependent).is_some() && !self.is_consented_instance(dependent) {
            return Some((
                self.hints().why_it_remains().into(),
                self.hints().keep_owner_of(dependent),
            ));
        }
        if dependent.is_storage() && !consent.delete_contents {
            let cause = "it would go with its owner, and the data in it would be lost";
            return Some((cause.into(), self.hints().owned_data(dependent)));
        }
        None
    }

    /// An object that must remain, inside a CRD or a Namespace that goes as a dependent. Only in
    /// `delete -f` can a flag consent to that.
    fn remaining_inside(&self, container: &LiveObject) -> Option<&Remaining> {
        let cascade = self.scene.graph.cascade;
        if !container.is_container()
            || cascade.purpose == Purpose::Delete && self.candidate.origin == Origin::Input
        {
            return None;
        }
        cascade
            .remaining
            .iter()
            .find(|remaining| match &remaining.resource {
                Some(resource) if container.is_crd() => resource.name() == container.target.name(),
                _ => {
                    container.is_namespace()
                        && remaining.subject.id.namespace == container.target.name
                }
            })
    }

    /// Whether `--delete-instances` covers it, although a flag leaves it out.
    fn is_consented_instance(&self, object: &LiveObject) -> bool {
        let Scene {
            graph,
            going,
            consent,
        } = self.scene;
        let name = object.target.resource.name();
        let is_its_crd =
            |crd: &LiveObject| crd.is_crd() && crd.target.name() == name && going.has(&crd.uid);
        let candidates = graph
            .cascade
            .candidates
            .iter()
            .map(|candidate| &candidate.live);
        let mut crds = self
            .taken
            .iter()
            .copied()
            .chain([&self.candidate.live])
            .chain(candidates)
            .chain(&graph.cascade.later);
        graph.cascade.purpose == Purpose::Delete && consent.delete_instances && crds.any(is_its_crd)
    }

    /// A `deny` rule covers something that would go with it. No consent outranks that.
    fn denied(&self, policy: &impl Policy) -> Option<Problem> {
        let mut targets =
            Vec::from_iter(self.taken.iter().map(|dependent| dependent.target.clone()));
        for namespace in self
            .taken
            .iter()
            .chain([&&self.candidate.live])
            .filter(|object| object.is_namespace())
        {
            targets.extend(
                containers::bystanders(self.scene, namespace)
                    .iter()
                    .map(|object| object.target.clone()),
            );
            for listing in self.scene.graph.cascade.surroundings.contents_of(namespace) {
                if listing.objects.obstacle().is_some() {
                    targets.extend(listing.collection);
                }
            }
        }
        let denial = targets
            .iter()
            .find_map(|target| policy.forbids_deleting(target))?;
        let cause = format!(
            "{}, which would go with it",
            denial.cause.unwrap_or_default()
        );
        Some(Problem {
            hint: denial.hint,
            ..self.cannot_delete().cause(cause)
        })
    }

    /// Warnings for what a flag leaves out and `--delete-contents` takes all the same.
    fn left_out_in_namespace(&self) -> Vec<Problem> {
        let Candidate { live, origin, .. } = self.candidate;
        if !live.is_namespace() || *origin != Origin::Input || !self.scene.consent.delete_contents {
            return Vec::new();
        }
        let mut warnings = Vec::new();
        for remaining in &self.scene.graph.cascade.remaining {
            let is_inside = remaining.subject.id.namespace == live.target.name;
            if is_inside
                && remaining
                    .live
                    .as_ref()
                    .is_some_and(|live| !self.scene.going.has(&live.uid))
            {
                let what = "is left out, and goes with its Namespace, as --delete-contents permits";
                warnings.push(remaining.subject.warning(what));
            }
        }
        warnings
    }
}
