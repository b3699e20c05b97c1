use std::rc::Rc;

use serde_json::json;

use super::*;
use crate::model::options::{Force, PruneOptions};
use crate::plan::tests::entries;
use crate::testing::yaml;

fn map(name: &str, data: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: ns}}, data: {data}}}"
    )
}

/// The live ConfigMap, of which we own the key `k`.
fn live(name: &str, data: &str) -> Value {
    let mut live = yaml(&map(name, data));
    let ours = json!({"manager": "", "operation": "Apply", "fieldsV1": {"f:data": {"f:k": {}}}});
    live["metadata"]["managedFields"] = json!([ours]);
    live
}

/// Of ConfigMaps, each given by its name, its live data and its manifest's.
fn plan(maps: &[(&str, &str, &str)], options: &ApplyOptions) -> SavedPlan {
    let mut plan = SavedPlan::new("cluster", options);
    for (name, data, new) in maps {
        plan.add(
            &entries(&[&map(name, new)])[0],
            &live(name, data),
            None,
            options,
        );
    }
    plan
}

#[test]
fn a_plan_has_all_that_is_sent_and_all_that_is_replaced() {
    let options = ApplyOptions::default();
    let [a, b] = ["a", "b"].map(|name| (name, "{k: old}", "{k: new}"));
    let reviewed = plan(&[a, b], &options);
    for (maps, is_same, objection) in [
        (&[b, a][..], true, ""),
        (&[a, ("b", "{k: old, theirs: x}", "{k: new}")], true, ""),
        (&[a], false, ""),
        (&[a, ("b", "{k: new}", "{k: new}")], false, ""),
        (
            &[a, b, ("c", "{k: same}", "{k: same}")],
            false,
            "ConfigMap ns/c is not in it",
        ),
        (
            &[a, ("b", "{k: old}", "{k: new, e: ''}")],
            false,
            "the manifest of ConfigMap ns/b differs in data.e",
        ),
    ] {
        let actual = plan(maps, &options);
        assert_eq!(actual.text() == reviewed.text(), is_same, "{maps:?}");
        let parsed = SavedPlan::parse(&reviewed.text(), "cluster").unwrap();
        let causes = parsed
            .objections(&actual)
            .into_iter()
            .filter_map(|problem| problem.cause);
        assert_eq!(String::from_iter(causes), objection);
    }
}

#[test]
fn a_plan_changes_with_each_consent_and_not_with_pace() {
    type Edit = fn(&mut ApplyOptions);
    let edits: [(Edit, bool); 7] = [
        (|options| options.wait = true, true),
        (|options| options.writing.force = Force::Crds, false),
        (|options| options.writing.recreate.push("job".into()), false),
        (
            |options| options.writing.take_over.push("helm".into()),
            false,
        ),
        (|options| options.upgrade.migrate = true, false),
        (|options| options.upgrade.allow_unsafe.all = true, false),
        (
            |options| options.prune = Some(PruneOptions::default()),
            false,
        ),
    ];
    for (edit, is_same) in edits {
        let mut options = ApplyOptions::default();
        let reviewed = plan(&[], &options);
        edit(&mut options);
        assert_eq!(
            reviewed.objections(&plan(&[], &options)).is_empty(),
            is_same,
            "{options:?}"
        );
    }
}

#[test]
fn an_update_may_pass_what_it_leaves_alone_and_a_recreation_may_not() {
    let mut options = ApplyOptions::default();
    options.writing.recreate.push("configmap".into());
    let entry = Rc::new(entries(&[&map("a", "{k: new, same: x}")]).remove(0));
    let id = &entry.object.id;
    let plan = plan(&[("a", "{k: old, same: x}", "{k: new, same: x}")], &options);
    let (update, delete) = (
        plan.reviewed(&entry, None),
        plan.reviewed_delete(id).unwrap(),
    );
    for (data, may_update, may_delete) in [
        ("{k: old, same: x}", true, true),
        ("{k: new, same: x}", true, false),
        ("{k: old, same: x, theirs: x}", true, false),
        ("{k: hotfix, same: x}", false, false),
        ("{k: old, same: hotfix}", false, false),
        ("{k: old}", false, false),
    ] {
        let live = live("a", data);
        assert_eq!(
            update.objection_to_update(&live, None, &options).is_none(),
            may_update,
            "{data}"
        );
        assert_eq!(delete.objection(id, &live).is_none(), may_delete, "{data}");
    }
}
