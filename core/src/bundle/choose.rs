//! `-l`, `--skip-kind` and `--only-crds`.

use serde_json::Value;

use crate::kinds;
use crate::manifest::selector::Selector;
use crate::manifest::{Identity, Object};
use crate::options::Selection;
use crate::problem::{Problem, Severity};

pub struct Choice<'a> {
    selection: &'a Selection,
    selector: Selector,
}

impl<'a> Choice<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self, Problem> {
        let selector = Selector::parse(selection.selector.as_deref().unwrap_or_default()).map_err(|cause| {
            let hint = "write it like app=web,tier!=db,env in (dev,test),!legacy";
            Problem::new(Severity::BadInput, "cannot read --selector").cause(cause).hint(hint)
        })?;
        Ok(Self { selection, selector })
    }

    pub fn takes(&self, id: &Identity, manifest: &Value) -> bool {
        (id.is_crd() || !self.selection.only_crds)
            && !self.selection.skip_kinds.iter().any(|given| names_kind(given, id))
            && self.selector.matches(&manifest["metadata"]["labels"])
    }

    /// A warning for each `--skip-kind` that left nothing out, since it may be misspelt.
    pub fn unmatched(&self, skipped: &[Object]) -> impl Iterator<Item = Problem> {
        let given = self.selection.skip_kinds.iter().filter(|given| !given.trim().is_empty());
        given.filter(|given| !skipped.iter().any(|object| names_kind(given, &object.id))).map(|given| {
            Problem::new(Severity::Warning, format!("--skip-kind {given} matches no object in the input"))
                .hint("spell it as the manifests spell their kind")
        })
    }
}

/// kubectl's users also write plurals and short names, and a delete must not take what they meant to keep.
fn names_kind(given: &str, id: &Identity) -> bool {
    let (given, kind) = (given.trim().to_lowercase(), id.kind.to_lowercase());
    let (name, group) = given.split_once('.').map_or((&*given, None), |(name, group)| (name, Some(group)));
    let is_plural = matches!(name.strip_prefix(&kind), Some("s" | "es"))
        || name.strip_suffix("ies").is_some_and(|stem| kind.strip_suffix('y') == Some(stem));
    (name == kind || is_plural || kinds::has_short_name(id, name))
        && group.is_none_or(|group| group.eq_ignore_ascii_case(id.group()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_named_as_kubectl_would_take_it() {
        for (given, api_version, kind, named) in [
            (" SECRET", "v1", "Secret", true),
            ("secrets", "v1", "Secret", true),
            ("ingresses.networking.k8s.io", "networking.k8s.io/v1", "Ingress", true),
            ("networkpolicies", "networking.k8s.io/v1", "NetworkPolicy", true),
            ("crds", "apiextensions.k8s.io/v1", "CustomResourceDefinition", true),
            ("pvc", "v1", "PersistentVolumeClaim", true),
            ("pv", "v1", "PersistentVolumeClaim", false),
            ("svc", "serving.knative.dev/v1", "Service", false),
            ("role", "rbac.authorization.k8s.io/v1", "RoleBinding", false),
            ("widgets.other.group", "example.com/v1", "Widget", false),
        ] {
            let id = Identity::of(&serde_json::json!({"apiVersion": api_version, "kind": kind}));
            assert_eq!(names_kind(given, &id), named, "{given} {kind}");
        }
    }
}
