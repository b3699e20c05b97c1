//! The input: its objects, and which of them the flags choose.

mod choose;
mod comments;
pub mod named;
mod skip_kinds;

pub use self::choose::ObjectFilter;
pub use self::comments::BACKUP_MARK;
use self::comments::Comments;
pub use self::skip_kinds::{KindNames, SkipKinds};
use super::manifest;
use super::manifest::Object;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};

/// One file of the input.
pub struct Source {
    /// Its name, as messages show it.
    pub name: String,
    /// Its bytes, or `None` if it could not be read, which the host has already reported.
    pub content: Option<Vec<u8>>,
}

/// All the objects of the input.
#[derive(Default)]
pub struct Bundle {
    /// The objects that the command works on, in the order of the input.
    pub objects: Vec<Object>,
    /// The objects that were left out, as by a flag.
    pub skipped: Vec<Object>,
    /// Whether the input is free of faults. If it is not, the other checks still run, so that all
    /// faults are reported together.
    pub is_valid: bool,
    /// The sources that hold no object.
    pub empty_sources: Vec<String>,
    /// What `--skip-kind` was found to name.
    pub skip_kinds: SkipKinds,
}

impl Bundle {
    /// Parses the sources, and returns the bundle with all its faults. `notice` sees each chosen
    /// object as soon as it is parsed.
    pub async fn load(
        sources: impl Iterator<Item = Source>,
        selection: &Selection,
        notice: impl AsyncFn(&Object),
    ) -> (Self, Vec<Problem>) {
        let choice = match ObjectFilter::new(selection) {
            Ok(choice) => choice,
            Err(problem) => return (Self::default(), vec![problem]),
        };
        let mut bundle = Self {
            is_valid: true,
            ..Self::default()
        };
        let mut problems = Vec::new();
        for Source { name, content } in sources {
            bundle.is_valid &= content.is_some();
            let count_before = bundle.objects.len() + bundle.skipped.len();
            let text = manifest::Text::decode(content.as_deref().unwrap_or_default());
            let mut comments = Comments::of(text.as_str());
            let add_object = async |mut object: Object, labels| {
                if let Err(problem) = comments.attach(&mut object) {
                    problems.push(problem);
                }
                if choice.takes(&object.id, &labels) {
                    notice(&object).await;
                    bundle.objects.push(object);
                } else {
                    bundle.skipped.push(object);
                }
            };
            let faults = manifest::read(&name, &text, add_object).await;
            problems.extend(faults);
            if bundle.objects.len() + bundle.skipped.len() == count_before {
                bundle.empty_sources.push(name);
            }
        }
        bundle.skip_kinds = SkipKinds::new(selection, &bundle.skipped);
        let crds = bundle
            .objects
            .iter()
            .chain(&bundle.skipped)
            .filter_map(|object| object.defines.as_deref());
        bundle.learn_kinds(&Vec::from_iter(crds.map(KindNames::of_crd)));
        if bundle.is_valid
            && problems.is_empty()
            && let Some(problem) = bundle.empty_input_error(selection)
        {
            problems.push(problem);
        }
        bundle.is_valid &= problems.is_empty();
        (bundle, problems)
    }

    /// Learns the other names of these kinds, and leaves out the objects that `--skip-kind` calls
    /// by one of them.
    pub fn learn_kinds(&mut self, known: &[KindNames]) {
        self.skip_kinds.learn(known);
        self.skipped.extend(
            self.objects
                .extract_if(.., |object| self.skip_kinds.covers(&object.id)),
        );
    }

    /// Takes out the CRDs that no URL can be made from. Only a command that talks of resources
    /// needs this.
    pub fn drop_unaddressable(&mut self) -> Vec<Problem> {
        let cause =
            "spec.group, spec.names.plural and each version's name must be lower-case DNS names";
        let faulty = self.objects.extract_if(.., |object| {
            object
                .defines
                .as_ref()
                .is_some_and(|crd| !crd.is_addressable())
        });
        let problems: Vec<_> = faulty
            .map(|object| {
                object
                    .cannot(Severity::BadInput, "use")
                    .cause(cause)
                    .hint("correct the CRD")
            })
            .collect();
        self.is_valid &= problems.is_empty();
        problems
    }

    /// Skips each object that `reason` has a warning for, and returns the warnings.
    pub fn skip(&mut self, reason: impl Fn(&Object) -> Option<Problem>) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for object in std::mem::take(&mut self.objects) {
            if let Some(warning) = reason(&object) {
                warnings.push(warning);
                self.skipped.push(object);
            } else {
                self.objects.push(object);
            }
        }
        warnings
    }

    /// The error for an input that has no objects, or none that the selector matches.
    fn empty_input_error(&self, selection: &Selection) -> Option<Problem> {
        let (title, hint) = match (&self.objects[..], &self.skipped[..]) {
            ([], []) => (
                "the input has no objects",
                "check the files, and add -R to read the folders inside a folder",
            ),
            ([], _) if selection.selector.is_some() => (
                "no object matches the selector",
                "check -l against the objects' labels",
            ),
            _ => return None,
        };
        Some(Problem::new(Severity::BadInput, title).hint(hint))
    }
}
