//! What `contents` says of seeded roles and pods, against what the server says of them.

use fastrand::Rng;

use crate::contents::under;
use crate::support::*;

/// For each object, whether `contents` admits it. The objects are named by their places.
fn admitted(b: &Bench, objects: &[Value], contents: Value) -> Vec<bool> {
    let policy = under(b, json!({"contents": contents}));
    let done = b.apply(objects, &format!("--dry-run=client -o events {policy}"));
    let is_admitted = |object: &Value| {
        !done.out.contains(&format!(
            "{} ",
            object["metadata"]["name"].as_str().unwrap()
        ))
    };
    done.ok();
    objects.iter().map(is_admitted).collect()
}

/// The server's answer to a dry run of the create.
fn create(b: &Bench, collection: &str, object: &Value) -> Response {
    let headers = [("Content-Type", "application/json")];
    let path = format!("{collection}?dryRun=All");
    b.plane()
        .call(
            &b.user,
            "POST",
            &path,
            &headers,
            object.to_string().as_bytes(),
        )
        .unwrap()
}

fn some_of(rng: &mut Rng, words: &[&str]) -> Value {
    let count = rng.usize(1..3);
    (0..count).map(|_| *rng.choice(words).unwrap()).collect()
}

fn rule(rng: &mut Rng) -> Value {
    let verbs = some_of(rng, &["get", "get", "list", "*"]);
    if rng.u8(..5) == 0 {
        return json!({"verbs": verbs, "nonResourceURLs": some_of(rng, &["/a", "/a/b", "/a/*", "/a*"])});
    }
    let mut rule = json!({
        "verbs": verbs,
        "apiGroups": some_of(rng, &["", "", "apps", "*"]),
        "resources": some_of(rng, &["pods", "pods", "pods/log", "*/log", "pods/*", "*"]),
    });
    if rng.u8(..3) == 0 {
        rule["resourceNames"] = some_of(rng, &["a", "b", "*"]);
    }
    rule
}

#[test]
fn rules_are_covered_as_the_servers_escalation_check_says() {
    let mut rng = seeded(26);
    let mut verdicts = Vec::new();
    for _ in 0..4 {
        let b = Bench::new();
        let mut held = Vec::from_iter((0..8).map(|_| rule(&mut rng)));
        // The right to escalate would turn the server's check off.
        held.retain(|rule| {
            !["verbs", "apiGroups", "resources"]
                .iter()
                .all(|key| rule[key].to_string().contains("\"*\""))
        });
        held.insert(0, yaml("{verbs: [create], apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles]}"));
        let user = b.limited_to(json!(held));
        let role = |number| {
            let role = b.global(
                "rbac.authorization.k8s.io/v1",
                "ClusterRole",
                json!({"rules": [rule(&mut rng)]}),
            );
            named(role, &format!("role-{number}"))
        };
        let roles = Vec::from_iter((0..100).map(role));
        for (role, ours) in roles
            .iter()
            .zip(admitted(&b, &roles, json!({"roles": {"*": held}})))
        {
            let theirs = create(
                &user,
                "/apis/rbac.authorization.k8s.io/v1/clusterroles",
                role,
            );
            assert_eq!(
                ours,
                theirs.status == 201,
                "{role} under {}: {}",
                json!(held),
                theirs.json()
            );
            verdicts.push(ours);
        }
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

const OF_POD: &str = "
    {hostNetwork: true} | {hostPID: true} | {hostIPC: true} | {hostIPC: false} | {os: {name: linux}}
    | {volumes: [{name: v, hostPath: {path: /a}}]} | {volumes: [{name: v}]} | {volumes: [{name: v, emptyDir: {}}]}
    | {volumes: [{name: v, nfs: {server: a, path: /a}}]} | {volumes: [{name: v, csi: {driver: a}}]}
    | {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem, value: '1'}]}}
    | {securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}} | {securityContext: null}";
const OF_CONTEXT: &str = "
    {runAsNonRoot: true} | {runAsNonRoot: false} | {runAsNonRoot: null} | {runAsUser: 0} | {runAsUser: 1}
    | {seccompProfile: {type: Unconfined}} | {seccompProfile: {type: RuntimeDefault}} | {seccompProfile: null}
    | {appArmorProfile: {type: Unconfined}} | {appArmorProfile: {type: RuntimeDefault}}
    | {seLinuxOptions: {type: spc_t}} | {seLinuxOptions: {type: container_engine_t, level: a}} | {seLinuxOptions: {role: a}}";
const OF_CONTAINER: &str = "
    {securityContext: null} | {securityContext: {privileged: true, allowPrivilegeEscalation: null}}
    | {securityContext: {privileged: false}} | {securityContext: {allowPrivilegeEscalation: true}}
    | {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}} | {securityContext: {capabilities: {add: [CHOWN]}}}
    | {securityContext: {capabilities: {add: [NET_RAW]}}} | {securityContext: {capabilities: {drop: [all]}}}
    | {securityContext: {procMount: Default}} | {ports: [{containerPort: 80}]} | {ports: [{containerPort: 80, hostPort: 80}]}
    | {livenessProbe: {httpGet: {port: 80, host: a}}} | {startupProbe: {tcpSocket: {port: 80}}}";

/// A pod that meets `restricted`, after a few changes.
fn pod(b: &Bench, rng: &mut Rng, number: usize) -> Value {
    let container = |name| {
        yaml(&format!(
            "{{name: {name}, image: i, securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}}}"
        ))
    };
    let mut pod = b.object(
        "v1",
        "Pod",
        &format!("pod-{number}"),
        "spec: {securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}}",
    );
    pod["spec"]["containers"] = json!([container("a")]);
    pod["spec"]["initContainers"] = json!([container("b")]);
    for _ in 0..rng.usize(1..4) {
        let list = rng.choice(["containers", "initContainers"]).unwrap();
        let (place, changes) = match rng.u8(..4) {
            0 => (&mut pod["spec"], OF_POD),
            1 => (&mut pod["spec"]["securityContext"], OF_CONTEXT),
            2 => (&mut pod["spec"][list][0]["securityContext"], OF_CONTEXT),
            _ => (&mut pod["spec"][list][0], OF_CONTAINER),
        };
        let change = rng.choice(Vec::from_iter(changes.split('|'))).unwrap();
        json_patch::merge(place, &yaml(change.trim()));
    }
    pod
}

#[test]
fn pods_meet_a_level_as_the_servers_admission_says() {
    let mut rng = seeded(26);
    for level in ["baseline", "restricted"] {
        let b = Bench::new();
        b.patch(
            &b.namespace(&b.ns),
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
        );
        let pods_path = format!("/api/v1/namespaces/{}/pods", b.ns);
        let on_host = with(pod(&b, &mut rng, 0), yaml("spec: {hostIPC: true}"));
        let on_host = with(
            on_host,
            yaml(
                "spec: {initContainers: null, securityContext: null, containers: [{name: a, image: i}]}",
            ),
        );
        eventually(|| create(&b, &pods_path, &on_host).status == 403);

        let pods = Vec::from_iter((0..300).map(|number| pod(&b, &mut rng, number)));
        let mut verdicts = Vec::new();
        for (pod, ours) in pods
            .iter()
            .zip(admitted(&b, &pods, json!({"podSecurity": level})))
        {
            let theirs = create(&b, &pods_path, pod);
            if theirs.status != 422 {
                assert_eq!(
                    ours,
                    theirs.status == 201,
                    "{level}: {pod}: {}",
                    theirs.json()
                );
                verdicts.push(ours);
            }
        }
        assert!(verdicts.len() > 200 && verdicts.contains(&true) && verdicts.contains(&false));
    }
}
