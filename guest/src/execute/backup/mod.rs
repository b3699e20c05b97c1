//! `--backup`: hands the host the state of all that a write could harm, a page at a time.

mod save;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::metadata::Metadata;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::plan::request::{Occasion, Request, Save};
use serde_json::Value;
use tokio::sync::OnceCell;

use self::save::{save, save_dependents, save_instances, save_one, save_with_contents};
use crate::boundary::host;
use crate::cluster::Cluster;

/// Whether saving took lists, or only a read or two.
#[derive(Clone, Copy, PartialEq)]
pub enum SaveDuration {
    /// It took a read or two at most.
    Short,
    /// It took lists, or waited for another request's lists.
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

/// Names a save that is done only once in a plan.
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
    /// Has the host open the backup's folder. Returns `None` without `--backup`.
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
    pub async fn save_for(
        &self,
        cluster: &Cluster,
        request: &Request,
    ) -> Result<SaveDuration, Problem> {
        let target = &request.target;
        let mut took = SaveDuration::Short;
        for what in &request.saves {
            match what {
                Save::AsRead(live, occasion) => {
                    save(&target.resource, [Value::clone(live)], *occasion)?
                }
                Save::ReadNow => save_one(cluster, target, Occasion::Change).await?,
                Save::Others(targets) => {
                    let saves = targets
                        .iter()
                        .map(|other| save_one(cluster, other, Occasion::Change));
                    for result in cluster.run_all(saves).await {
                        result?;
                    }
                }
                Save::Instances(crd) => {
                    let work = save_instances(cluster, crd, Occasion::Change);
                    self.once(instances_of(crd), &mut took, work).await?;
                }
                Save::CrdAndInstances(crd) => {
                    let both = async {
                        let crds = Resource::crds(Identity::of(crd).version());
                        save(&crds, [Value::clone(crd)], Occasion::Change)?;
                        save_instances(cluster, crd, Occasion::Change).await
                    };
                    self.once(instances_of(crd), &mut took, both).await?;
                }
                Save::WithDependents => {
                    let work = save_dependents(cluster, self.deletes);
                    self.once(Once::Dependents, &mut took, work).await?;
                    if target.resource.is_crds() || target.id().is_namespace() {
                        let work = save_with_contents(cluster, target);
                        self.once(Once::Contents(target.clone()), &mut took, work)
                            .await?;
                    }
                    save_one(cluster, target, Occasion::Removal).await?;
                }
            }
        }
        Ok(took)
    }

    /// Runs `work` unless that is done or under way. `took` becomes long unless it was done
    /// already.
    async fn once(
        &self,
        key: Once,
        took: &mut SaveDuration,
        work: impl Future<Output = Result<(), Problem>>,
    ) -> Result<(), Problem> {
        let cell = self.once.borrow_mut().entry(key).or_default().clone();
        if !cell.initialized() {
            *took = SaveDuration::Long;
        }
        cell.get_or_init(|| work).await.clone()
    }
}

fn instances_of(crd: &Value) -> Once {
    Once::Instances(
        Identity::of(crd).name,
        Metadata::of(crd).resource_version().into(),
    )
}
