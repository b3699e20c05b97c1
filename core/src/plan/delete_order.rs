//! The order of deletes: sync waves and `depends-on` in reverse, and within a wave custom resources
//! first.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::annotations::Relations;
use crate::model::identity::Identity;
use crate::model::kinds::Stage;
use crate::observed::cascade::Cascade;

/// The stages in the order of a delete. Custom resources go first, while their controller runs.
const STAGES: [Stage; 7] = [
    Stage::Custom,
    Stage::Admission,
    Stage::Workload,
    Stage::Binding,
    Stage::Foundation,
    Stage::Crd,
    Stage::Namespace,
];

/// Where an object comes among those of its stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// The input's objects and a set's members.
    First,
    /// Other instances of a CRD go after the input's own, so that no owner is left to make them
    /// again.
    OtherInstance,
    /// A custom resource that a workload depends on goes after the others, which may need that
    /// workload.
    Needed,
    /// The Namespace that holds the set's parent, and so its record of all the others.
    ParentNamespace,
    /// Nothing can be done about an object whose kind is not served, so nothing waits for it.
    Unserved,
}

/// Objects are deleted by rising position, and those at one position together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Whether it is a CRD or a Namespace. CRDs and Namespaces go last, since objects of any wave
    /// may need them.
    pub is_container: bool,
    /// The position of its bundle in a project, and its sync wave. The highest goes first.
    pub wave: Reverse<(usize, i64)>,
    stage: usize,
    turn: Turn,
    /// How many steps of `depends-on` have moved it ahead of the objects whose own wave and stage
    /// this is.
    ahead: Reverse<usize>,
}

/// The place of an object's stage, from 0.
pub fn stage_rank(id: &Identity) -> usize {
    STAGES
        .iter()
        .position(|stage| *stage == Stage::of(id))
        .expect("every stage is listed")
}

/// One object's place in the order.
pub struct Placed {
    /// When it is deleted.
    pub position: Position,
    /// The indexes of the objects that depend on it, and must be gone before it.
    pub dependents: Vec<usize>,
}

/// Places each of the objects, and returns the places in the same order. `bundles` has the position of each
/// one's bundle.
pub fn place(
    objects: &[(&Identity, &Relations, Turn)],
    bundles: &[usize],
    cascade: &Cascade,
) -> Vec<Placed> {
    let mut positions = by_wave_and_stage(objects, bundles);
    let indexes: HashMap<_, _> = objects
        .iter()
        .enumerate()
        .map(|(index, (id, ..))| (id.key(), index))
        .collect();
    let mut dependents = vec![Vec::new(); objects.len()];
    let mut needs = vec![Vec::new(); objects.len()];
    for (index, (id, relations, _)) in objects.iter().enumerate() {
        // A token Secret and its account are ordered by their stages.
        let relations = Relations {
            service_account: None,
            ..Relations::clone(relations)
        };
        for key in &cascade.needed_by(id, &relations) {
            if let Some(&needed) = indexes.get(key) {
                dependents[needed].push(index);
                needs[index].push(needed);
            }
        }
    }
    delay_needed_custom_resources(objects, &needs, &mut positions);
    move_dependents_ahead(&needs, &dependents, &mut positions);

    let mut placed = Vec::new();
    for (mut dependents, &position) in dependents.into_iter().zip(&positions) {
        // The objects of a cycle keep the order of their stages.
        dependents.retain(|dependent| positions[*dependent] < position);
        placed.push(Placed {
            position,
            dependents,
        });
    }
    placed
}

/// Gives [`Turn::Needed`] to each custom resource that an object of another stage depends on,
/// directly or through other custom resources.
fn delay_needed_custom_resources(
    objects: &[(&Identity, &Relations, Turn)],
    needs: &[Vec<usize>],
    positions: &mut [Position],
) {
    let is_custom = |index: usize| Stage::of(objects[index].0) == Stage::Custom;
    let mut queue = Vec::from_iter((0..objects.len()).filter(|index| !is_custom(*index)));
    while let Some(dependent) = queue.pop() {
        for &needed in &needs[dependent] {
            if is_custom(needed) && positions[needed].turn == Turn::First {
                positions[needed].turn = Turn::Needed;
                queue.push(needed);
            }
        }
    }
}

/// Moves each dependent ahead of what it needs, and no further.
fn move_dependents_ahead(
    needs: &[Vec<usize>],
    dependents: &[Vec<usize>],
    positions: &mut [Position],
) {
    let mut unplaced_needs = Vec::from_iter(needs.iter().map(Vec::len));
    let mut queue = Vec::from_iter((0..needs.len()).filter(|index| unplaced_needs[*index] == 0));
    while let Some(needed) = queue.pop() {
        let just_before = Position {
            ahead: Reverse(positions[needed].ahead.0 + 1),
            ..positions[needed]
        };
        for &dependent in &dependents[needed] {
            if !positions[dependent].is_container {
                positions[dependent] = positions[dependent].min(just_before);
            }
            unplaced_needs[dependent] -= 1;
            if unplaced_needs[dependent] == 0 {
                queue.push(dependent);
            }
        }
    }
}

/// The positions before `depends-on` is taken into account.
fn by_wave_and_stage(
    objects: &[(&Identity, &Relations, Turn)],
    bundles: &[usize],
) -> Vec<Position> {
    let is_container = |id: &Identity| id.is_crd() || id.is_namespace();
    let mut waves = Vec::new();
    let mut lowest_of_kind = HashMap::new();
    for ((id, relations, turn), &bundle) in objects.iter().zip(bundles) {
        if *turn == Turn::First && !is_container(id) {
            let wave = (bundle, relations.wave.unwrap_or(0));
            waves.push(wave);
            let lowest = lowest_of_kind.entry(id.group_kind()).or_insert(wave);
            *lowest = wave.min(*lowest);
        }
    }
    let highest = waves.iter().max().copied();
    let lowest = waves.iter().min().copied();

    let mut positions = Vec::new();
    for (&(id, relations, turn), &bundle) in objects.iter().zip(bundles) {
        let wave = match turn {
            _ if is_container(id) => None,
            Turn::First | Turn::Needed | Turn::ParentNamespace => {
                Some((bundle, relations.wave.unwrap_or(0)))
            }
            // With the input's own of their kind, or else before any wave can take their
            // controller.
            Turn::OtherInstance => lowest_of_kind.get(&id.group_kind()).copied().or(highest),
            Turn::Unserved => lowest,
        };
        positions.push(Position {
            is_container: is_container(id),
            wave: Reverse(wave.unwrap_or_default()),
            stage: stage_rank(id),
            turn,
            ahead: Reverse(0),
        });
    }
    positions
}
