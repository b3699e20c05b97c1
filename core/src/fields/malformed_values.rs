//! Finds the likely values behind a conversion error, since the server does not say which it means.

use base64::Engine;
use serde_json::Value;

use crate::model::api_error::ExpectedType;
use crate::model::json::{Json, join};

/// Returns the paths of the fields that should hold the `wanted` kind of value and do not.
pub fn find(object: &Value, wanted: ExpectedType) -> Vec<String> {
    let mut paths = Vec::new();
    walk(object, "", ["", ""], wanted, &mut paths);
    paths
}

fn walk(
    value: &Value,
    path: &str,
    [parent, key]: [&str; 2],
    wanted: ExpectedType,
    paths: &mut Vec<String>,
) {
    for (name, child) in value.entries() {
        walk(child, &join(path, name), [key, name], wanted, paths);
    }
    for (index, item) in value.list().iter().enumerate() {
        walk(
            item,
            &format!("{path}[{index}]"),
            [parent, key],
            wanted,
            paths,
        );
    }
    let Value::String(text) = value else { return };
    let among = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
    let is_wrong = match wanted {
        ExpectedType::Quantity => {
            let maps =
                "limits requests hard capacity max min default defaultRequest overhead podFixed";
            (among(maps, parent) || among("sizeLimit divisor averageValue", key))
                && !is_quantity(text)
        }
        ExpectedType::Base64 => {
            (among("data binaryData", parent) || key == "caBundle")
                && base64::prelude::BASE64_STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .is_err()
        }
    };
    if is_wrong {
        paths.push(path.into());
    }
}

fn is_quantity(text: &str) -> bool {
    let suffixes = [
        "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E", "",
    ];
    suffixes
        .iter()
        .filter_map(|suffix| text.strip_suffix(suffix))
        .any(|number| number.parse::<f64>().is_ok())
}
