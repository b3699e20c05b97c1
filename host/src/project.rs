//! The project file, which stands for the sources and the flags of several bundles.
//!
//! It arrives with the bundles and is trusted no more than they are. So it only says what to apply, and
//! its local sources must lie in its own folder or the current one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Spanned;
use walkdir::WalkDir;

use crate::boundary::{self, Problem, Severity};
use crate::cli::flags::Sources;
use crate::cli::values;
use crate::invocation::{BundleFiles, Invocation};
use crate::policy::file::{from_yaml, read_text, schema_of};
use crate::receipt::Receipt;
use crate::report::Report;

/// The bundles of one cluster, which are applied in this order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "kubectl applycrd project")]
struct ProjectFile {
    /// The version of this format.
    #[schemars(with = "u32", range(min = 1, max = 1))]
    version: Spanned<u32>,
    /// The namespace of the sets' parents. It is created if need be.
    #[schemars(with = "String")]
    set_namespace: Spanned<String>,
    /// The kubeconfig's context to use. A different --context is an error.
    #[schemars(with = "Option<String>")]
    context: Option<Spanned<String>>,
    /// Each bundle is a set.
    #[schemars(with = "Vec<Bundle>")]
    bundles: Spanned<Vec<Bundle>>,
}

/// One bundle. Paths are relative to the project file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Bundle {
    /// The name of the bundle and of its set.
    #[schemars(with = "String")]
    name: Spanned<String>,
    /// Files, folders and URLs. A folder is read whole, and a URL may end in `#sha256=HEX`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    sources: Vec<Spanned<String>>,
    /// The folder of a kustomization.
    #[schemars(with = "Option<String>")]
    kustomize: Option<Spanned<String>>,
    /// As -n: the namespace of the objects that name none.
    #[schemars(with = "Option<String>")]
    namespace: Option<Spanned<String>>,
    /// As --create-namespace.
    #[serde(default)]
    create_namespace: bool,
    /// As --skip-kind.
    #[serde(default)]
    skip_kinds: Vec<String>,
    /// As --health-rules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    health_rules: Vec<Spanned<String>>,
}

/// Generates the JSON Schema of project files.
pub fn json_schema() -> String {
    schema_of::<ProjectFile>()
}

/// Reads the project file of `--project`, if there is one, and puts what it says into the invocation.
/// Fails with every fault of the file.
pub fn load(run: &mut Invocation, report: &Report, receipt: &Receipt) -> Result<(), Vec<Problem>> {
    let Some(path) = run.project_file.clone() else {
        return Ok(());
    };
    let mut reader = Reader::new(&path);
    let file = read_text(&path, |bytes| receipt.note_input(&reader.name, bytes))
        .and_then(|text| from_yaml::<ProjectFile>(&text))
        .map_err(|error| {
            vec![Problem {
                place: Some(reader.name.clone()),
                hint: Some("correct the file or its path; docs/projects.md has its format".into()),
                ..Problem::from_error(Severity::BadInput, UNUSABLE, &error)
            }]
        })?;
    reader.check_head(&file);
    reader.check_names(&file, &run.chosen_bundles);
    if let Some(context) = &file.context {
        let chosen = run.connection.context.get_or_insert(context.value.clone());
        if *chosen != context.value {
            let cause = format!(
                "it is for the context {}, and --context says {chosen}",
                context.value
            );
            reader.fault(
                context,
                cause,
                "drop --context, or use that cluster's project file",
            );
        }
    }

    let mut bundles = Vec::new();
    for bundle in file.bundles.value {
        let is_selected =
            run.chosen_bundles.is_empty() || run.chosen_bundles.contains(&bundle.name.value);
        let files = reader.files_of(&bundle);
        if run
            .backup
            .as_ref()
            .is_some_and(|folder| files.sources.would_read(folder))
        {
            reader.fault(
                &bundle.name,
                "the --backup folder is inside its sources",
                "choose another folder",
            );
        }
        let is_read = run.job.reads_bundle(is_selected);
        run.bundles.push(if is_read {
            files
        } else {
            BundleFiles::default()
        });
        bundles.push(boundary::Bundle {
            name: bundle.name.value,
            namespace: bundle.namespace.map(|namespace| namespace.value),
            create_namespace: bundle.create_namespace,
            // As in the flag, commas separate kinds.
            skip_kinds: Vec::from_iter(
                bundle
                    .skip_kinds
                    .iter()
                    .flat_map(|kinds| kinds.split(','))
                    .map(str::to_owned),
            ),
            is_selected,
        });
    }
    let names = bundles.iter().map(|bundle| bundle.name.clone()).collect();
    report.set_project(names, file.context.map(|context| context.value));
    if let Some(selection) = run.job.selection_mut() {
        let set_namespace = file.set_namespace.value;
        selection.project = Some(boundary::Project {
            set_namespace,
            bundles,
        });
    }
    if reader.faults.is_empty() {
        Ok(())
    } else {
        Err(reader.faults)
    }
}

const UNUSABLE: &str = "cannot use the project";

/// Whether the source is a URL and nothing more. After a comma, `-f` would read a second source.
fn is_one_url(source: &str) -> bool {
    let schemes = ["http://", "https://", "oci://"];
    schemes.iter().any(|scheme| source.starts_with(scheme)) && !source.contains(',')
}

/// Checks the parts of one project file, and collects their faults.
struct Reader {
    name: String,
    folder: PathBuf,
    /// The real paths of the file's folder and the current one.
    roots: Vec<PathBuf>,
    faults: Vec<Problem>,
}

impl Reader {
    fn new(path: &Path) -> Self {
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let roots = [Path::new(".").join(&folder), ".".into()];
        Self {
            name: path.display().to_string(),
            roots: roots
                .iter()
                .filter_map(|root| root.canonicalize().ok())
                .collect(),
            folder,
            faults: Vec::new(),
        }
    }

    fn fault<T>(&mut self, at: &Spanned<T>, cause: impl ToString, hint: &str) {
        self.faults.push(Problem {
            place: Some(format!("{}:{}", self.name, at.referenced.line())),
            cause: Some(cause.to_string()),
            hint: Some(hint.into()),
            ..Problem::new(Severity::BadInput, UNUSABLE)
        });
    }

    fn check_namespace(&mut self, namespace: &Spanned<String>) {
        if let Err(cause) = values::namespace(&namespace.value) {
            self.fault(namespace, cause, "correct the namespace");
        } else if namespace.value.is_empty() {
            self.fault(namespace, "the namespace is empty", "name one");
        }
    }

    fn check_head(&mut self, file: &ProjectFile) {
        if file.version.value != 1 {
            self.fault(
                &file.version,
                "this release reads only version 1",
                "use a release that reads this file",
            );
        }
        self.check_namespace(&file.set_namespace);
        if file.bundles.value.is_empty() {
            self.fault(&file.bundles, "it has no bundles", "add one");
        }
    }

    /// Checks the names of the bundles, and those that `--bundle` has `chosen`.
    fn check_names(&mut self, file: &ProjectFile, chosen: &[String]) {
        let mut names = HashSet::new();
        for Bundle { name, .. } in &file.bundles.value {
            let is_valid = values::set_name(&name.value).is_ok_and(|set| set.name == name.value);
            if !is_valid {
                self.fault(
                    name,
                    "a name has lower-case letters, digits, hyphens and dots",
                    "rename the bundle",
                );
            } else if !names.insert(&name.value) {
                self.fault(
                    name,
                    format!("two bundles are named {}", name.value),
                    "rename one, or join their sources",
                );
            }
        }
        for name in chosen.iter().filter(|name| !names.contains(name)) {
            self.fault(
                &file.bundles,
                format!("it has no bundle named {name}"),
                "correct --bundle",
            );
        }
    }

    fn files_of(&mut self, bundle: &Bundle) -> BundleFiles {
        if let Some(namespace) = &bundle.namespace {
            self.check_namespace(namespace);
        }
        if bundle.sources.is_empty() && bundle.kustomize.is_none() {
            self.fault(
                &bundle.name,
                "the bundle has nothing to apply",
                "give it sources or kustomize",
            );
        }
        let mut filename = Vec::new();
        for source in &bundle.sources {
            if is_one_url(&source.value) {
                filename.push(source.value.clone().into());
            } else {
                filename.push(self.local(source));
            }
        }
        BundleFiles {
            sources: Sources {
                filename,
                recursive: true,
                kustomize: bundle.kustomize.as_ref().map(|folder| self.local(folder)),
            },
            health_rules: bundle
                .health_rules
                .iter()
                .map(|file| self.local(file))
                .collect(),
        }
    }

    /// The path of a local source. It must exist, and neither it nor a link in it may lead elsewhere.
    fn local(&mut self, written: &Spanned<String>) -> PathBuf {
        // A lone `-` would be standard input.
        let path = if written.value == "-" {
            self.folder.join("./-")
        } else {
            self.folder.join(&written.value)
        };
        if written.value.is_empty() || !path.exists() {
            let cause = format!("there is no file or folder {}", path.display());
            self.fault(
                written,
                cause,
                "give a path that is relative to the project file",
            );
            return path;
        }
        let inside = WalkDir::new(&path).into_iter().flatten();
        let links = inside
            .filter(|entry| entry.path_is_symlink())
            .map(|link| link.into_path());
        let is_outside = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| !self.roots.iter().any(|root| real.starts_with(root)))
        };
        if let Some(outside) = [path.clone()].into_iter().chain(links).find(is_outside) {
            let cause = format!(
                "{} is under neither the project file's folder nor the current one",
                outside.display()
            );
            self.fault(
                written,
                cause,
                "move it there, or run from a folder that holds both",
            );
        }
        path
    }
}
