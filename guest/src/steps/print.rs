//! `-o json` and `-o yaml`: one `v1` `List`.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Run;
use crate::boundary::job::Output;
use crate::report;
use applycrd_core::json::Json;
use applycrd_core::manifest::print;

/// Prints one object at a time, so that only one is ever parsed.
pub fn list(run: &Run, objects: &[Bytes]) {
    let items = objects.iter().map(|json| {
        let mut object: Value = serde_json::from_slice(json).unwrap_or_default();
        // kubectl hides them too.
        object.unset(&["metadata", "managedFields"]);
        object
    });
    match run.job.output {
        Output::Yaml => {
            report::document(format!(
                "apiVersion: v1\nkind: List\nitems:{}\n",
                if objects.is_empty() { " []" } else { "" }
            ));
            items.for_each(|object| report::document(print::yaml(&json!([object]))));
        }
        Output::Json => {
            report::document("{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [".into());
            for (index, object) in items.enumerate() {
                let separator = if index == 0 { "" } else { "," };
                report::document(format!("{separator}\n{object:#}").replace('\n', "\n    "));
            }
            report::document("\n  ]\n}\n".into());
        }
        _ => {}
    }
}
