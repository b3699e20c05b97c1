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
    /// What is known of each selected bundle of a project, or else of the one input.
    pub parts: Vec<Part>,
    /// The objects of a project's bundles that `--bundle` leaves out. They are read only for a run that deletes.
    pub unselected: Vec<Object>,
}

/// One bundle of a project, or the whole input of any other run.
#[derive(Clone, Default)]
pub struct Part {
    /// The flags that hold for it.
    pub selection: Selection,
    /// What its `--skip-kind` was found to name.
    pub skip_kinds: SkipKinds,
    /// Its sources that hold no object.
    pub empty_sources: Vec<String>,
}

impl Part {
    /// Its selection, with the full name of each kind that `--skip-kind` names.
    pub fn spelt_out(&self) -> Selection {
        self.skip_kinds.spelt_out(&self.selection)
    }
}

impl Bundle {
    /// An input that has no sources, for a command that works from a set alone.
    pub fn without_sources(selection: &Selection) -> Self {
        let part = Part {
            selection: selection.clone(),
            skip_kinds: SkipKinds::new(selection, &[]),
            empty_sources: Vec::new(),
        };
        Self {
            is_valid: true,
            parts: vec![part],
            ..Self::default()
        }
    }

    /// Joins the bundles of a project into one input.
    pub fn join(bundles: Vec<Self>) -> Self {
        let mut all = Self {
            is_valid: true,
            ..Self::default()
        };
        for bundle in bundles {
            all.is_valid &= bundle.is_valid;
            all.objects.extend(bundle.objects);
            all.skipped.extend(bundle.skipped);
            all.parts.extend(bundle.parts);
        }
        all
    }

    /// Parses the sources, and returns the bundle with all its faults. `notice` sees each chosen
    /// object as soon as it is parsed.
    pub async fn load(
        sources: impl Iterator<Item = Source>,
        selection: &Selection,
        notice: impl AsyncFn(&Object),
    ) -> (Self, Vec<Problem>) {
        let choice = match ObjectFilter::new(selection) {
            Ok(choice) => choice,
            Err(problem) => {
                return (
                    Self {
                        is_valid: false,
                        ..Self::without_sources(selection)
                    },
                    vec![problem],
                );
            }
        };
        let mut bundle = Self::without_sources(selection);
        let mut problems = Vec::new();
        for Source { name, content } in sources {
            bundle.is_valid &= content.is_some();
            let count_before = bundle.objects.len() + bundle.skipped.len();
            let text = manifest::Text::decode(content.as_deref().unwrap_or_default());
            let mut comments = Comments::of(text.as_str());
            let add_object = async |mut object: Object, labels| {
                object.place.bundle = selection.bundle.clone();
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
                bundle.parts[0].empty_sources.push(name);
            }
        }
        bundle.parts[0].skip_kinds = SkipKinds::new(selection, &bundle.skipped);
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
        for Part {
            selection,
            skip_kinds,
            ..
        } in &mut self.parts
        {
            skip_kinds.learn(known);
            let is_skipped = |object: &mut Object| {
                object.place.bundle == selection.bundle && skip_kinds.covers(&object.id)
            };
            self.skipped.extend(self.objects.extract_if(.., is_skipped));
        }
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
        let problem = Problem::new(Severity::BadInput, title).hint(hint);
        Some(match &selection.bundle {
            Some(bundle) => problem
                .cause(format!("the bundle {} has none", bundle.name))
                .hint("check its sources"),
            None => problem,
        })
    }
}
