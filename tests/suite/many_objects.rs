//! Many objects of one collection are read by a list, where that is cheaper and allowed.

use crate::support::*;

/// The verbs of the requests about ConfigMaps that `action` makes.
fn reads(b: &Bench, action: impl FnOnce()) -> Vec<String> {
    let before = b.requests().len();
    action();
    let requests = b
        .requests()
        .into_iter()
        .skip(before)
        .filter(|one| one["objectRef"]["resource"] == "configmaps");
    requests
        .map(|one| one["verb"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_list_stands_in_for_gets_only_where_it_pays() {
    let b = Bench::new();
    let mut maps =
        Vec::from_iter((0..450).map(|number| b.config_map(&format!("c{number}"), "{a: x}")));
    b.apply(&maps, "").ok();
    let reapply = |b: &Bench, maps: &[Value], flags| {
        reads(b, || {
            _ = b.apply(maps, flags).ok().omits(&["configured", "created"])
        })
    };
    assert_eq!(reapply(&b, &maps, ""), ["list"; 3]);
    assert_eq!(reapply(&b, &maps[..3], ""), ["get"; 3]);
    // One page shows that they are few among many.
    assert_eq!(
        reapply(&b, &maps[400..440], ""),
        [&["list"][..], &["get"; 40]].concat()
    );

    let limited = b.write(
        "limited.yaml",
        "{version: 1, allow: [{}], limits: {responseSize: 30Ki}}",
    );
    let unlisting = b.write(
        "unlisting.yaml",
        "{version: 1, allow: [{verbs: [get, create, patch]}]}",
    );
    for policy in [limited, unlisting] {
        assert_eq!(
            reads(&b, || _ =
                b.apply(&maps, &format!("--policy {policy}")).ok()),
            ["get"; 450]
        );
    }
    b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [''], resources: [configmaps]}]",
    ))
    .apply(&maps, "")
    .ok();

    maps[7]["data"]["a"] = "z".into();
    b.remove(&maps[8]);
    let printed = b.apply(&maps, "-o json");
    printed
        .ok()
        .says(&["1 created, 1 configured, 448 unchanged"]);
    assert!(
        printed
            .items()
            .iter()
            .all(|item| item["kind"] == "ConfigMap" && item["apiVersion"] == "v1")
    );
}
