//! Finds the kind that an unused health rule was likely meant for.

use std::collections::{BTreeSet, HashMap};

use super::dictionary::Dictionary;
use crate::model::identity::Identity;
use crate::model::kinds::{matches_kind_name, names_of};

/// With more typos than this, a rule is taken to be for another kind.
const MAX_TYPOS: usize = 2;
/// The length of the longest `KIND.GROUP` that a server takes. The search recurses for each letter,
/// so longer names are left out.
const MAX_NAME: usize = 63 + 1 + 253;

/// The kinds of a run that have no rule. The maps hold positions in `objects`.
pub(super) struct KindsWithoutRule<'a> {
    /// One object of each kind.
    objects: Vec<&'a Identity>,
    /// The first object with each `kind`, in whichever group.
    first_of_kind: HashMap<&'a str, usize>,
    /// Each way to name a kind, as `KIND.GROUP`. For rules without a kind, there is also `.GROUP`.
    names: Dictionary,
}

impl<'a> KindsWithoutRule<'a> {
    /// Takes one object of each kind.
    pub fn new(objects: Vec<&'a Identity>) -> Self {
        let mut first_of_kind = HashMap::new();
        let mut names = Vec::new();
        for (position, id) in objects.iter().enumerate() {
            first_of_kind.entry(id.kind.as_str()).or_insert(position);
            if id.group_kind().len() > MAX_NAME {
                continue;
            }
            names.push((format!(".{}", id.group()), position));
            for name in names_of(id) {
                names.push((format!("{name}.{}", id.group()), position));
            }
        }
        Self {
            objects,
            first_of_kind,
            names: Dictionary::new(names),
        }
    }

    /// The object that a rule for this group and these kinds misses by the fewest typos.
    pub fn nearest(&self, group: &str, kinds: &[String]) -> Option<&'a Identity> {
        let candidates = self.candidates(group, kinds).into_iter();
        let (_, position) = candidates
            .filter_map(|at| Some((typos_in_rule(group, kinds, self.objects[at])?, at)))
            .min()?;
        Some(self.objects[position])
    }

    /// Narrows the objects down, so that many rules are not each compared with many kinds. The
    /// result must hold the object that [`typos_in_rule`] would rate best.
    fn candidates(&self, group: &str, kinds: &[String]) -> BTreeSet<usize> {
        let near = |kind: &str| self.names.near(&format!("{kind}.{group}"), MAX_TYPOS);
        if kinds.is_empty() {
            return near("");
        }
        let mut candidates = BTreeSet::new();
        for kind in kinds {
            candidates.extend(self.first_of_kind.get(kind.as_str()));
            candidates.extend(near(kind));
            // The kind may be written as for kubectl: `widgets.example.com`.
            if let Some((name, _group)) = kind.split_once('.') {
                candidates.extend(near(name));
            }
        }
        candidates
    }
}

/// How many typos would explain that a rule was meant for this object, or `None` if too many.
/// Letter case and a plural count as none.
fn typos_in_rule(group: &str, kinds: &[String], id: &Identity) -> Option<usize> {
    // Whatever the group, the very same kind is a likely slip.
    if kinds.contains(&id.kind) {
        return Some(1);
    }
    let in_kinds = kinds.iter().map(|kind| {
        if matches_kind_name(kind, id) {
            0
        } else {
            typos(kind, &id.kind)
        }
    });
    let count = typos(group, id.group()) + in_kinds.min().unwrap_or(0);
    if count <= MAX_TYPOS {
        Some(count)
    } else {
        None
    }
}

/// The edit distance of two names, without regard to letter case.
fn typos(a: &str, b: &str) -> usize {
    strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_is_matched_with_the_kind_that_it_misses_by_least() {
        let objects = [
            ("example.com/v1", "Gadget"),
            ("example.com/v1", "Widget"),
            ("example.com/v1", "Policy"),
            ("apps/v1", "StatefulSet"),
            ("v1", "PersistentVolume"),
        ]
        .map(|(api_version, kind)| Identity::of(&json!({"apiVersion": api_version, "kind": kind})));
        let without_rule = KindsWithoutRule::new(objects.iter().collect());
        for (group, kinds, meant) in [
            ("example.com", "Widgte", Some("Widget")),
            ("example.com", "Wadget", Some("Gadget")),
            ("exmaple.com", "Widgt", Some("Widget")),
            ("exmaple.con", "Widgt", None),
            ("exmaple.con", "policies", Some("Policy")),
            ("example.com", "widgets.example.com", Some("Widget")),
            ("example.com", "Issuer Widgets", Some("Widget")),
            ("example.com", "Certificate", None),
            ("other.io", "Widget", Some("Widget")),
            ("other.io", "Widgets", None),
            ("examples.com", "", Some("Gadget")),
            ("other.io", "", None),
            ("apps", "sts", Some("StatefulSet")),
            // This is two typos from the short name `pv`, which does not count.
            ("", "Pod", None),
        ] {
            let kinds = Vec::from_iter(kinds.split_whitespace().map(str::to_owned));
            let nearest = without_rule.nearest(group, &kinds);
            assert_eq!(
                nearest.map(|id| id.kind.as_str()),
                meant,
                "{kinds:?} in {group}"
            );
        }
    }
}
