//! Widgets at an old version, and what etcd really holds.

use base64::Engine;

use super::*;

pub const FIELDS: &[(&str, &str)] = &[("size", NUMBER), ("color", TEXT)];

/// The widgets as etcd holds them.
pub fn stored(b: &Bench) -> Vec<Value> {
    let prefix = format!("/registry/{}/widgets", b.group);
    let range =
        json!({"key": base64(format!("{prefix}/")), "range_end": base64(format!("{prefix}0"))});
    let answer = ureq::post(format!("{}/v3/kv/range", b.plane().etcd))
        .send(range.to_string())
        .unwrap()
        .into_body()
        .read_to_string()
        .unwrap();
    let decode = |pair: &Value| {
        serde_json::from_slice(
            &base64::prelude::BASE64_STANDARD
                .decode(pair["value"].as_str().unwrap())
                .unwrap(),
        )
        .unwrap()
    };
    answer.parse::<Value>().unwrap()["kvs"]
        .as_array()
        .unwrap()
        .iter()
        .map(decode)
        .collect()
}

#[track_caller]
pub fn assert_migrated(b: &Bench, count: usize, spec: &str) {
    let objects = stored(b);
    assert_eq!(
        (objects.len(), &b.get(&b.crd())["status"]["storedVersions"]),
        (count, &json!(["v2"]))
    );
    for object in objects {
        assert!(
            object["spec"] == yaml(spec)
                && !object.to_string().contains(&format!("{}/v1", b.group)),
            "{object}"
        );
    }
}

pub fn with_old_objects(count: usize) -> Bench {
    let b = Bench::new();
    let widgets = (0..count).map(|number| b.widget(&format!("w{number}"), "{size: 7, color: red}"));
    b.apply(&Vec::from_iter(widgets.chain([b.crd()])), "").ok();
    b
}
