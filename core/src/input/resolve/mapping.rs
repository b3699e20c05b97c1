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

#[derive(Default)]
pub struct Mapping {
    /// By group and kind.
    bundled: HashMap<(String, String), (Rc<Definition>, Place)>,
    /// By `apiVersion` and kind.
    known: HashMap<(String, String), Rc<Resource>>,
    /// By the same: where the server has that kind, at any version. Only some are looked for.
    anywhere: HashMap<(String, String), Rc<Resource>>,
    /// By `apiVersion`: the input's own aggregated APIs that do not answer.
    outages: HashMap<String, ApiError>,
}

impl Mapping {
    pub fn of_bundle(objects: &[Object]) -> Self {
        let mut mapping = Self::default();
        for (crd, place) in objects
            .iter()
            .filter_map(|object| Some((object.defines.clone()?, object.place.clone())))
        {
            mapping
                .bundled
                .insert((crd.group.clone(), crd.kind.clone()), (crd, place));
        }
        for (crd, _) in mapping.bundled.values() {
            for resource in crd.served().map(|version| crd.resource(version)) {
                mapping.known.insert(
                    (resource.api.api_version.clone(), crd.kind.clone()),
                    resource,
                );
            }
        }
        mapping
    }

    pub fn find(&self, id: &Identity) -> Option<Rc<Resource>> {
        self.known
            .get(&(id.api_version.clone(), id.kind.clone()))
            .cloned()
    }

    pub fn bundled_crd(&self, id: &Identity) -> Option<&(Rc<Definition>, Place)> {
        self.bundled.get(&(id.group().to_owned(), id.kind.clone()))
    }

    pub fn served_anywhere(&self, id: &Identity) -> Option<Rc<Resource>> {
        self.anywhere
            .get(&(id.api_version.clone(), id.kind.clone()))
            .cloned()
    }

    pub fn learn_anywhere(&mut self, id: &Identity, resource: Rc<Resource>) {
        self.anywhere
            .insert((id.api_version.clone(), id.kind.clone()), resource);
    }

    pub fn outage(&self, id: &Identity) -> Option<&ApiError> {
        self.outages.get(&id.api_version)
    }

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

    pub fn learn(&mut self, api_version: &str, listed: &[APIResource]) {
        for (kind, resource) in resources(api_version, listed) {
            if !self
                .bundled
                .contains_key(&(resource.api.group.clone(), kind.clone()))
            {
                self.known.insert((api_version.into(), kind), resource);
            }
        }
    }

    /// Stands in for discovery offline, where no request will need the plural.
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

/// The API groups that the input's own APIServices provide. Applying the input may be what mends them.
pub fn own_groups(objects: &[Object]) -> BTreeSet<String> {
    let services = objects.iter().filter(|object| object.id.is_api_service());
    services
        .filter_map(|object| Some(object.id.name.split_once('.')?.1.to_owned()))
        .collect()
}

/// One object of each `apiVersion` and kind.
pub fn kinds_of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<&'a Identity> {
    let mut seen = BTreeSet::new();
    objects
        .into_iter()
        .map(|object| &object.id)
        .filter(|id| seen.insert((&id.api_version, &id.kind)))
        .collect()
}

/// The kinds in one discovery document.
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
