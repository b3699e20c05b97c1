//! The steps of an apply that read: the input and its objects, the Helm release, and the set.

use std::rc::Rc;

use applycrd_core::check::prune::Completeness;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::helm::Release;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::set_record::{Joining, Record};
use futures::future::{AbortHandle, join};

use super::{Observed, Prunable, Run};
use crate::boundary::host;
use crate::commands::load::{load_for_writing, load_health_rules};
use crate::execute::output::Shown;
use crate::observe::apply::Observer;
use crate::observe::early::EarlyReads;
use crate::observe::live::Reader;
use crate::observe::set::ObservedSet;
use crate::observe::{helm, prune, set};

impl Run {
    /// Loads the input, and reads its objects and its set side by side.
    pub(super) async fn observe(&self, early: &EarlyReads<'_>) -> Result<Observed<'_>, Problem> {
        let Self {
            cluster,
            selection,
            options,
            shown,
        } = self;
        let mut bundle = load_for_writing(cluster, selection, options, async |object| {
            early.notice(object).await
        })
        .await;
        let rules = load_health_rules(&mut bundle);
        let skip_kinds = bundle.skip_kinds.clone();
        let empty_sources = bundle.empty_sources.clone();
        let reader = Reader::new(options, *shown == Shown::Objects || self.needs_digest());
        let observer = Observer::new(cluster, &bundle, selection, reader);

        let (listing, registration) = AbortHandle::new_pair();
        let read_set = async {
            match ApplySet::of(selection) {
                Some(set) if !cluster.mode.is_offline() => {
                    set::for_apply(cluster, set, options, registration)
                        .await
                        .map(Some)
                }
                _ => Ok(None),
            }
        };
        let read_objects = async {
            let seen = observer.snapshot(bundle, early).await;
            // Faults of the input must not wait for a list of members that hangs.
            let is_valid = matches!(&seen, Ok((_, faults)) if !faults.has_errors());
            if !is_valid {
                listing.abort();
            }
            seen
        };
        let (set, seen) = join(read_set, read_objects).await;
        let (snapshot, faults) = seen?;
        Ok(Observed {
            observer,
            snapshot,
            faults,
            rules,
            set: set?,
            skip_kinds,
            empty_sources,
        })
    }

    /// With `--helm-release`, finds the CRDs that have left it. A faulty input says nothing about
    /// those.
    pub(super) async fn read_release(&self, observed: &mut Observed<'_>) {
        let Observed {
            snapshot, faults, ..
        } = observed;
        let Some(release) = Release::of(&self.selection, &self.options.writing) else {
            return;
        };
        if !self.cluster.mode.is_offline() && !faults.has_errors() {
            let departed = helm::departed(&self.cluster, &release, snapshot).await;
            snapshot.release = Some((release, departed));
        }
    }

    /// Gives the snapshot its set, and reads what the prune needs, if there is to be one.
    pub(super) async fn join_set(
        &self,
        observed: &mut Observed<'_>,
    ) -> Result<Option<Prunable>, Problem> {
        let Self {
            cluster,
            selection,
            options,
            ..
        } = self;
        let Observed {
            snapshot,
            faults,
            skip_kinds,
            empty_sources,
            ..
        } = observed;
        let Some(ObservedSet {
            set,
            parent,
            members,
        }) = observed.set.take()
        else {
            return Ok(None);
        };
        let input = Record::of(&set, &snapshot.ids(selection), &options.writing);
        let mut joining = Joining { set, parent, input };
        let mut prunable = None;
        if let Some(members) = members
            && let Some(prune) = options.prune
            && !faults.has_errors()
        {
            skip_kinds.check_known(&joining.superset().kinds)?;
            let selection = skip_kinds.spelt_out(selection);
            let (snapshot, members) = prune::snapshot(
                cluster,
                snapshot,
                &joining,
                members?,
                &selection,
                prune.consent,
            )
            .await?;
            joining.input.is_pruning = snapshot.deletes.not_kept().next().is_some();
            let passed_over = if joining.input.is_pruning {
                host::passed_over()
            } else {
                None
            };
            let max_prune = prune.max_members;
            let empty_sources = empty_sources.clone();
            prunable = Some(Prunable {
                snapshot,
                input: Completeness {
                    members,
                    max_prune,
                    empty_sources,
                    passed_over,
                },
            });
        }
        snapshot.joining = Some(Rc::new(joining));
        Ok(prunable)
    }
}
