//! The steps of an apply that read: the input and its objects, the Helm release, and the set.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::SystemTime;

use applycrd_core::check::prune::Completeness;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::helm::Release;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::members::Member;
use applycrd_core::observed::set_record::{Joining, LastRun, Record};
use applycrd_core::snapshot::roster;
use futures::future::{AbortHandle, join};

use super::{ObservedInput, Prunable, Run};
use crate::boundary::host;
use crate::commands::load::{load_for_writing, load_health_rules};
use crate::execute::output::Shown;
use crate::observe::apply::Observer;
use crate::observe::early::EarlyReads;
use crate::observe::live::Reader;
use crate::observe::prune::Membership;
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
        let parts = bundle.parts.clone();
        let keeps_objects =
            *shown == Shown::Objects || self.needs_digest() || host::restricts_contents();
        let reader = Reader::new(options, keeps_objects);
        let observer = Observer::new(cluster, &bundle, selection, reader);

        let (listing, registration) = AbortHandle::new_pair();
        let mut sets = ApplySet::all(selection);
        if cluster.mode.is_offline() {
            sets.clear();
        }
        let read_sets = set::for_apply(cluster, sets, options, registration);
        let read_objects = async {
            let seen = observer.snapshot(bundle, early).await;
            // Faults of the input must not wait for a list of members that hangs.
            let is_valid = matches!(&seen, Ok((_, faults)) if !faults.has_errors());
            if !is_valid {
                listing.abort();
            }
            seen
        };
        let (sets, seen) = join(read_sets, read_objects).await;
        let (snapshot, faults) = seen?;
        Ok(ObservedInput {
            observer,
            snapshot,
            faults,
            rules,
            parts,
            sets: sets?,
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

    /// Gives the snapshot its sets, and reads what the prune needs, if there is to be one.
    pub(super) async fn join_sets(
        &self,
        observed: &mut ObservedInput<'_>,
    ) -> Result<Option<Prunable>, Problem> {
        let mut sets = Vec::new();
        let mut listed = Vec::new();
        for (part, read) in observed
            .parts
            .iter()
            .zip(std::mem::take(&mut observed.sets))
        {
            let ObservedSet {
                set,
                parent,
                members,
            } = read;
            let ids = observed.snapshot.ids(&part.selection);
            let input_sha256 = host::input_sha256(part.selection.index() as u32);
            sets.push(Joining {
                input: Record::of(&set, &ids, &self.options.writing),
                this_run: LastRun::beginning(&set, input_sha256, SystemTime::now()),
                set,
                parent,
            });
            listed.extend(members);
        }
        // The members of a set that may not be used are not listed, and the check refuses the run.
        let may_prune = self.options.prune.is_some()
            && !sets.is_empty()
            && listed.len() == sets.len()
            && !observed.faults.has_errors();
        let mut prunable = None;
        if may_prune {
            prunable = Some(self.read_prune(observed, &mut sets, listed).await?);
        }
        for (part, joining) in observed.parts.iter().zip(&mut sets) {
            let prune = prunable.as_ref().map(|prunable| &prunable.snapshot);
            joining.this_run.roster = roster::after_apply(
                joining,
                &part.selection,
                &observed.snapshot,
                prune,
                &self.options.writing,
            );
        }
        observed.snapshot.sets = sets.into_iter().map(Rc::new).collect();
        Ok(prunable)
    }

    /// Reads what a prune would take, and notes in each set whether it loses a member.
    async fn read_prune(
        &self,
        observed: &ObservedInput<'_>,
        sets: &mut [Joining],
        listed: Vec<Result<Vec<Member>, Problem>>,
    ) -> Result<Prunable, Problem> {
        let mut memberships = Vec::new();
        let mut inputs = Vec::new();
        for ((part, joining), members) in observed.parts.iter().zip(&*sets).zip(listed) {
            part.skip_kinds.check_known(&joining.superset().kinds)?;
            let members = members?;
            inputs.push(Completeness {
                set_id: Some(joining.set.id.clone()),
                bundle: joining.set.bundle.clone(),
                members: HashSet::<_>::from_iter(members.iter().map(|member| &member.live.uid))
                    .len(),
                max_prune: self.options.prune.and_then(|prune| prune.max_members),
                empty_sources: part.empty_sources.clone(),
                passed_over: None,
            });
            memberships.push(Membership {
                selection: part.spelt_out(),
                members,
            });
        }
        let snapshot = prune::snapshot(
            &self.cluster,
            &observed.snapshot,
            sets,
            memberships,
            &self.selection,
            &self.options,
        )
        .await?;
        for ((part, joining), input) in observed.parts.iter().zip(sets).zip(&mut inputs) {
            let mut pruned = snapshot.deletes.not_kept();
            joining.input.is_pruning = pruned.any(|member| member.planned_set == input.set_id);
            if joining.input.is_pruning {
                input.passed_over = host::passed_over(part.selection.index() as u32);
            }
        }
        Ok(Prunable { snapshot, inputs })
    }
}
