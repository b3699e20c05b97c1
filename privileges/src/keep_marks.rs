//! The annotations and labels that tell a tool to leave an object in the cluster.

use std::fmt;

use serde_json::Value;

use crate::json::{text, texts};
use crate::phrases::escape;

/// How Helm, Flux, Argo CD, kpt and kapp are told so.
const MARKS: [(&str, &str); 11] = [
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Prune=confirm"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("argocd.argoproj.io/sync-options", "Delete=confirm"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
    ("client.lifecycle.config.k8s.io/deletion", "detach"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
];

/// An annotation or a label that marks an object to stay.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct KeepMark {
    key: &'static str,
    value: &'static str,
}

impl KeepMark {
    /// The marks of an object. `values(key)` returns its annotation and its label with that key, or "".
    pub fn all<'a>(values: impl Fn(&str) -> [&'a str; 2]) -> impl Iterator<Item = Self> {
        let marks = MARKS.into_iter().map(|(key, value)| Self { key, value });
        marks.filter(move |mark| {
            let mut words = values(mark.key)
                .into_iter()
                .flat_map(|list| list.split(','));
            words.any(|word| word.trim().eq_ignore_ascii_case(mark.value))
        })
    }
}

impl fmt::Display for KeepMark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.value)
    }
}

/// All that keeps an object after an uninstall: its marks, and its finalizers, which may never be removed.
pub(crate) fn phrases(object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    let marks = KeepMark::all(|key| ["annotations", "labels"].map(|map| text(&metadata[map][key])));
    let mut phrases = Vec::from_iter(marks.map(|mark| mark.to_string()));
    for finalizer in texts(&metadata["finalizers"]) {
        phrases.push(format!("finalizer {}", escape(finalizer)));
    }
    phrases
}
