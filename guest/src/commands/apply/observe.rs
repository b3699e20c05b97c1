//! The steps of an apply that read: the input and its objects, the Helm release, and the set.

use std::rc::Rc;

use applycrd_core::check::prune::Completeness;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::helm::Release;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::set_record::{Joining, Record};
use futures::future::{AbortHandle, join};

use super::{ObservedInput, Prunable, Run};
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
    pub(super) async fn observe(
        &self,
        early: &EarlyReads<'_>,
    ) -> Result<ObservedInput<'_>, Problem> {
        let Self {
            cluster,
            selection,
            options,
            shown,
            ..
        } = self;
        let mut bundle = load_for_writing(cluster, selection, options, async |object| {
            early.notice(object).await
        })
        .await;
        let rules = load_health_rules(&mut bundle);
        let skip_kinds = bundle.skip_kinds.clone();
        let empty_sources = bundle.empty_sources.clone();
        let keeps_objects =
            *shown == Shown::Objects || self.needs_digest() || host::restricts_contents();
        let reader = Reader::new(options, keeps_objects);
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
        Ok(ObservedInput {
            observer,
            snapshot,
            faults,
            rules,
            set: set?,
            skip_kinds,
            empty_sources,
            reviewed: None,
        })
    }

    /// With `--helm-release`, finds the CRDs that have left it. A faulty input says nothing about
    /// those.
    pub(super) async fn read_release(&self, observed: &mut ObservedInput<'_>) {
        let ObservedInput {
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
        observed: &mut ObservedInput<'_>,
    ) -> Result<Option<Prunable>, Problem> {
        let Some(ObservedSet {
            set,
            parent,
            members,
        }) = observed.set.take()
        else {
            return Ok(None);
        };
        let ids = observed.snapshot.ids(&self.selection);
        let input = Record::of(&set, &ids, &self.options.writing);
        let mut joining = Joining { set, parent, input };
        let mut prunable = None;
        if let Some(members) = members
            && let Some(prune) = self.options.prune
            && !observed.faults.has_errors()
        {
            observed.skip_kinds.check_known(&joining.superset().kinds)?;
            let selection = observed.skip_kinds.spelt_out(&self.selection);
            let (candidates, member_count) = prune::snapshot(
                &self.cluster,
                &observed.snapshot,
                &joining,
                members?,
                &selection,
                prune.consent,
            )
            .await?;
            let is_pruning = candidates.deletes.not_kept().next().is_some();
            joining.input.is_pruning = is_pruning;
            let input = Completeness {
                members: member_count,
                max_prune: prune.max_members,
                empty_sources: observed.empty_sources.clone(),
                passed_over: if is_pruning {
                    host::passed_over()
                } else {
                    None
                },
            };
            prunable = Some(Prunable {
                snapshot: candidates,
                input,
            });
        }
        observed.snapshot.joining = Some(Rc::new(joining));
        Ok(prunable)
    }
}
