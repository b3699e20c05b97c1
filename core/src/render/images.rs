//! The container images that a change replaces.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::json::{Json, join};

/// The images before and after, where they differ. An empty one means that the other is added or removed.
pub fn changed(before: &Value, after: &Value) -> BTreeSet<[String; 2]> {
    let [before, after] = [before, after].map(|object| {
        let mut images = BTreeMap::new();
        for field in ["spec", "template"] {
            find(&object[field], "", &mut images);
        }
        images
    });
    let mut changed = BTreeSet::new();
    for place in before.keys().chain(after.keys()) {
        let pair = [&before, &after]
            .map(|images| images.get(place).copied().unwrap_or_default().to_owned());
        if pair[0] != pair[1] {
            changed.insert(pair);
        }
    }
    changed
}

/// Collects each `image` by its place. Custom resources use that word as pods do.
fn find<'a>(value: &'a Value, place: &str, images: &mut BTreeMap<String, &'a str>) {
    if let Some(image) = value["image"].as_str() {
        images.insert(place.into(), image);
    }
    for (key, field) in value.entries() {
        find(field, &join(place, key), images);
    }
    for (index, item) in value.list().iter().enumerate() {
        let name = item["name"]
            .as_str()
            .map_or(index.to_string(), str::to_owned);
        find(item, &join(place, &name), images);
    }
}
