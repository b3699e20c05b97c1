//! A policy's `contents`, and the privileges that `diff` and `check` show.

use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// One object of each kind that can hold a privilege.
pub fn bundle(b: &Bench) -> Vec<Value> {
    let ns = &b.ns;
    let hook = format!(
        "webhooks: [{{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Ignore,
          clientConfig: {{service: {{namespace: {ns}, name: web}}}}, objectSelector: {{matchLabels: {{test: {ns}}}}},
          rules: [{{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}}]}}]"
    );
    let binding = format!(
        "{{roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {ns}}},
          subjects: [{{kind: ServiceAccount, namespace: {ns}, name: default}}]}}"
    );
    let volume = "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], nfs: {server: a, path: /a}}";
    vec![
        b.global(
            RBAC,
            "ClusterRole",
            yaml("rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, list]}]"),
        ),
        b.global(RBAC, "ClusterRoleBinding", yaml(&binding)),
        b.deployment("example.com/app:1"),
        b.global(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            yaml(&hook),
        ),
        b.crd(),
        b.global("v1", "PersistentVolume", yaml(volume)),
        b.service("web", "{}"),
        b.namespace(&format!("{ns}-new")),
        b.secret("stringData: {a: b}"),
    ]
}

/// For each privilege, a word that names it, and the place in [`bundle`] of an object that gains it.
pub fn gains(b: &Bench) -> Vec<(&'static str, usize, Value)> {
    let pod = |spec: &str| format!("spec: {{template: {{spec: {spec}}}}}");
    let mut hook = bundle(b)[3].clone();
    hook["webhooks"][0]["rules"][0]["resources"] = json!(["secrets"]);
    let patches = [
        ("secrets", 0, "rules: [{apiGroups: [''], resources: [secrets], verbs: [list]}]".into()),
        ("aggregate-to-view", 0, "metadata: {labels: {example.com/aggregate-to-view: 'true'}}".into()),
        ("resource-policy", 1, "metadata: {annotations: {helm.sh/resource-policy: keep}}".into()),
        ("outsider", 1, "subjects: [{kind: User, name: outsider}]".into()),
        ("miner", 2, pod("{initContainers: [{name: i, image: example.org/miner}]}")),
        ("hostPID", 2, pod("{hostPID: true}")),
        ("powerful", 2, pod("{serviceAccountName: powerful}")),
        ("core/secrets", 3, hook.to_string()),
        (
            "127.0.0.1:1",
            4,
            "spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1'}}}}".into(),
        ),
        ("/etc", 5, "{metadata: {name: NAME-disk}, spec: {nfs: null, hostPath: {path: /etc}}}".replace("NAME", &b.ns)),
        ("192.0.2.1", 6, "spec: {externalIPs: [192.0.2.1]}".into()),
        ("privileged", 7, "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}".into()),
        (
            "token for",
            8,
            "{type: kubernetes.io/service-account-token, metadata: {name: t, annotations: {kubernetes.io/service-account.name: default}}}".into(),
        ),
    ];
    let gain = |(word, index, patch): (_, usize, String)| {
        (word, index, with(bundle(b)[index].clone(), yaml(&patch)))
    };
    patches.map(gain).into()
}

/// The policy that is generated for [`bundle`], with every request allowed so that only `contents` counts.
pub fn approved(b: &Bench) -> Value {
    let generated = b.apply(&bundle(b), "policy --local").ok().out.clone();
    with(yaml(&generated), json!({"allow": [{}]}))
}

/// A manifest that only changes what the Deployment's container runs.
pub fn partial_deployment(b: &Bench) -> Value {
    let spec = "spec: {template: {spec: {containers: [{name: c, command: [sh]}]}}}";
    b.object("apps/v1", "Deployment", "d", spec)
}

/// The flag for this policy, which allows every request unless it says otherwise.
pub fn under(b: &Bench, policy: Value) -> String {
    format!(
        "--policy {}",
        b.file(&[with(json!({"version": 1, "allow": [{}]}), policy)])
    )
}

/// Adds the lists of one map to those of another, at any depth.
fn extend(base: &mut Value, more: &Value) {
    match (base, more) {
        (Value::Array(base), Value::Array(more)) => base.extend(more.iter().cloned()),
        (base, Value::Object(more)) => {
            for (key, value) in more {
                extend(&mut base[key], value);
            }
        }
        (base, more) => *base = more.clone(),
    }
}

#[test]
fn each_gain_is_shown_and_refused_and_the_hint_allows_it() {
    let b = Bench::new();
    let flag = under(&b, approved(&b));
    b.apply(&bundle(&b), &flag).ok();
    let old = b.file(&bundle(&b));
    for (word, index, object) in gains(&b) {
        let mut release = bundle(&b);
        release[index] = object;
        for command in [
            "diff --summary",
            "diff --read-only -o markdown",
            &format!("check --old {old}"),
        ] {
            let shown = b.apply(&release, command).out;
            let is_named = |line: &str| line.contains(" can now ") && line.contains(word);
            assert!(shown.lines().any(is_named), "{command}, {word}: {shown}");
        }
        b.apply(&release, &format!("diff --read-only {flag}"))
            .exits(1)
            .says(&["would be refused", word]);

        let done = b.without_writes(|| b.apply(&release, &flag));
        done.exits(3)
            .says(&[word, &format!(".yaml:{}", 2 * index + 2)]);
        let (_, lines) = done.err.split_once("under contents:\n").unwrap();
        let mut policy = approved(&b);
        extend(&mut policy["contents"], &yaml(lines));
        b.apply(&release, &format!("--dry-run=server {}", under(&b, policy)))
            .ok();
    }
}

#[test]
fn a_release_that_gains_nothing_passes_beside_what_others_have_added() {
    for strategy in ["server-side", "merge", "replace"] {
        let b = Bench::with_controllers();
        let label = json!({format!("{}/aggregate-to-all", b.group): "true"});
        let selectors =
            json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": label}]}});
        let aggregated = named(
            b.global(RBAC, "ClusterRole", selectors),
            &format!("{}-all", b.ns),
        );
        let mut release = bundle(&b);
        release[0]["metadata"]["labels"] = label;
        release.push(aggregated.clone());
        let policy = b.write(
            "policy.yaml",
            &b.apply(&release, &format!("policy --strategy {strategy}"))
                .ok()
                .out,
        );
        let flags = format!("--policy {policy} --strategy {strategy}");
        b.apply(&release, &flags).ok();

        eventually(|| b.get(&aggregated)["rules"].is_array());
        b.patch(&release[6], yaml("spec: {externalIPs: [192.0.2.1]}"));
        release[0]["rules"] = yaml(
            "[{apiGroups: [''], resources: [configmaps], verbs: [list]}, {apiGroups: [''], resources: [configmaps], verbs: [get]}]",
        );
        release[2] = b.deployment("example.com/app:2");
        for object in &mut release {
            object["metadata"]["labels"]["release"] = "two".into();
        }
        b.apply(&release, &format!("diff --summary --strategy {strategy}"))
            .exits(1)
            .omits(&["gained:"]);
        b.apply(&release, &flags).ok();
    }
}

#[test]
fn a_partial_manifest_is_judged_with_the_live_object() {
    let b = Bench::new();
    let flag = under(&b, yaml("contents: {podSecurity: baseline}"));
    b.given_by(
        "other",
        &[with(
            b.deployment("i"),
            yaml("spec: {template: {spec: {hostPID: true}}}"),
        )],
    );
    b.without_writes(|| b.apply(&[partial_deployment(&b)], &flag))
        .exits(3)
        .says(&["hostPID"]);
}

#[test]
fn a_bound_role_is_read_or_named_as_unknown() {
    let b = Bench::new();
    let binding = "{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: ann}]}";
    let release = [b.object(RBAC, "RoleBinding", "r", binding)];
    let line = format!(
        "gained: User ann can now use any verb (*) on all resources (*) in namespace {} (a route to admin)",
        b.ns
    );
    b.apply(&release, "diff --summary")
        .exits(1)
        .prints(&[&line]);
    let reader = b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings]}]",
    ));
    reader
        .apply(&release, "diff --summary --read-only")
        .exits(1)
        .prints(&["cluster-admin, whose rules are unknown"]);
}

#[test]
fn the_gate_sends_and_logs_dry_runs_only_under_contents() {
    for (contents, count) in [("{}", 0), ("{images: [i]}", 1)] {
        let b = Bench::new();
        let flag = under(&b, json!({"contents": yaml(contents)}));
        b.apply(
            &[b.deployment("i"), b.service("web", "{}")],
            &format!("{flag} --audit-log audit.jsonl"),
        )
        .ok();
        let mut lines = crate::audit_log::lines(&b);
        lines.retain(|line| line["event"] == "request" && line["dryRun"] == true);
        assert_eq!(lines.len(), count);
    }
}

#[test]
fn a_local_policy_is_the_one_that_the_cluster_gives() {
    let b = Bench::new();
    let release = [bundle(&b), vec![b.widget("a", "{}")]].concat();
    let offline = b.env("KUBECONFIG", "/nonexistent");
    assert_eq!(
        offline.apply(&release, "policy --local").ok().out,
        b.apply(&release, "policy").ok().out
    );
    offline
        .apply(&[b.widget("a", "{}")], "policy --local")
        .exits(2)
        .says(&["no CRD for it"]);
}

#[test]
fn policy_forbids_and_requires_flags_of_a_run_that_writes() {
    let b = Bench::new();
    let flag = under(
        &b,
        yaml("flags: {forbid: [force-conflicts, delete-instances], require: [backup, receipt]}"),
    );
    let release = [b.config_map("c", "{}")];
    let safe = format!("{flag} --backup kept --receipt receipts");
    b.without_writes(|| {
        b.apply(&release, &flag)
            .exits(3)
            .says(&["add --backup DIR", "add --receipt FILE"]);
        b.apply(&release, &format!("{safe} --force-conflicts=crds"))
            .exits(3)
            .says(&["flags.forbid has --force-conflicts"]);
        b.apply(&release, &format!("delete {safe} --delete-instances"))
            .exits(3);
        b.apply(&release, &format!("diff {flag}")).exits(1);
        b.apply(
            &release,
            &format!("diff --read-only {flag} --force-conflicts"),
        )
        .exits(1)
        .says(&["would refuse"]);
        b.apply(&release, &under(&b, yaml("flags: {forbid: [force]}")))
            .exits(2)
            .says(&["force-conflicts"]);
    });
    b.apply(&release, &format!("{safe} --force-conflicts=false"))
        .reports("created");
}

#[test]
fn a_release_that_drops_a_privilege_passes_whoever_installed_it() {
    let powerful =
        || yaml("spec: {template: {spec: {hostPID: true, serviceAccountName: powerful}}}");
    for (install, flags) in [
        ("apply", ""),
        ("apply --server-side", ""),
        ("create", "--strategy create"),
    ] {
        let b = Bench::new();
        b.kubectl(&format!(
            "{install} -f {}",
            b.file(&[with(b.deployment("i"), powerful())])
        ))
        .ok();
        let release = [b.deployment("i")];
        let policy = b.write("policy.yaml", &b.apply(&release, "policy").ok().out);
        b.apply(&release, &format!("--policy {policy} {flags}"))
            .ok();
    }
    let b = Bench::new();
    b.given_by("other", &[with(b.job("one"), powerful())]);
    let flags = format!(
        "--recreate job --force-conflicts {}",
        under(&b, yaml("contents: {podSecurity: baseline}"))
    );
    b.apply(&[b.job("two")], &flags).reports("recreated");
}

#[test]
fn a_label_that_the_bundles_own_selector_asks_for_is_a_gain() {
    let b = Bench::new();
    let team = json!({"team": b.ns});
    let selectors = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": team}]}});
    let aggregated = named(
        b.global(RBAC, "ClusterRole", selectors),
        &format!("{}-all", b.ns),
    );
    let mut release = [aggregated, bundle(&b)[0].clone()];
    let policy = b.write("policy.yaml", &b.apply(&release, "policy").ok().out);
    b.apply(&release, &format!("--policy {policy}")).ok();
    release[1]["metadata"]["labels"] = team;
    b.apply(&release, "diff --summary")
        .prints(&["can now give its rules"]);
    b.apply(&release, &format!("--policy {policy}"))
        .exits(3)
        .says(&["team="]);
}
