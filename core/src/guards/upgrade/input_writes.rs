//! The stored objects that the input itself writes. A value that its own manifest drops is no loss,
//! which is what lets a release rename a field.

use std::collections::HashMap;

use serde_json::Value;

use crate::crd::Definition;
use crate::fields::{simulate, update};
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::resource::Target;

/// The input's manifests for the objects of one CRD.
#[derive(Debug, Default)]
pub struct InputWrites {
    /// By `namespace/name`.
    manifests: HashMap<String, Object>,
    writing: WriteOptions,
}

impl InputWrites {
    /// Picks the objects of `crd` from those that the run writes.
    pub fn of<'a>(
        crd: &Definition,
        objects: impl Iterator<Item = &'a Object>,
        writing: &WriteOptions,
    ) -> Self {
        let mut manifests = HashMap::new();
        for object in objects.filter(|object| object.id.is(&crd.group, &crd.kind)) {
            manifests.insert(object.id.namespaced_name(), object.clone());
        }
        // Under any strategy, the values that we alone own are those that an apply would remove.
        let writing = WriteOptions {
            strategy: Strategy::ServerSide,
            ..writing.clone()
        };
        Self { manifests, writing }
    }

    /// The objects that the input writes at a version which the `live` CRD does not serve, each at one
    /// that it does. A backup must hold them in the terms of the CRD that it holds.
    pub fn at_old_version(&self, live: &Definition) -> Vec<Target> {
        let Ok(resource) = live.instance_resource() else {
            return Vec::new();
        };
        let is_new_version = |manifest: &&Object| !live.serves(manifest.id.version());
        let manifests = self.manifests.values().filter(is_new_version);
        manifests
            .map(|manifest| resource.object(&manifest.id))
            .collect()
    }

    /// The stored object as the input's write will leave it. `None` if the input lacks it, if its
    /// write would conflict, or if a webhook lies between the two versions.
    pub(super) fn after_write(&self, stored: &Value, has_webhook: bool) -> Option<Value> {
        let id = Identity::of(stored);
        let manifest = self.manifests.get(&id.namespaced_name())?;
        if has_webhook && manifest.id.api_version != id.api_version {
            return None;
        }
        let mut body = manifest.value();
        body.unset(&["status"]);
        body.set(&["apiVersion"], id.api_version.into());
        simulate::result_if_no_conflict(&update::prepare(body, stored, &self.writing), stored)
    }

    /// Whether the input writes this object, and as this field manager.
    pub(super) fn writes_as(&self, stored: &Value, manager: &str) -> bool {
        manager == self.writing.field_manager
            && self
                .manifests
                .contains_key(&Identity::of(stored).namespaced_name())
    }
}
