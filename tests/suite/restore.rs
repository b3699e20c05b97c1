//! After a restore, later runs go on as if the undone one had never been.

use crate::prune::parent;
use crate::support::*;

#[test]
fn a_restore_makes_no_member_of_what_was_none() {
    let (b, elsewhere) = (Bench::new(), Bench::new());
    let in_set = |args: &str| b.run(&format!("{args} --applyset app -n {}", b.ns));
    let (release, mine) = (
        [b.crd(), b.widget("member", "{color: red}")],
        b.widget("mine", "{color: red}"),
    );
    let theirs = with(
        mine.clone(),
        json!({"metadata": {"namespace": elsewhere.ns}}),
    );
    b.in_set(&release, "").ok();
    b.given(&[mine.clone(), theirs.clone()]);
    let narrow = [b.crd_of(&[version("v1", &[("size", NUMBER)])])];
    b.in_set(&narrow, "--prune --allow-unsafe --backup saved")
        .reports("configured pruned");
    b.without_writes(|| {
        b.run(&format!(
            "-R -f saved --applyset app --applyset-namespace {} --prune",
            b.ns
        ))
        .exits(2)
        .says(&["from a backup"]);
        in_set("-R -f saved")
            .exits(2)
            .says(&["replace -n with --applyset-namespace"])
            .omits(&["--override-namespace"]);
    });
    b.run(&format!(
        "-R -f saved --applyset app --applyset-namespace {}",
        b.ns
    ))
    .ok();
    b.in_set(&release[..1], "--prune")
        .reports("unchanged pruned");
    assert!(
        [mine, theirs]
            .iter()
            .all(|widget| b.get(widget)["spec"]["color"] == "red")
    );
}

#[test]
fn after_a_restore_an_apply_removes_only_what_it_would_have() {
    let b = Bench::new();
    let map = |data: &str| b.config_map("c", data);
    b.in_set(&[map("{a: x, b: x}"), b.claim("ledger")], "").ok();
    b.patch(&map("{}"), yaml("data: {theirs: x}"));
    b.in_set(
        &[with(
            b.claim("ledger"),
            yaml("metadata: {labels: {v: two}}"),
        )],
        "--prune --backup saved",
    )
    .ok();
    for strategy in ["replace", "merge", "create"] {
        b.without_writes(|| b.run(&format!("-R -f saved --strategy {strategy}")))
            .exits(2)
            .says(&["without --strategy"]);
    }
    b.run(&format!(
        "-R -f saved --applyset app --applyset-namespace {}",
        b.ns
    ))
    .ok();
    b.in_set(&[map("{a: x}"), b.claim("ledger")], "--prune")
        .ok();
    assert_eq!(b.get(&map("{}"))["data"], yaml("{a: x, theirs: x}"));
    assert_eq!(
        b.get(&b.claim("ledger"))["metadata"]["finalizers"],
        yaml("[kubernetes.io/pvc-protection]")
    );
}

#[test]
fn a_restore_that_is_cut_short_is_finished_by_the_next() {
    let b = Bench::new();
    let map = [b.config_map("c", "{a: x}")];
    b.apply(&map, "").ok();
    b.patch(&map[0], yaml("data: {theirs: x}"));
    b.apply(&map, "delete --backup saved").ok();
    let failing = b.through(|b, request| {
        match String::from_utf8_lossy(&request.body).contains("managedFields") {
            true => Some(Response::failure(400, "no")),
            false => b.forward(request),
        }
    });
    failing
        .run("-R -f saved")
        .exits(1)
        .says(&["restore it again"]);
    b.run("-R -f saved").reports("unchanged");
    b.apply(&map, "").reports("unchanged");
    assert_eq!(b.get(&map[0])["data"]["theirs"], "x");
    b.kubectl("apply --server-side --dry-run=server -f saved")
        .ok();
}

#[test]
fn client_side_apply_and_live_owners_go_on() {
    let b = Bench::new();
    b.given(&[b.config_map("owner", "{}")]);
    let map = |data: &str| [b.owned_by(&b.config_map("owner", "{}"), b.config_map("c", data))];
    b.kubectl(&format!("apply -f {}", b.file(&map("{a: x, debug: x}"))))
        .ok();
    b.patch(&map("{}")[0], yaml("data: {theirs: x}"));
    b.apply(&map("{a: z, debug: x}"), "--backup saved")
        .reports("configured");
    b.run("-R -f saved").reports("configured");
    assert_eq!(
        b.get(&map("{}")[0])["metadata"]["ownerReferences"][0]["name"],
        "owner"
    );
    b.kubectl(&format!("apply -f {}", b.file(&map("{a: x}"))))
        .ok()
        .omits(&["missing"]);
    assert_eq!(b.get(&map("{}")[0])["data"], yaml("{a: x, theirs: x}"));
}

#[test]
fn a_restored_set_forgets_no_member() {
    let b = Bench::new();
    let (old, new) = ([b.config_map("old", "{}")], [b.deployment("i")]);
    b.in_set(&old, "").ok();
    b.in_set(&old, "delete --backup whole").ok();
    b.in_set(&new, "").ok();
    b.run(&format!("-R -f whole --applyset app -n {}", b.ns))
        .exits(2)
        .says(&["drop --applyset"]);
    b.run("-R -f whole --force-conflicts")
        .ok()
        .omits(&["was a member"]);
    b.in_set(&old, "--prune --backup part")
        .reports("unchanged pruned");
    b.run("-R -f part")
        .ok()
        .prints(&["d created"])
        .says(&["was a member of a set"]);
}

#[test]
fn a_set_goes_back_to_the_tool_that_it_was_taken_from() {
    let b = Bench::new();
    let maps = [b.config_map("a", "{a: x}")];
    let args = format!(
        "apply --prune --applyset app -n {} -f {}",
        b.ns,
        b.file(&maps)
    );
    let by_kubectl = || b.env("KUBECTL_APPLYSET", "true").kubectl(&args);
    by_kubectl().ok();
    b.in_set(&maps, "--take-over kubectl --backup saved").ok();
    by_kubectl().exits(1);
    b.run("-R -f saved --force-conflicts").ok();
    by_kubectl().ok();
    assert!(b.has(&parent(&b)));
}

#[test]
fn a_claim_comes_back_ready_to_bind() {
    let b = Bench::new();
    let mark = "pv.kubernetes.io/bind-completed";
    let claim = [with(
        annotated(b.claim("ledger"), mark, "yes"),
        yaml("spec: {volumeName: disk}"),
    )];
    b.given(&claim);
    // No controller here lets go of a claim.
    b.patch(&claim[0], yaml("metadata: {finalizers: null}"));
    b.apply(&claim, "delete --backup saved").ok();
    b.run("-R -f saved")
        .reports("created")
        .says(&["binds again only if", "the volume disk"]);
    assert!(b.get(&claim[0])["metadata"]["annotations"][mark].is_null());
}

#[test]
fn a_volume_that_is_in_use_stays_bound() {
    let b = Bench::new();
    let spec = yaml(
        "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}",
    );
    // As in an export, the manifest itself names the claim.
    let claim = json!({"spec": {"claimRef": {"namespace": b.ns, "name": "ledger", "uid": "1234"}}});
    let volume = with(b.global("v1", "PersistentVolume", spec), claim);
    b.apply(from_ref(&volume), "").ok();
    b.apply(
        &[annotated(volume.clone(), "release", "two")],
        "--backup saved",
    )
    .reports("configured");
    b.run("-R -f saved").reports("configured");
    assert_eq!(b.get(&volume)["spec"]["claimRef"]["uid"], "1234");
}

#[test]
fn a_status_that_an_upgrade_drops_is_saved_and_said_not_to_come_back() {
    let b = Bench::new();
    let with_status = |field: &str| {
        let status = json!({"properties": {"status": {"type": "object", "properties": {field: yaml(TEXT)}}}});
        b.crd_of(&[with(
            version("v1", &[]),
            json!({"subresources": {"status": {}}, "schema": {"openAPIV3Schema": status}}),
        )])
    };
    let widget = b.widget("a", "{}");
    b.apply(&[with_status("volume"), widget.clone()], "").ok();
    b.patch_status(&widget, "volume: vol-1");
    b.apply(&[with_status("other")], "--allow-unsafe --backup saved")
        .ok();
    assert!(
        b.command("grep", "-rq vol-1 saved")
            .status()
            .unwrap()
            .success()
    );
    b.run("-f saved --force-conflicts")
        .ok()
        .says(&["saved and not put back: status"]);
}

#[test]
fn objects_that_break_a_later_rule_come_back_with_that_rule() {
    let b = Bench::with_controllers();
    let strict = b.crd_of(&[version("v1", &[("size", "{type: integer, maximum: 5}")])]);
    let widgets = [b.widget("big", "{size: 9}"), b.widget("small", "{size: 1}")];
    b.apply(&[&widgets[..], &[b.crd()]].concat(), "").ok();
    b.apply(from_ref(&strict), "").ok();
    let before = b.get(&strict)["spec"].clone();
    b.apply(
        from_ref(&strict),
        "delete --delete-instances --backup saved",
    )
    .ok();
    b.run("-f saved --dry-run=server").ok();
    b.run("-f saved --preflight --wait")
        .reports("created created created");
    assert_eq!(
        (&b.get(&widgets[0])["spec"], &b.get(&strict)["spec"]),
        (&widgets[0]["spec"], &before)
    );
    b.run("-f saved").ok();
    assert_eq!(b.get(&strict)["spec"], before);
}

#[test]
fn a_workload_that_repeats_a_variable_comes_back_as_it_was() {
    let b = Bench::new();
    let mut workload = b.deployment("i");
    workload["spec"]["template"]["spec"]["containers"][0]["env"] =
        yaml("[{name: A, value: x}, {name: A, value: z}]");
    b.apply(from_ref(&workload), "--strategy create").ok();
    let before = b.get(&workload)["spec"].clone();
    b.apply(from_ref(&workload), "delete --backup deleted").ok();
    b.run("-f deleted").reports("created");
    assert_eq!(b.get(&workload)["spec"], before);

    b.apply(
        &[b.deployment("other")],
        "--strategy replace --backup changed",
    )
    .ok();
    b.run("-f changed")
        .exits(1)
        .says(&["add --force-conflicts"]);
    b.run("-f changed --force-conflicts").reports("configured");
    assert_eq!(b.get(&workload)["spec"], before);
}

#[test]
fn what_is_still_terminating_is_waited_out() {
    let b = Bench::new();
    let map = b.config_map("c", "{a: x}");
    b.given(from_ref(&map));
    b.patch(&map, yaml("metadata: {finalizers: [example.com/slow]}"));
    b.apply(from_ref(&map), "delete --timeout 1s --backup saved")
        .exits(1);
    b.run("-f saved --timeout 1s")
        .exits(1)
        .says(&["it is terminating"]);
    b.patch(&map, yaml("metadata: {finalizers: null}"));
    b.run("-f saved").reports("created");
}

#[test]
fn what_the_server_once_chose_comes_back_only_where_it_still_holds() {
    let b = Bench::new();
    let service = b.service("s", "{type: NodePort}");
    let endpoints = b.object(
        "v1",
        "Endpoints",
        "s",
        "subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]",
    );
    let token = annotated(
        b.secret("type: kubernetes.io/service-account-token"),
        "kubernetes.io/service-account.name",
        "a",
    );
    let hook = annotated(b.config_map("hook", "{}"), "helm.sh/hook", "pre-delete");
    b.given(&[
        service.clone(),
        endpoints.clone(),
        token.clone(),
        hook.clone(),
    ]);
    b.patch(&token, yaml("data: {token: b2xk}"));
    let addresses = |name| {
        let spec = &b.get(&b.service(name, "{}"))["spec"];
        json!({"clusterIP": spec["clusterIP"], "ports": [{"port": 80, "nodePort": spec["ports"][0]["nodePort"]}]})
    };
    let first = addresses("s");
    b.apply(
        &[service.clone(), token.clone(), hook.clone()],
        "delete --backup saved",
    )
    .ok();
    assert!(!b.has(&endpoints));
    b.run("-f saved")
        .ok()
        .says(&["the token, which is issued anew"]);
    assert!(b.has(&endpoints) && b.has(&hook) && b.get(&token)["data"]["token"].is_null());
    assert_eq!(addresses("s"), first);

    b.remove(&service);
    b.given(&[with(
        b.service("usurper", "{type: NodePort}"),
        json!({"spec": first}),
    )]);
    b.run("-f saved").ok().says(&["gets new addresses"]);
    let second = addresses("s");
    b.run("-f saved").ok();
    assert!(second != first && second == addresses("s"));
}

#[test]
fn a_copy_that_a_live_rule_refuses_does_not_hold_back_the_others() {
    let b = Bench::new();
    let (big, map) = (b.widget("big", "{size: 9}"), b.config_map("c", "{}"));
    let headless = b.service("s", "{clusterIP: None}");
    b.in_set(&[b.crd(), big.clone(), map.clone(), headless.clone()], "")
        .ok();
    let strict = b.crd_of(&[version("v1", &[("size", "{type: integer, maximum: 5}")])]);
    b.in_set(from_ref(&strict), "").ok();
    b.in_set(&[strict], "--prune --backup saved").ok();
    let restore = format!("-f saved --applyset app --applyset-namespace {}", b.ns);
    b.without_writes(|| b.run(&format!("{restore} --preflight")))
        .exits(1);
    b.run(&restore)
        .exits(1)
        .says(&["a rule that came after it"]);
    assert!(b.has(&map) && b.has(&headless) && !b.has(&big));
}

#[test]
fn a_list_that_breaks_a_later_rule_comes_back() {
    let items = |required: &str| {
        format!(
            "items: {{type: object, required: [{required}], properties: {{k: {TEXT}, v: {TEXT}}}}}"
        )
    };
    let keyed = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k]";
    for (old, new, list) in [
        (
            format!("{{{keyed}, {}}}", items("k")),
            format!("{{{keyed}, {}}}", items("k, v")),
            "[{k: a}]",
        ),
        (
            format!("{{type: array, {}}}", items("k")),
            format!("{{{keyed}, {}}}", items("k")),
            "[{k: a}, {k: a}]",
        ),
    ] {
        let b = Bench::new();
        let [old, new] = [old, new].map(|schema| b.crd_of(&[version("v1", &[("list", &schema)])]));
        let widget = b.widget("a", &format!("{{list: {list}}}"));
        b.apply(&[old, widget.clone()], "").ok();
        b.apply(from_ref(&new), "").ok();
        b.apply(&[new], "delete --delete-instances --backup saved")
            .ok();
        b.run("-f saved").ok();
        assert_eq!(b.get(&widget)["spec"], widget["spec"]);
    }
}
