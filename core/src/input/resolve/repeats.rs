//! Objects that the input defines more than once.

use std::collections::HashMap;

use crate::input::manifest::Object;
use crate::model::problem::{Problem, Severity};

/// Keeps one item for each object, in the position of its first. Returns an error for each that is
/// defined in two ways, since nothing tells which is meant. Of two copies in a backup, the later is.
pub fn drop<T>(items: &mut Vec<T>, object_of: impl Fn(&T) -> &Object) -> Vec<Problem> {
    let mut positions = HashMap::new();
    let mut problems = Vec::new();
    for item in std::mem::take(items) {
        let later = object_of(&item);
        let position = *positions.entry(later.id.key()).or_insert(items.len());
        let Some(kept) = items.get_mut(position) else {
            items.push(item);
            continue;
        };
        let earlier = object_of(kept);
        let are_copies = earlier.is_from_backup() && later.is_from_backup();
        if let (Some(one), Some(other)) = (&earlier.place.bundle, &later.place.bundle)
            && one != other
        {
            let cause = format!(
                "it is in two bundles: {} ({}) and {} ({})",
                one.name, earlier.place, other.name, later.place
            );
            let problem = later.cannot(Severity::BadInput, "apply").cause(cause);
            problems.push(
                problem.hint(
                    "remove it from one of the two, or leave its kind out there with skipKinds",
                ),
            );
        } else if earlier.json() != later.json() && !are_copies {
            let cause = format!("it is defined twice, and differently at {}", earlier.place);
            let problem = later.cannot(Severity::BadInput, "apply").cause(cause);
            problems.push(problem.hint("remove one of the two, or give it another name"));
        }
        *kept = item;
    }
    problems
}
