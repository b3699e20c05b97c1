//! Parses a CRD's manifest and the live CRD, for a comparison of the two.
//!
//! Schemas are nearly all of a CRD, and in a re-apply they are equal. So they are compared in a form
//! that borrows from the text, and only what remains is copied into a [`Value`].

use serde_json::Value;
use serde_json_borrow::{ObjectAsVec, Value as Borrowed};

use super::last_applied;

/// Parses the manifest and the live CRD, and replaces with `{}` each version's schema that is equal
/// in both. Returns `None` if either text is not JSON.
///
/// If the live CRD has the last-applied annotation, the schemas stay, since that annotation is
/// compared with the whole manifest.
pub fn parse_without_equal_schemas(manifest: &[u8], live: &[u8]) -> Option<(Value, Value)> {
    let mut manifest = parse(manifest)?;
    let mut live = parse(live)?;
    if !has_last_applied(&live) {
        for (written, stored) in versions(&mut manifest).iter_mut().zip(versions(&mut live)) {
            if let Some(written) = field(written, "schema")
                && let Some(stored) = field(stored, "schema")
                && is_equal(written, stored)
            {
                *written = Borrowed::Object(ObjectAsVec::default());
                *stored = Borrowed::Object(ObjectAsVec::default());
            }
        }
    }
    Some((manifest.into(), live.into()))
}

fn parse(json: &[u8]) -> Option<Borrowed<'_>> {
    // Checking UTF-8 once is quicker than checking it in each string.
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

fn has_last_applied(live: &Borrowed) -> bool {
    let path = last_applied::PATH.iter();
    path.fold(live, |node, key| node.get(*key)).is_string()
}

fn field<'a, 'text>(node: &'a mut Borrowed<'text>, key: &str) -> Option<&'a mut Borrowed<'text>> {
    match node {
        Borrowed::Object(fields) => fields.get_mut(key),
        _ => None,
    }
}

fn versions<'a, 'text>(crd: &'a mut Borrowed<'text>) -> &'a mut [Borrowed<'text>] {
    match field(crd, "spec").and_then(|spec| field(spec, "versions")) {
        Some(Borrowed::Array(versions)) => versions,
        _ => &mut [],
    }
}

/// Whether the values are equal. `written` must have sorted keys, as a manifest's JSON does, or
/// equal values may count as different.
fn is_equal(written: &Borrowed, stored: &Borrowed) -> bool {
    match (written, stored) {
        (Borrowed::Array(written), Borrowed::Array(stored)) => {
            written.len() == stored.len() && written.iter().zip(stored).all(|(a, b)| is_equal(a, b))
        }
        (Borrowed::Object(written), Borrowed::Object(stored)) => {
            let sorted = written.as_vec();
            written.len() == stored.len()
                && stored.iter().all(|(key, value)| {
                    sorted
                        .binary_search_by_key(&key, |(key, _)| key)
                        .is_ok_and(|at| is_equal(&sorted[at].1, value))
                })
        }
        _ => written == stored,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(annotations: &Value, schemas: &[&str]) -> String {
        let versions = Vec::from_iter(
            schemas
                .iter()
                .map(|schema| format!(r#"{{"name":"v","schema":{schema}}}"#)),
        );
        format!(
            r#"{{"metadata":{{"annotations":{annotations}}},"spec":{{"versions":[{}]}}}}"#,
            versions.join(",")
        )
    }

    fn assert_parses_as(texts: [&str; 2], expected: [&str; 2]) {
        let [manifest, live] = texts.map(str::as_bytes);
        let expected = expected.map(|text| serde_json::from_str(text).unwrap());
        assert_eq!(
            parse_without_equal_schemas(manifest, live),
            Some(expected.into()),
            "{texts:?}"
        );
    }

    #[test]
    fn a_schema_is_emptied_only_if_it_is_equal() {
        for (written, stored, is_emptied) in [
            (r#"{"a":1,"b":2,"c":3}"#, r#"{"c":3,"a":1,"b":2}"#, true),
            (r#"{"a":[{"b":1,"c":2}]}"#, r#"{"a":[{"c":2,"b":1}]}"#, true),
            (r#"{"<":"a<b\n"}"#, r#"{"\u003c":"a\u003cb\n"}"#, true),
            (r#"{"a":1,"b":2}"#, r#"{"b":1,"a":2}"#, false),
            (r#"{"a":1,"b":2}"#, r#"{"a":1}"#, false),
            (r#"{"a":1}"#, r#"{"a":1,"b":2}"#, false),
            (r#"{"a":null}"#, r#"{"b":null}"#, false),
            (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, false),
            (r#"{"a":[1,2]}"#, r#"{"a":[1]}"#, false),
            (r#"{"a":[1]}"#, r#"{"a":[1,2]}"#, false),
            (r#"{"a":[]}"#, r#"{"a":{}}"#, false),
            (r#"{"a":1}"#, r#"{"a":"1"}"#, false),
            (r#"{"a":0.1}"#, r#"{"a":0.2}"#, false),
            (
                r#"{"a":9007199254740993}"#,
                r#"{"a":9007199254740992}"#,
                false,
            ),
        ] {
            // The first version's schema is always equal, and the second is the case under test.
            let with = |first, second| crd(&json!({}), &[first, second]);
            let left = if is_emptied {
                ["{}", "{}"]
            } else {
                [written, stored]
            };
            assert_parses_as(
                [&with(written, written), &with(written, stored)],
                [&with("{}", left[0]), &with("{}", left[1])],
            );
        }
    }

    #[test]
    fn schemas_stay_for_the_annotation_of_client_side_apply() {
        let schemas = [r#"{"a":1}"#];
        let manifest = crd(&json!({}), &schemas);
        let live = crd(&json!({last_applied::PATH[2]: manifest}), &schemas);
        assert_parses_as([&manifest, &live], [&manifest, &live]);
    }
}
