//! The images of a pod, named as a container runtime resolves them.

use serde_json::Value;

use crate::json::{containers, list, text};
use crate::phrases::{escape, glob};

/// A reference to an image.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// The registry and the path, such as `docker.io/library/redis`.
    pub repository: String,
    /// The tag or the digest with its separator, such as `:7`, or empty.
    pub version: String,
}

impl Image {
    /// Parses a reference, or a pattern for references.
    pub fn parse(reference: &str) -> Self {
        let (name, _) = reference.split_once('@').unwrap_or((reference, ""));
        let last_segment = name.rfind('/').unwrap_or(0);
        let tag = name[last_segment..].find(':');
        let (name, version) = reference.split_at(tag.map_or(name.len(), |tag| last_segment + tag));
        let is_registry = |first: &str| {
            first == "localhost" || first.contains(|c: char| ".:*".contains(c) || c.is_uppercase())
        };
        let (registry, path) = match name.split_once('/') {
            Some(("index.docker.io", path)) => ("docker.io", path),
            Some((first, path)) if is_registry(first) => (first, path),
            None if name == "*" => ("*", "*"),
            _ => ("docker.io", name),
        };
        let is_official = registry == "docker.io" && !path.contains('/') && path != "*";
        let library = if is_official { "library/" } else { "" };
        Self {
            repository: format!("{registry}/{library}{path}"),
            version: version.into(),
        }
    }

    /// Whether this pattern matches the image. The registry, the path and the version are matched apart,
    /// so that a `*` in one cannot reach into the next. A pattern with no version matches any.
    pub fn matches(&self, image: &Self) -> bool {
        let [(registry, path), (image_registry, image_path)] =
            [self, image].map(|one| one.repository.split_once('/').unwrap_or_default());
        let matches_digest = self.version.starts_with('@')
            && (image.version.find('@'))
                .is_some_and(|at| glob(&self.version, &image.version[at..]));
        let version = if image.version.is_empty() {
            ":latest"
        } else {
            &image.version
        };
        glob(registry, image_registry)
            && glob(path, image_path)
            && (self.version.is_empty() || matches_digest || glob(&self.version, version))
    }
}

/// The images of a pod's containers and volumes.
pub fn of_pod(spec: &Value) -> Vec<Image> {
    let of_containers = containers(spec).map(|container| &container["image"]);
    let of_volumes = list(&spec["volumes"])
        .iter()
        .map(|volume| &volume["image"]["reference"]);
    of_containers
        .chain(of_volumes)
        .map(text)
        .filter(|reference| !reference.is_empty())
        .map(|reference| Image::parse(&escape(reference)))
        .collect()
}
