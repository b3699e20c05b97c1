//! What is stuck is named, and what repeats is said once.

use crate::support::*;

fn held(object: Value) -> Value {
    with(object, yaml("metadata: {finalizers: [example.com/never]}"))
}

#[test]
fn each_command_names_what_holds_a_crd() {
    let b = Bench::new();
    b.apply(&[b.crd(), held(b.widget("a", "{}"))], "").ok();
    b.remove(&b.crd());
    let cause = format!("Widget {}/a (finalizers: example.com/never)", b.ns);
    for command in [
        "",
        "delete --delete-instances",
        "status",
        "wait",
        "wait --for ready",
        "migrate",
    ] {
        let done = b.apply(&[b.crd()], &format!("{command} --timeout 1s"));
        assert!(
            (done.exits(1).out.clone() + &done.err).contains(&cause),
            "{command}: {}",
            done.err
        );
    }
    b.run(&format!("inspect {}", b.widgets))
        .ok()
        .prints(&[&cause]);
    assert_eq!(
        b.get(&b.widget("a", "{}"))["metadata"]["finalizers"],
        json!(["example.com/never"])
    );
}

#[test]
fn inspect_finds_a_webhook_without_endpoints_and_takes_a_group() {
    let b = Bench::new();
    b.apply(&[b.crd()], "").ok();
    let inspect = || b.run(&format!("inspect {} --only-problems", b.group));
    assert_eq!(inspect().ok().says(&["no CRD needs anything"]).out, "");

    let rule = json!({"apiGroups": [b.group], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]});
    let client = json!({"service": {"namespace": b.ns, "name": "hook"}});
    let webhook = json!({"name": b.group, "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule], "clientConfig": client});
    let configuration = b.global(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        json!({"webhooks": [webhook]}),
    );
    b.given(&[configuration.clone(), b.service("hook", "{}")]);
    let done = inspect();
    done.ok()
        .prints(&[&b.widgets, "has no endpoints, so writes fail"]);
    let command = done
        .out
        .lines()
        .last()
        .unwrap()
        .strip_prefix("kubectl ")
        .unwrap();
    b.kubectl(command).prints(&["service/hook"]);

    let slice = "{metadata: {labels: {kubernetes.io/service-name: hook}}, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]}";
    b.given(&[b.object("discovery.k8s.io/v1", "EndpointSlice", "hook", slice)]);
    inspect()
        .ok()
        .says(&["no CRD needs anything"])
        .omits(&["warning"]);
    b.remove(&configuration);
}

#[test]
fn the_lint_names_each_removed_api_and_a_successor_that_the_server_has() {
    let b = Bench::new();
    let served = b.kubectl("api-versions").out;
    for (api_version, kind, release) in [
        ("extensions/v1beta1", "Deployment", "1.16"),
        ("extensions/v1beta1", "Ingress", "1.22"),
        ("rbac.authorization.k8s.io/v1beta1", "Role", "1.22"),
        ("batch/v1beta1", "CronJob", "1.25"),
        ("policy/v1beta1", "PodDisruptionBudget", "1.25"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler", "1.26"),
        ("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "1.32"),
    ] {
        let done = b.apply(
            &[b.object(api_version, kind, "x", "{}")],
            "--dry-run=client",
        );
        let (_, rest) = done
            .ok()
            .says(&[release])
            .err
            .split_once("rewrite it for ")
            .unwrap();
        assert!(served.lines().any(|line| Some(line) == rest.lines().next()));
        assert!(served.lines().all(|line| line != api_version));
    }
    let policy = b.object("policy/v1beta1", "PodSecurityPolicy", "x", "{}");
    b.apply(&[policy], "--dry-run=client")
        .says(&["1.25", "Pod Security admission"]);
}

#[test]
fn refusals_that_ask_for_one_flag_are_one_paragraph() {
    let b = Bench::new();
    let kinds = ["Ant", "Bee", "Cod"];
    let release = |fields: &[(&str, &str)]| {
        kinds.map(|kind| {
            let plural = kind.to_lowercase() + "s";
            let crd = named(
                b.crd_of(&[version("v1", fields)]),
                &format!("{plural}.{}", b.group),
            );
            with(
                crd,
                json!({"spec": {"names": {"kind": kind, "plural": plural}}}),
            )
        })
    };
    b.apply(&release(&[("size", NUMBER), ("color", TEXT)]), "")
        .ok();
    b.given(
        &kinds.map(|kind| b.object(&format!("{}/v1", b.group), kind, "a", "spec: {color: red}")),
    );
    let narrow = release(&[("size", NUMBER)]);
    let done = b.apply(&narrow, "");
    let count = |part: &str| done.err.matches(part).count();
    assert_eq!(
        ["error:", "--allow-unsafe", "--backup", "spec.color"].map(count),
        [1, 1, 1, 3],
        "{}",
        done.err
    );
    let events = b
        .apply(&narrow, "-o events --backup kept")
        .exits(3)
        .omits(&["--backup"])
        .values();
    assert_eq!(
        events
            .iter()
            .filter(|event| event["event"] == "error")
            .count(),
        3
    );

    let flag = done
        .err
        .split_whitespace()
        .find(|word| word.starts_with("--allow-unsafe"))
        .unwrap();
    b.apply(&narrow, flag).ok();
}

#[test]
fn a_backup_does_not_pass_on_the_deprecations_of_what_it_saves() {
    let b = Bench::new();
    let old = with(version("v1", &[]), yaml("deprecated: true"));
    b.apply(&[b.crd_of(&[old])], "").ok();
    b.apply(&[b.widget("a", "{}")], "")
        .ok()
        .says(&["deprecated"]);
    b.apply(
        &[b.namespace(&b.ns)],
        "delete --delete-contents --backup kept --timeout 1s",
    )
    .omits(&["deprecated"]);
    assert!(b.path("kept").exists());
}
