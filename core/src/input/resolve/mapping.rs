//! Maps a kind to its resource: from the bundle's CRDs first, since discovery lags behind them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;

use crate::crd::Definition;
use crate::input::manifest::Object;
use crate::model::api_error::ApiError;
use crate::model::identity::{Identity, Place};
use crate::model::kinds;
use crate::model::resource::Resource;

/// What is known so far about the resource of each kind in the input.
#[derive(Default)]
pub struct Mapping {
    /// The input's own CRDs and their places, by the group and the kind that they define.
    bundled: HashMap<(String, String), (Rc<Definition>, Place)>,
    /// The resources, by `apiVersion` and kind.
    known: HashMap<(String, String), Rc<Resource>>,
    /// Where the server has a kind at any version, by the `apiVersion` and kind that the input
    /// uses. Only some kinds are looked for.
    anywhere: HashMap<(String, String), Rc<Resource>>,
    /// The errors of the input's own aggregated APIs that do not answer, by `apiVersion`.
    outages: HashMap<String, ApiError>,
}

impl Mapping {
    /// Starts with the kinds that the CRDs among `objects` define.
    pub fn of_bundle(objects: &[Object]) -> Self {
        let mut mapping = Self::default();
        for object in objects {
            if let Some(crd) = &object.defines {
                let key = (crd.group.clone(), crd.kind.clone());
                mapping
                    .bundled
                    .insert(key, (crd.clone(), object.place.clone()));
            }
        }
        for (crd, _) in mapping.bundled.values() {
            for version in crd.served() {
                let resource = crd.resource(version);
                let key = (resource.api.api_version.clone(), crd.kind.clone());
                mapping.known.insert(key, resource);
            }
        }
        mapping
    }

    /// The resource of the object's kind, at exactly the object's version.
    pub fn find(&self, id: &Identity) -> Option<Rc<Resource>> {
        self.known
            .get(&(id.api_version.clone(), id.kind.clone()))
            .cloned()
    }

    /// The CRD in the input that defines the object's kind, and where that CRD is.
    pub fn bundled_crd(&self, id: &Identity) -> Option<&(Rc<Definition>, Place)> {
        self.bundled.get(&(id.group().to_owned(), id.kind.clone()))
    }

    /// The resource under which the server has the object's kind at any version, if that was looked
    /// for and found.
    pub fn served_anywhere(&self, id: &Identity) -> Option<Rc<Resource>> {
        self.anywhere
            .get(&(id.api_version.clone(), id.kind.clone()))
            .cloned()
    }

    /// Records the answer for [`Self::served_anywhere`].
    pub fn learn_anywhere(&mut self, id: &Identity, resource: Rc<Resource>) {
        self.anywhere
            .insert((id.api_version.clone(), id.kind.clone()), resource);
    }

    /// The error of the object's API, if that is one of the input's own aggregated APIs and is
    /// down.
    pub fn outage(&self, id: &Identity) -> Option<&ApiError> {
        self.outages.get(&id.api_version)
    }

    /// Records that one of the input's own aggregated APIs does not answer.
    pub fn learn_outage(&mut self, api_version: &str, error: ApiError) {
        self.outages.insert(api_version.into(), error);
    }

    /// The group-versions that discovery has to be asked about.
    pub fn wanted(&self, objects: &[Object]) -> BTreeSet<String> {
        let unbundled = objects
            .iter()
            .filter(|object| self.bundled_crd(&object.id).is_none());
        unbundled
            .map(|object| object.id.api_version.clone())
            .collect()
    }

    /// Records the kinds in the discovery document of `api_version`, but for those that a CRD in
    /// the input defines.
    pub fn learn(&mut self, api_version: &str, listed: &[APIResource]) {
        for (kind, resource) in resources(api_version, listed) {
            let group_kind = (resource.api.group.clone(), kind.clone());
            if !self.bundled.contains_key(&group_kind) {
                self.known.insert((api_version.into(), kind), resource);
            }
        }
    }

    /// Guesses the resource of each kind that the input does not define. This stands in for
    /// discovery offline, where no request will need the plural.
    pub fn guess(&mut self, objects: &[Object]) {
        for id in objects.iter().map(|object| &object.id) {
            if self.bundled_crd(id).is_none() {
                let resource = Resource::guessed(id, !kinds::is_cluster_scoped(id));
                self.known
                    .insert((id.api_version.clone(), id.kind.clone()), resource);
            }
        }
    }
}

/// The API groups that the input's own APIServices provide. Applying the input may be what mends
/// them.
pub fn aggregated_groups(objects: &[Object]) -> BTreeSet<String> {
    let mut groups = BTreeSet::new();
    for Object { id, .. } in objects {
        // An APIService is named VERSION.GROUP.
        if id.is_api_service()
            && let Some((_, group)) = id.name.split_once('.')
        {
            groups.insert(group.to_owned());
        }
    }
    groups
}

/// The identity of the first object of each `apiVersion` and kind.
pub fn kinds_of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<&'a Identity> {
    let mut seen = BTreeSet::new();
    let mut kinds = Vec::new();
    for Object { id, .. } in objects {
        if seen.insert((&id.api_version, &id.kind)) {
            kinds.push(id);
        }
    }
    kinds
}

/// The kinds in one discovery document, each with its resource. Subresources are left out.
pub fn resources(
    api_version: &str,
    listed: &[APIResource],
) -> impl Iterator<Item = (String, Rc<Resource>)> {
    let kinds = listed.iter().filter(|entry| !entry.name.contains('/'));
    kinds.map(move |entry| {
        (
            entry.kind.clone(),
            Resource::discovered(api_version, entry, listed),
        )
    })
}
