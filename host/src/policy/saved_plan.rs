//! The file of a saved plan. The guest makes it and compares it with the run. The host reads only which
//! objects it names, and lets through no write or delete of any other.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use serde::Deserialize;

use super::Denial;
use crate::boundary::{Access, Problem, Severity, Verb};

/// The part of a plan that the gate enforces.
#[derive(Deserialize)]
pub struct SavedPlan {
    gate: HashSet<Allowed>,
}

/// Requests that the plan allows. A resource or a name that is `None` stands for any.
#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Allowed {
    group: String,
    resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    deletes: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Origin {
    plugin_version: String,
}

/// Reads a plan, and returns it with its text.
pub fn read(path: &Path) -> Result<(SavedPlan, String), Problem> {
    let unusable = |severity, cause: &dyn std::fmt::Display| Problem {
        place: Some(path.display().to_string()),
        cause: Some(cause.to_string()),
        hint: Some(
            "give --expect-plan a digest, or a file that this release's diff --save-plan wrote"
                .into(),
        ),
        ..Problem::new(severity, "cannot use the plan")
    };
    let bytes = std::fs::read(path).map_err(|error| unusable(Severity::BadInput, &error))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let Origin { plugin_version } =
        serde_json::from_str(&text).map_err(|error| unusable(Severity::BadInput, &error))?;
    let ours = env!("CARGO_PKG_VERSION");
    if plugin_version != ours {
        let cause =
            format!("it was made by release {plugin_version} of the plugin, and this is {ours}");
        return Err(unusable(Severity::Refusal, &cause));
    }
    let plan = serde_json::from_str(&text).map_err(|error| unusable(Severity::BadInput, &error))?;
    Ok((plan, text.into_owned()))
}

/// Writes a plan so that it appears whole or not at all, and only its user can read it.
pub fn write(path: &Path, text: &str) -> Result<(), Problem> {
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let write = || {
        let old = std::fs::read(path).unwrap_or_default();
        if !old.is_empty() && serde_json::from_slice::<Origin>(&old).is_err() {
            return Err(std::io::Error::other("that file exists, and is not a plan"));
        }
        let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
        crate::private::restrict(file.path())?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().map_err(|error| Problem {
        place: Some(path.display().to_string()),
        cause: Some(error.to_string()),
        hint: Some(
            "give --save-plan a new file, in a folder that exists and can be written".into(),
        ),
        ..Problem::new(Severity::Failure, "cannot save the plan")
    })
}

impl SavedPlan {
    /// Checks that the plan names the object, if this request would change it.
    pub fn check(&self, access: &Access, verb: Verb) -> Result<(), Denial> {
        if verb.only_reads() || access.dry_run || access.is_review() {
            return Ok(());
        }
        let Access {
            group,
            resource,
            namespace,
            name,
            ..
        } = access.clone();
        let deletes = verb == Verb::Delete;
        let forms = [
            (Some(resource.clone()), namespace.clone(), name.clone()),
            // An object whose kind was not served yet.
            (None, namespace, name),
            // All the objects of a CRD, which a migration patches.
            (Some(resource), None, None),
        ];
        for (resource, namespace, name) in forms {
            let fits_verb = name.is_some() || verb == Verb::Patch;
            if fits_verb
                && self.gate.contains(&Allowed {
                    group: group.clone(),
                    resource,
                    namespace,
                    name,
                    deletes,
                })
            {
                return Ok(());
            }
        }
        Err(Denial {
            cause: format!(
                "the saved plan does not let it {}",
                access.describe(&[verb])
            ),
            hint: "review the change anew with kubectl applycrd diff, with the same flags".into(),
        })
    }
}
