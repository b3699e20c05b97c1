//! The one guard for everything that deletes: `delete`, `--prune` and `--recreate`.
//!
//! A command fills a [`Cascade`] with its candidates. [`next_read`] says what must be read to learn
//! what would go with them, and [`judge_deletion`] then gives each candidate its [`Fate`]. Both run
//! before the first write, and again just before each delete, on the cascade that [`Progress`]
//! makes.

mod containers;
mod graph;
mod hints;
mod keep;
mod progress;
mod reads;
mod refuse;
#[cfg(test)]
mod tests;
mod unknown;

use std::collections::{HashMap, HashSet};

use self::graph::{Going, Graph};
pub use self::progress::{Age, Progress, Reuse};
pub use self::reads::{Read, always_listed, is_always_listed, next_read};
pub use self::unknown::must_be_listed;
use crate::model::access::Policy;
use crate::model::annotations::KeepMark;
use crate::model::options::Consent;
use crate::model::problem::{Problem, Sample, Severity, counted};
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Purpose};

/// What becomes of one candidate.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    /// It may be deleted.
    Goes,
    /// It is left in the cluster with this warning, and the run goes on.
    Stays(Problem),
    /// The same for a Namespace in a `delete`, which may still go if the other deletes leave it
    /// empty.
    StaysUnlessEmptied(Problem),
    /// Its delete stops the run.
    Refused(Problem),
}

/// The judge's answer. The default is that of a run with no candidates.
#[derive(Debug, Clone, Default)]
pub struct Verdict {
    /// By the UID of each candidate.
    fates: HashMap<String, Fate>,
    /// Every refusal and warning. The warning of a [`Fate::StaysUnlessEmptied`] is included only if
    /// something is refused.
    pub problems: Vec<Problem>,
    /// A line on what could not be seen, where that stops nothing.
    pub note: Option<String>,
    /// The instances of the CRDs that go, beside the candidates. They are deleted while their
    /// controller still runs.
    pub other_instances: Vec<LiveObject>,
    /// What the garbage collector or a controller takes along.
    pub dependents: Vec<LiveObject>,
    /// What only `--delete-contents` lets go: owned storage, and the contents of Namespaces. Other
    /// dependents are left out, since their owners stand for them and they come and go.
    pub consented: Vec<LiveObject>,
}

impl Verdict {
    /// An object that was no candidate was not judged, and is refused.
    pub fn fate(&self, object: &LiveObject) -> Fate {
        match self.fates.get(&object.uid) {
            Some(fate) => fate.clone(),
            None => Fate::Refused(
                object
                    .subject()
                    .cannot(Severity::Refusal, "delete")
                    .cause("it was not judged"),
            ),
        }
    }

    /// Whether it is a candidate that may be deleted.
    pub fn goes(&self, object: &LiveObject) -> bool {
        self.fates.get(&object.uid) == Some(&Fate::Goes)
    }

    /// Whether it is a candidate that is left in the cluster for good.
    pub fn stays(&self, object: &LiveObject) -> bool {
        matches!(self.fates.get(&object.uid), Some(Fate::Stays(_)))
    }

    /// Refuses these candidates with one message. Each keeps the first reason that it got.
    fn refuse<'a>(
        &mut self,
        candidates: impl IntoIterator<Item = &'a LiveObject>,
        refusal: Problem,
    ) {
        for candidate in candidates {
            if self.goes(candidate) {
                self.fates
                    .insert(candidate.uid.clone(), Fate::Refused(refusal.clone()));
            }
        }
        self.problems.push(refusal);
    }
}

/// A cascade with its verdict, which is what a plan deletes by.
#[derive(Debug, Clone)]
pub struct Judged {
    /// What was observed.
    pub cascade: Cascade,
    /// What the flags allow beside the candidates.
    pub consent: Consent,
    /// What the judge made of both.
    pub verdict: Verdict,
}

impl Judged {
    /// Asks the judge.
    pub fn new(cascade: Cascade, consent: Consent, policy: &impl Policy) -> Self {
        let verdict = judge_deletion(&cascade, consent, policy);
        Self {
            cascade,
            consent,
            verdict,
        }
    }

    /// The candidates that the run would delete if nothing refused it.
    pub fn not_kept(&self) -> impl Iterator<Item = &Candidate> {
        self.cascade
            .candidates
            .iter()
            .filter(|candidate| !self.verdict.stays(&candidate.live))
    }
}

/// That of a run that deletes nothing.
impl Default for Judged {
    fn default() -> Self {
        Self {
            cascade: Cascade::new(Purpose::Delete),
            consent: Consent::default(),
            verdict: Verdict::default(),
        }
    }
}

/// What each rule works from: the objects, which of them would go, and the flags.
struct Scene<'a> {
    graph: &'a Graph<'a>,
    going: Going<'a>,
    consent: Consent,
}

impl<'a> Scene<'a> {
    /// The marked objects that would go with `root`: among those that it takes, and inside any
    /// container among them.
    fn marked_among(
        &self,
        root: &'a LiveObject,
        taken: &[&'a LiveObject],
    ) -> Vec<(&'a LiveObject, KeepMark)> {
        let mut objects = taken.to_vec();
        for container in taken.iter().chain([&root]) {
            objects.extend(self.graph.cascade.surroundings.seen_in(container));
        }
        let mut marked = Vec::new();
        let mut seen = HashSet::new();
        for object in objects {
            if let Some(mark) = object.own_mark()
                && !object.is_terminating
                && !self.graph.is_deleted_directly(object)
                && seen.insert(&object.uid)
            {
                marked.push((object, mark));
            }
        }
        marked
    }
}

/// Says which candidates go, which stay, and which stop the run.
pub fn judge_deletion(cascade: &Cascade, consent: Consent, policy: &impl Policy) -> Verdict {
    let graph = Graph::new(cascade, consent);
    let (mut kept, scene) = keep::decide_kept(&graph, consent);
    let mut verdict = Verdict::default();
    for candidate in &cascade.candidates {
        let fate = kept
            .remove(candidate.live.uid.as_str())
            .unwrap_or(Fate::Goes);
        if let Fate::Stays(warning) = &fate {
            verdict.problems.push(warning.clone());
        }
        verdict.fates.insert(candidate.live.uid.clone(), fate);
    }
    refuse::losses(&scene, policy, &mut verdict);
    unknown::blind_spots(&scene, policy, &mut verdict);
    list_what_goes_along(&scene, &mut verdict);
    // A refusal may offer --delete-contents, which would take these Namespaces too.
    if verdict.problems.iter().any(Problem::is_error) {
        for candidate in &cascade.candidates {
            if let Fate::StaysUnlessEmptied(warning) = verdict.fate(&candidate.live) {
                verdict.problems.push(warning);
            }
        }
    }
    verdict
}

fn list_what_goes_along(scene: &Scene, verdict: &mut Verdict) {
    let Scene {
        graph,
        going,
        consent,
    } = scene;
    let surroundings = &graph.cascade.surroundings;
    let mut seen = HashSet::new();
    let mut containers = Vec::new();
    for candidate in going.candidates() {
        containers.push(&candidate.live);
        for dependent in graph.taken_by(&candidate.live, going) {
            if !graph.is_deleted_directly(dependent) && seen.insert(&dependent.uid) {
                verdict.dependents.push(dependent.clone());
                containers.push(dependent);
            }
        }
    }
    containers.retain(|object| object.is_container());

    for crd in containers.iter().filter(|object| object.is_crd()) {
        if containers::objection(scene, crd).is_none() {
            let others = surroundings
                .seen_in(crd)
                .filter(|instance| !graph.is_deleted_directly(instance));
            verdict.other_instances.extend(others.cloned());
        }
    }
    if consent.delete_contents {
        list_consented(scene, &containers, verdict);
    }
}

/// Lists what only `--delete-contents` lets go, and warns of it.
fn list_consented(scene: &Scene, containers: &[&LiveObject], verdict: &mut Verdict) {
    let graph = scene.graph;
    let surroundings = &graph.cascade.surroundings;
    let mut unlisted = None;
    for namespace in containers.iter().filter(|object| object.is_namespace()) {
        for object in containers::bystanders(scene, namespace) {
            if object.owners.is_empty() || object.is_storage() {
                verdict.consented.push(object.clone());
            }
        }
        let listings = surroundings.contents_of(namespace);
        unlisted = unlisted.or(listings
            .iter()
            .find_map(|listing| listing.objects.obstacle().cloned()));
    }
    verdict.consented.extend(
        verdict
            .dependents
            .iter()
            .filter(|object| object.is_storage())
            .cloned(),
    );

    let label = |live: &LiveObject| {
        format!(
            "{} {}",
            live.target.resource.api.kind,
            live.target.id().namespaced_name()
        )
    };
    let taken: Sample = verdict.consented.iter().map(label).collect();
    let mut causes = Vec::new();
    if taken.count > 0 {
        causes.push(format!("{}: {taken}", counted(taken.count, "object")));
    }
    if let Some(obstacle) = unlisted {
        causes.push(format!("what cannot be listed: {}", obstacle.why()));
    }
    if !causes.is_empty() {
        let title = match graph.cascade.purpose {
            Purpose::Prune => "the prune takes more than its members, as --delete-contents permits",
            Purpose::Delete | Purpose::Recreate => {
                "the delete takes more than it names, as --delete-contents permits"
            }
        };
        verdict
            .problems
            .push(Problem::new(Severity::Warning, title).cause(causes.join("\n")));
    }
}
