//! Which kinds `--skip-kind` names. A kind's own name can be told by itself, but a short name only
//! by its CRD.

use crate::crd::Definition;
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::kinds;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Sample, Severity};

/// A kind, with the other names that its CRD or the server's discovery gives it.
pub struct KindNames {
    /// Any object of the kind.
    pub id: Identity,
    /// Its plural, its singular and its short names.
    pub aliases: Vec<String>,
}

impl KindNames {
    /// The names of the kind that a CRD defines.
    pub fn of_crd(crd: &Definition) -> Self {
        let aliases = crd.aliases.iter().chain([&crd.plural]).cloned().collect();
        Self {
            id: Identity::of_kind(&crd.group, &crd.kind),
            aliases,
        }
    }

    fn matches_kind_name(&self, given: &str) -> bool {
        let given = given.trim().to_lowercase();
        let is_alias =
            |alias: &String| given == *alias || given == format!("{alias}.{}", self.id.group());
        kinds::matches_kind_name(&given, &self.id) || self.aliases.iter().any(is_alias)
    }
}

/// The values of the flag, and what each was found to name.
#[derive(Debug, Clone, Default)]
pub struct SkipKinds(Vec<SkipKind>);

/// One value of the flag.
#[derive(Debug, Clone)]
struct SkipKind {
    given: String,
    /// The kinds that it was found to name, each as `Kind.group`.
    kinds: Vec<String>,
}

impl SkipKind {
    fn covers(&self, id: &Identity) -> bool {
        kinds::matches_kind_name(&self.given, id) || self.kinds.contains(&id.group_kind())
    }
}

impl SkipKinds {
    /// Takes the flag's values, and looks for the kind of each among `skipped`, the objects that
    /// the flags have left out so far.
    pub fn new(selection: &Selection, skipped: &[Object]) -> Self {
        let mut values = Vec::new();
        for given in &selection.skip_kinds {
            if given.trim().is_empty() {
                continue;
            }
            let named = skipped
                .iter()
                .find(|object| kinds::matches_kind_name(given, &object.id));
            let kinds = match named {
                Some(object) => vec![object.id.group_kind()],
                None => Vec::new(),
            };
            values.push(SkipKind {
                given: given.clone(),
                kinds,
            });
        }
        Self(values)
    }

    /// Whether some value names no kind that is known so far.
    pub fn has_unknown(&self) -> bool {
        self.0.iter().any(|value| value.kinds.is_empty())
    }

    /// Notes which of these kinds the values name.
    pub fn learn(&mut self, known: &[KindNames]) {
        for SkipKind { given, kinds } in &mut self.0 {
            kinds.extend(
                known
                    .iter()
                    .filter(|kind| kind.matches_kind_name(given))
                    .map(|kind| kind.id.group_kind()),
            );
        }
    }

    /// Whether the flag leaves out this object.
    pub fn covers(&self, id: &Identity) -> bool {
        self.0.iter().any(|value| value.covers(id))
    }

    /// A copy of the selection in which `--skip-kind` also has the full name of each kind that was
    /// learnt.
    pub fn spelt_out(&self, selection: &Selection) -> Selection {
        let mut selection = selection.clone();
        selection
            .skip_kinds
            .extend(self.0.iter().flat_map(|value| value.kinds.clone()));
        selection
    }

    /// A warning for each value that left nothing out, since it may be misspelt.
    pub fn unmatched(&self, skipped: &[Object]) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for value in &self.0 {
            if !skipped.iter().any(|object| value.covers(&object.id)) {
                let title = format!("--skip-kind {} matches no object in the input", value.given);
                warnings.push(
                    Problem::new(Severity::Warning, title)
                        .hint("if the input has that kind, spell it as the manifests do"),
                );
            }
        }
        warnings
    }

    /// Fails if a value is still unknown and names none of the kinds that a set's record lists.
    /// This is for a run that deletes, which would delete what the value was meant to keep.
    pub fn check_known<'a>(
        &self,
        recorded: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Problem> {
        let recorded = Vec::from_iter(
            recorded
                .into_iter()
                .map(|kind| Identity::of_group_kind(kind)),
        );
        let is_unknown = |value: &&SkipKind| {
            value.kinds.is_empty() && !recorded.iter().any(|id| value.covers(id))
        };
        let unknown: Sample = self
            .0
            .iter()
            .filter(is_unknown)
            .map(|value| &value.given)
            .collect();
        if unknown.count == 0 {
            return Ok(());
        }
        let cause = format!(
            "neither the input, the set nor the server has a kind that is called {unknown}"
        );
        let hint = "spell it as kubectl api-resources does; this run would delete what it was \
            meant to keep";
        Err(
            Problem::new(Severity::BadInput, "--skip-kind names no kind")
                .cause(cause)
                .hint(hint),
        )
    }
}
