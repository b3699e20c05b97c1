//! Which candidates stay in the cluster, each with a warning that says why, while the rest of the
//! run goes on.

use std::collections::{HashMap, HashSet};

use super::graph::Graph;
use super::{Fate, Scene, containers, hints};
use crate::model::identity::{Identity, ObjectKey};
use crate::model::kinds;
use crate::model::options::Consent;
use crate::model::problem::Problem;
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};

/// By the UID of each candidate that stays.
pub type Kept<'a> = HashMap<&'a str, Fate>;

/// A candidate that stays no longer takes its dependents, and has needs of its own. So this repeats
/// until no more stay.
pub fn decide_kept<'a>(graph: &'a Graph<'a>, consent: Consent) -> (Kept<'a>, Scene<'a>) {
    settle_by(graph, consent, |scene, kept, candidate| {
        own_reason_to_keep(scene, candidate)
            .or_else(|| others_reason_to_keep(scene, kept, candidate))
    })
}

/// The same by only those rules that need no list of dependents.
pub fn settle_before_listing<'a>(graph: &'a Graph<'a>, consent: Consent) -> Scene<'a> {
    settle_by(graph, consent, |scene, _, candidate| {
        own_reason_to_keep(scene, candidate)
    })
    .1
}

fn settle_by<'a>(
    graph: &'a Graph<'a>,
    consent: Consent,
    rule: impl Fn(&Scene<'a>, &Kept, &'a Candidate) -> Option<Fate>,
) -> (Kept<'a>, Scene<'a>) {
    let mut keeper = Keeper::new(graph.cascade);
    for remaining in &graph.cascade.remaining {
        keeper.keep_needs_of(remaining.clone(), Reason::LeftOut);
    }
    for candidate in members_of_other_sets(graph.cascade) {
        keeper.keep(candidate, in_other_set(candidate));
    }
    loop {
        let going = graph.going(|uid| keeper.kept.contains_key(uid));
        let scene = Scene {
            graph,
            going,
            consent,
        };
        let count = keeper.kept.len();
        for candidate in scene.going.candidates() {
            if let Some(fate) = rule(&scene, &keeper.kept, candidate) {
                keeper.keep(candidate, fate);
            }
        }
        if keeper.kept.len() == count {
            return (keeper.kept, scene);
        }
    }
}

/// Why an object remains.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    /// The judge keeps it.
    Kept,
    /// It is in the input of an apply, or a flag leaves it out. That does not keep a CRD or a
    /// Namespace which `delete -f` names: the guards of a container, and their flags, decide about
    /// those.
    LeftOut,
}

/// Keeps candidates, and with each all the candidates that it needs.
struct Keeper<'a> {
    cascade: &'a Cascade,
    by_key: HashMap<ObjectKey, &'a Candidate>,
    crds_by_group: HashMap<&'a str, Vec<&'a Candidate>>,
    kept: Kept<'a>,
}

impl<'a> Keeper<'a> {
    fn new(cascade: &'a Cascade) -> Self {
        let mut keeper = Self {
            cascade,
            by_key: HashMap::new(),
            crds_by_group: HashMap::new(),
            kept: HashMap::new(),
        };
        // What is recreated comes back, so whatever needs it will have it.
        if cascade.purpose == Purpose::Recreate {
            return keeper;
        }
        for candidate in cascade
            .candidates
            .iter()
            .filter(|candidate| !candidate.live.is_terminating)
        {
            keeper
                .by_key
                .insert(candidate.live.target.id().key(), candidate);
            if candidate.live.is_crd()
                && let Some((_, group)) = candidate.live.target.name().split_once('.')
            {
                keeper
                    .crds_by_group
                    .entry(group)
                    .or_default()
                    .push(candidate);
            }
        }
        keeper
    }

    fn keep(&mut self, candidate: &'a Candidate, fate: Fate) {
        if !self.kept.contains_key(candidate.live.uid.as_str()) {
            self.kept.insert(&candidate.live.uid, fate);
            self.keep_needs_of(Remaining::of_live(candidate.live.clone()), Reason::Kept);
        }
    }

    fn keep_needs_of(&mut self, remaining: Remaining, reason: Reason) {
        let mut queue = vec![(remaining, reason)];
        while let Some((remaining, reason)) = queue.pop() {
            let id = &remaining.subject.id;
            let mut needed = self.candidates_with(self.cascade.needed_by(id, &remaining.relations));
            for container in self.containers_of(&remaining) {
                if reason == Reason::Kept || container.origin == Origin::Member {
                    needed.push(container);
                }
            }
            for candidate in needed {
                if !self.kept.contains_key(candidate.live.uid.as_str()) {
                    self.kept.insert(
                        &candidate.live.uid,
                        Fate::Stays(still_needed(candidate, id)),
                    );
                    queue.push((Remaining::of_live(candidate.live.clone()), Reason::Kept));
                }
            }
        }
    }

    fn candidates_with(&self, keys: Vec<ObjectKey>) -> Vec<&'a Candidate> {
        keys.iter()
            .filter_map(|key| self.by_key.get(key).copied())
            .collect()
    }

    /// Its Namespace and its CRD. Where its resource is not known, any CRD of its group may be the
    /// one.
    fn containers_of(&self, remaining: &Remaining) -> Vec<&'a Candidate> {
        let id = &remaining.subject.id;
        let mut keys = Vec::new();
        if let Some(namespace) = &id.namespace {
            keys.push(ObjectKey::new("", "Namespace", None, namespace));
        }
        if let Some(resource) = &remaining.resource {
            keys.push(ObjectKey::new(
                kinds::CRD_GROUP,
                kinds::CRD_KIND,
                None,
                &resource.name(),
            ));
        }
        let mut containers = self.candidates_with(keys);
        if remaining.resource.is_none() {
            containers.extend(self.crds_by_group.get(id.group()).into_iter().flatten());
        }
        containers
    }
}

fn still_needed(candidate: &Candidate, by: &Identity) -> Problem {
    candidate
        .subject
        .warning("is kept, since objects that remain need it")
        .cause(format!("one of them is {by}"))
}

fn in_other_set(Candidate { live, subject, .. }: &Candidate) -> Fate {
    let set = live.set.as_deref().unwrap_or_default();
    let cause =
        format!("it has the label of {set}, and the input is not known to be that set's own");
    Fate::Stays(
        subject
            .warning("is kept, since it is a member of a set")
            .cause(cause)
            .hint(hints::other_set(live)),
    )
}

/// The CRDs and Namespaces that `delete -f` names and that belong to a set, unless the input is
/// that set's own: every object of it is in the set, and it holds more than CRDs and Namespaces,
/// which bundles often share.
fn members_of_other_sets(cascade: &Cascade) -> Vec<&Candidate> {
    let named = Vec::from_iter(
        cascade
            .candidates
            .iter()
            .filter(|candidate| candidate.origin == Origin::Input),
    );
    let mut input = Vec::from_iter(named.iter().map(|candidate| &candidate.live));
    input.extend(
        cascade
            .remaining
            .iter()
            .filter_map(|left_out| left_out.live.as_ref()),
    );
    let sets = HashSet::<_>::from_iter(input.iter().map(|live| &live.set));
    let is_whole = cascade.absent.is_empty() && cascade.unread.is_empty();
    let is_sets_own = is_whole && sets.len() == 1 && input.iter().any(|live| !live.is_container());
    // A second look has only a part of the input before it, and the first has decided.
    if is_sets_own || cascade.is_second_look {
        return Vec::new();
    }
    let is_in_a_set =
        |live: &LiveObject| live.is_container() && live.set.is_some() && !live.is_terminating;
    named
        .into_iter()
        .filter(|candidate| is_in_a_set(&candidate.live))
        .collect()
}

/// The reasons that lie in the candidate itself: it has changed its set, it is marked, or another
/// object controls it.
fn own_reason_to_keep(scene: &Scene, candidate: &Candidate) -> Option<Fate> {
    let Candidate {
        live,
        subject,
        origin,
        ..
    } = candidate;
    if live.set != candidate.planned_set {
        if *origin == Origin::Member {
            return Some(Fate::Stays(
                subject.warning("left the set during the run, and is kept"),
            ));
        }
        if live.is_container() && live.set.is_some() {
            return Some(in_other_set(candidate));
        }
    }
    if let (Some(mark), Origin::Member | Origin::Instance) = (live.mark, origin) {
        return Some(Fate::Stays(
            subject
                .warning("is kept, since it is marked to stay")
                .cause(format!("it has {mark}")),
        ));
    }
    let controller = live.controller()?;
    if *origin != Origin::Member
        || scene.going.has(&controller.uid)
        || scene.graph.is_owner_gone(live, controller)
    {
        return None;
    }
    let owner = format!("{} \"{}\"", controller.kind, controller.name);
    let cause = match scene
        .graph
        .cascade
        .surroundings
        .owners
        .get(&controller.uid)
        .and_then(|one| one.obstacle())
    {
        Some(obstacle) => format!("{owner} controls it, and may stay\n{}", obstacle.why()),
        None => format!("{owner} controls it, and stays"),
    };
    let warning = subject
        .warning("is kept, since it is not the set's alone")
        .cause(cause);
    Some(Fate::Stays(warning.hint(hints::leave_set(live))))
}

/// The reasons that lie in the objects around it. They keep a member of a set, which nobody has
/// named, and a Namespace. For any other candidate they are a refusal.
fn others_reason_to_keep<'a>(
    scene: &Scene<'a>,
    kept: &Kept,
    candidate: &'a Candidate,
) -> Option<Fate> {
    let Candidate {
        live,
        subject,
        origin,
        ..
    } = candidate;
    if *origin != Origin::Member && !live.is_namespace() {
        return None;
    }
    if *origin == Origin::Member
        && let Some(outsider) = scene.graph.outsider_that_needs(live, &scene.going)
    {
        return Some(Fate::Stays(still_needed(candidate, &outsider.target.id())));
    }
    let taken = scene.graph.taken_by(live, &scene.going);
    if let Some((marked, mark)) = scene.marked_among(live, &taken).first() {
        let warning =
            subject.warning("is kept, since an object that is marked to stay would go with it");
        let cause = format!("{} has {mark}", marked.target.id());
        return Some(Fate::Stays(warning.cause(cause).hint(hints::MARKED)));
    }
    if let Some(dependent) = taken
        .iter()
        .find(|dependent| kept.contains_key(dependent.uid.as_str()))
    {
        let warning = subject.warning("is kept, since an object that is kept would go with it");
        return Some(Fate::Stays(
            warning.cause(format!("it owns {}", dependent.target.id())),
        ));
    }
    if live.is_namespace() && scene.graph.cascade.purpose == Purpose::Delete {
        // With no objection to its contents, the Namespace goes.
        let objection = containers::objection(scene, live)?;
        let warning = subject.warning("is kept").cause(objection);
        return Some(Fate::StaysUnlessEmptied(
            warning.hint(hints::namespace_kept()),
        ));
    }
    None
}
