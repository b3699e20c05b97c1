//! `--backup`: hands the host the state of all that a write could harm, a page at a time.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::json::Json;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Cascade, Surroundings};
use applycrd_core::plan::request::{Occasion, Request, Save};
use applycrd_core::render::backup;
use applycrd_core::render::backup::{Saved, Views};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::boundary::host;
use crate::cluster::{Cluster, Form};
use crate::observe::{cascade, kinds};
use crate::{boundary, report};

/// Whether saving took lists, or only a read or two.
#[derive(Clone, Copy, PartialEq)]
pub enum Took {
    Little,
    Long,
}

/// The backup of one plan.
pub struct Backup<'a> {
    deletes: &'a Judged,
    /// The saves that are done once, however many requests ask for them.
    once: RefCell<HashMap<Once, Rc<Outcome>>>,
}

/// How a save ended, once it has.
type Outcome = OnceCell<Result<(), Problem>>;

#[derive(PartialEq, Eq, Hash)]
enum Once {
    /// What goes along with any of the plan's deletes.
    Dependents,
    /// What a CRD or a Namespace holds when its turn to be deleted has come.
    Contents(Target),
    /// The objects of a CRD that is written, by its name and its `resourceVersion`.
    Instances(String, String),
}

impl<'a> Backup<'a> {
    /// None without `--backup`.
    pub fn open(deletes: &'a Judged) -> Result<Option<Self>, Problem> {
        if !host::wants_backup() {
            return Ok(None);
        }
        match host::open_backup() {
            Some(problem) => Err(problem.into()),
            None => Ok(Some(Self {
                deletes,
                once: RefCell::default(),
            })),
        }
    }

    /// Returns once all that the request asks to be saved is on disk.
    pub async fn save_for(&self, cluster: &Cluster, request: &Request) -> Result<Took, Problem> {
        let (target, mut took) = (&request.target, Took::Little);
        for what in &request.saves {
            match what {
                Save::Copy(live, occasion) => {
                    save(&target.resource, [Value::clone(live)], *occasion)?
                }
                Save::Current => save_one(cluster, target, Occasion::Change).await?,
                Save::Instances(crd) => {
                    self.once(
                        instances_of(crd),
                        &mut took,
                        save_instances(cluster, crd, Occasion::Change),
                    )
                    .await?;
                }
                Save::CrdAndInstances(crd) => {
                    let both = async {
                        save(
                            &Resource::crds(Identity::of(crd).version()),
                            [Value::clone(crd)],
                            Occasion::Change,
                        )?;
                        save_instances(cluster, crd, Occasion::Change).await
                    };
                    self.once(instances_of(crd), &mut took, both).await?;
                }
                Save::Removal => {
                    self.once(
                        Once::Dependents,
                        &mut took,
                        save_dependents(cluster, self.deletes),
                    )
                    .await?;
                    if target.resource.is_crds() || target.id().is_namespace() {
                        self.once(
                            Once::Contents(target.clone()),
                            &mut took,
                            save_with_contents(cluster, target),
                        )
                        .await?;
                    }
                    save_one(cluster, target, Occasion::Removal).await?;
                }
            }
        }
        Ok(took)
    }

    /// Runs `work` unless that is done or under way. `took` becomes long unless it was done already.
    async fn once(
        &self,
        key: Once,
        took: &mut Took,
        work: impl Future<Output = Result<(), Problem>>,
    ) -> Result<(), Problem> {
        let cell = self.once.borrow_mut().entry(key).or_default().clone();
        if !cell.initialized() {
            *took = Took::Long;
        }
        cell.get_or_init(|| work).await.clone()
    }
}

fn instances_of(crd: &Value) -> Once {
    Once::Instances(
        Identity::of(crd).name,
        crd["metadata"]["resourceVersion"].text().into(),
    )
}

fn save(
    resource: &Rc<Resource>,
    objects: impl IntoIterator<Item = Value>,
    occasion: Occasion,
) -> Result<(), Problem> {
    let name = |target| boundary::access(&Access { verbs: &[], target }, false);
    let mut copies = Vec::new();
    for object in objects {
        let Saved {
            target,
            crd,
            uid,
            fingerprint,
            yaml,
        } = Saved::of(resource, object);
        copies.push(host::Saved {
            object: name(target),
            shaped_by: name(crd),
            uid,
            fingerprint,
            yaml,
        });
    }
    match host::save(&copies, occasion.into()) {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

fn unsaved(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Problem {
    let problem = Problem::new(Severity::Refusal, "the backup is incomplete")
        .cause(format!("{what} cannot be saved: {why}"));
    problem.hint("see that this user and policy can read that, or go without --backup")
}

async fn save_one(cluster: &Cluster, target: &Target, occasion: Occasion) -> Result<(), Problem> {
    let live = cluster
        .get_or_prove_absent(target, Form::Whole)
        .await
        .map_err(|error| unsaved(target.id(), error))?;
    save(&target.resource, live, occasion)
}

async fn save_listed(
    cluster: &Cluster,
    all: &Target,
    occasion: Occasion,
    wanted: impl Fn(&Value) -> bool,
) -> Result<(), Problem> {
    cluster.demand(&Access::list(all))?;
    let (mut pages, mut page) = (cluster.pages(all, Form::Whole), Vec::new());
    while pages
        .next(|object| page.push(object))
        .await
        .map_err(|error| unsaved(all.resource.name(), error))?
    {
        save(
            &all.resource,
            page.drain(..)
                .filter(|object| wanted(object) && !backup::is_derived(&all.resource, object)),
            occasion,
        )?;
    }
    Ok(())
}

/// Each at the stored version that shows the most of it, since a version hides the fields that it lacks.
async fn save_instances(
    cluster: &Cluster,
    live_crd: &Value,
    occasion: Occasion,
) -> Result<(), Problem> {
    let crd = Definition::of(live_crd);
    if !readiness::was_established(live_crd) {
        return Ok(());
    }
    let Views { versions, hidden } = backup::views(live_crd, &crd);
    let views = Vec::from_iter(versions.iter().map(|version| crd.resource(version).all()));
    if let Some(why) = hidden {
        let (mut is_empty, all) = (
            true,
            views
                .first()
                .ok_or_else(|| unsaved(&crd.name, "it serves no version"))?,
        );
        cluster
            .scan(all, Form::Metadata, |_: Value| is_empty = false)
            .await
            .map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
        if !is_empty {
            return Err(unsaved(&crd.name, why).hint("serve that version, or go without --backup"));
        }
    }
    let uid = |object: &Value| object["metadata"]["uid"].text().to_owned();
    let mut best = HashMap::new();
    for (index, view) in views.iter().enumerate().filter(|_| views.len() > 1) {
        let measure = |mut object: Value| {
            let best = best.entry(uid(&object)).or_insert((0, index));
            object.unset(&["apiVersion"]);
            *best = (object.to_string().len(), index).max(*best);
        };
        cluster
            .scan(view, Form::Whole, measure)
            .await
            .map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
    }
    for (index, view) in views.iter().enumerate() {
        save_listed(cluster, view, occasion, |object| {
            best.get(&uid(object)).map_or(0, |(_, best)| *best) == index
        })
        .await?;
    }
    Ok(())
}

/// The object, and if it is a CRD or a Namespace all that it holds now.
async fn save_with_contents(cluster: &Cluster, target: &Target) -> Result<(), Problem> {
    let Some(live) = cluster
        .get_or_prove_absent::<Value>(target, Form::Whole)
        .await
        .map_err(|error| unsaved(target.id(), error))?
    else {
        return Ok(());
    };
    if target.resource.is_crds() {
        save_instances(cluster, &live, Occasion::Removal).await?;
    } else if target.id().is_namespace() {
        let kinds = kinds::stored(cluster, Instant::now()).await;
        if let Some(obstacle) = kinds.undiscovered.first() {
            return Err(unsaved("its contents", obstacle.why()));
        }
        let namespaced = kinds
            .resources
            .iter()
            .filter(|resource| resource.namespaced);
        let lists = namespaced.map(|resource| resource.all_in(target.name()));
        let saves =
            lists.map(async |all| save_listed(cluster, &all, Occasion::Removal, |_| true).await);
        cluster
            .all(saves)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
    }
    save(&target.resource, [live], Occasion::Removal)
}

/// Before the first delete: the instances of the CRDs that go, and all that the garbage collector will take.
async fn save_dependents(cluster: &Cluster, planned: &Judged) -> Result<(), Problem> {
    let mut cascade = Cascade {
        surroundings: Surroundings::default(),
        ..planned.cascade.clone()
    };
    cascade::observe(cluster, &mut cascade, Instant::now()).await?;
    let now = Judged::new(cascade, planned.consent, cluster);
    report::problems(backup::unseen_dependents(&now.cascade.surroundings));

    let crds = now
        .not_kept()
        .map(|candidate| &candidate.live)
        .filter(|live| live.is_crd());
    let containers = now
        .verdict
        .dependents
        .iter()
        .filter(|live| live.is_container());
    let (mut taken, mut saved_whole) = (HashMap::<_, HashSet<&str>>::new(), HashSet::new());
    // A CRD's instances are deleted one by one, and would get a file each. A Namespace may go by no delete of ours.
    for container in crds.chain(containers) {
        save_with_contents(cluster, &container.target).await?;
        saved_whole.insert(&container.uid);
        saved_whole.extend(
            now.cascade
                .surroundings
                .seen_in(container)
                .map(|live| &live.uid),
        );
    }
    for LiveObject { target, uid, .. } in &now.verdict.dependents {
        if !saved_whole.contains(uid) {
            taken.entry(target.collection()).or_default().insert(uid);
        }
    }
    for (all, uids) in taken {
        save_listed(cluster, &all, Occasion::Removal, |object| {
            uids.contains(object["metadata"]["uid"].text())
        })
        .await?;
    }
    Ok(())
}
