//! The Pod Security Standards of Kubernetes 1.34: the checks that a pod fails, and what a Namespace enforces.

use serde_json::Value;

use crate::json::{containers, entries, list, text, texts};
use crate::phrases::{self, AND, escape};

/// The capabilities that `baseline` lets a container add. `restricted` allows only `NET_BIND_SERVICE`.
const BASELINE_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range \
    net.ipv4.tcp_syncookies net.ipv4.ping_group_range net.ipv4.ip_unprivileged_port_start \
    net.ipv4.ip_local_reserved_ports net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout \
    net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem net.ipv4.tcp_wmem";
const SELINUX_TYPES: &str = "container_t container_init_t container_kvm_t container_engine_t";
const RESTRICTED_VOLUMES: &str =
    "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

// The failures that only `restricted` forbids, beside volumes and some capabilities.
const ESCALATION: &str = "allowPrivilegeEscalation";
const KEEPS_CAPABILITIES: &str = "capabilities not dropped";
const MAY_BE_ROOT: &str = "runAsNonRoot not true";
const ROOT: &str = "runAsUser 0";
const NO_SECCOMP: &str = "seccompProfile not set";

/// The levels that a Namespace can enforce, other than `restricted`, strictest first. A Namespace with no
/// label has the cluster's default, which is `privileged` unless an administrator has changed it.
const NAMESPACE_LEVELS: [&str; 3] = ["baseline", "the cluster's default", "privileged"];

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Whether the `baseline` level admits a pod with this failure.
pub fn baseline_admits(failure: &str) -> bool {
    if let Some(capability) = failure.strip_prefix("capability ") {
        return is_among(BASELINE_CAPABILITIES, capability);
    }
    failure.starts_with("volume ")
        || [
            ESCALATION,
            KEEPS_CAPABILITIES,
            MAY_BE_ROOT,
            ROOT,
            NO_SECCOMP,
        ]
        .contains(&failure)
}

/// Whether a pod with this failure can take over its node.
pub fn is_route_to_admin(failure: &str) -> bool {
    if let Some(capability) = failure.strip_prefix("capability ") {
        return is_among(
            "ALL SYS_ADMIN SYS_MODULE",
            capability.to_uppercase().trim_start_matches("CAP_"),
        );
    }
    is_among("privileged hostProcess hostPID", failure) || failure.starts_with("hostPath ")
}

/// A phrase for each way in which a pod, or a pod template, falls short of `restricted`.
pub(crate) fn failures(pod: &Value) -> Vec<String> {
    let spec = &pod["spec"];
    let mut found = Vec::new();
    for namespace in ["hostNetwork", "hostPID", "hostIPC"] {
        if spec[namespace] == true {
            found.push(namespace.into());
        }
    }
    for sysctl in list(&spec["securityContext"]["sysctls"]) {
        let name = text(&sysctl["name"]);
        if !is_among(SAFE_SYSCTLS, name) {
            found.push(format!("sysctl {}", escape(name)));
        }
    }
    for (key, profile) in entries(&pod["metadata"]["annotations"]) {
        let profile = text(profile);
        let is_confined =
            matches!(profile, "" | "runtime/default") || profile.starts_with("localhost/");
        if key.starts_with(APPARMOR_ANNOTATION) && !is_confined {
            found.push("appArmorProfile Unconfined".into());
        }
    }
    found.extend(
        list(&spec["volumes"])
            .iter()
            .filter_map(|volume| of_volume(volume, spec)),
    );
    found.extend(of_security_context(&spec["securityContext"]));
    for container in containers(spec) {
        found.extend(of_security_context(&container["securityContext"]));
        found.extend(of_container_network(container, spec));
        found.extend(of_container_defaults(&container["securityContext"], spec));
    }
    // `restricted` does not ask these of Windows, which lacks them.
    if spec["os"]["name"] == "windows" {
        found.retain(|failure| {
            ![ESCALATION, KEEPS_CAPABILITIES, NO_SECCOMP].contains(&failure.as_str())
        });
    }
    found
}

fn of_volume(volume: &Value, spec: &Value) -> Option<String> {
    let mut sources = entries(volume).filter(|(_, source)| source.is_object());
    let (source, _) = sources.find(|(source, _)| !is_among(RESTRICTED_VOLUMES, source))?;
    if source != "hostPath" {
        return Some(format!("volume {}", escape(source)));
    }
    let mut phrase = format!(
        "hostPath {}",
        phrases::path(text(&volume["hostPath"]["path"]))
    );
    let mut mounts = containers(spec).flat_map(|container| list(&container["volumeMounts"]));
    if !mounts.any(|mount| mount["name"] == volume["name"] && mount["readOnly"] != true) {
        phrase += &format!("{AND}read-only");
    }
    Some(phrase)
}

/// What a pod's or a container's `securityContext` asks for.
fn of_security_context(context: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (is_failure, phrase) in [
        (context["privileged"] == true, "privileged"),
        (
            context["windowsOptions"]["hostProcess"] == true,
            "hostProcess",
        ),
        (context["runAsNonRoot"] == false, MAY_BE_ROOT),
        (context["runAsUser"] == 0, ROOT),
    ] {
        if is_failure {
            found.push(phrase.into());
        }
    }
    for capability in texts(&context["capabilities"]["add"]) {
        if capability != "NET_BIND_SERVICE" {
            found.push(format!("capability {}", escape(capability)));
        }
    }
    for profile in ["appArmorProfile", "seccompProfile"] {
        if let Some(sort) = context[profile]["type"].as_str()
            && !matches!(sort, "RuntimeDefault" | "Localhost")
        {
            found.push(format!("{profile} {}", escape(sort)));
        }
    }
    if let Some(mount) = context["procMount"].as_str()
        && mount != "Default"
    {
        found.push(format!("procMount {}", escape(mount)));
    }
    for field in ["type", "user", "role"] {
        let value = text(&context["seLinuxOptions"][field]);
        let is_usual = value.is_empty() || field == "type" && is_among(SELINUX_TYPES, value);
        if !is_usual {
            found.push(format!("seLinuxOptions {field} {}", escape(value)));
        }
    }
    found
}

/// The node's ports that a container takes, and the hosts that it has the kubelet call.
fn of_container_network(container: &Value, spec: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for port in list(&container["ports"]) {
        // On the host's network, the server makes each port a host port.
        let field = if spec["hostNetwork"] == true {
            "containerPort"
        } else {
            "hostPort"
        };
        if let Some(number @ 1..) = port[field].as_u64() {
            found.push(format!("hostPort {number}"));
        }
    }
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
    let hooks = ["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]);
    for handler in probes.into_iter().chain(hooks) {
        for action in ["httpGet", "tcpSocket"] {
            let host = text(&handler[action]["host"]);
            if !host.is_empty() {
                found.push(format!("probe of host {}", escape(host)));
            }
        }
    }
    found
}

/// What a container has because neither it nor its pod says otherwise.
fn of_container_defaults(context: &Value, spec: &Value) -> Vec<String> {
    let is_unset =
        |field: &str| context[field].is_null() && spec["securityContext"][field].is_null();
    let drops_all = texts(&context["capabilities"]["drop"]).any(|capability| capability == "ALL");
    let mut found = Vec::new();
    for (is_failure, phrase) in [
        (context["allowPrivilegeEscalation"] != false, ESCALATION),
        (!drops_all, KEEPS_CAPABILITIES),
        (is_unset("runAsNonRoot"), MAY_BE_ROOT),
        (is_unset("seccompProfile"), NO_SECCOMP),
    ] {
        if is_failure {
            found.push(phrase.into());
        }
    }
    found
}

/// What a Namespace admits beyond the latest `restricted`.
pub(crate) fn of_namespace(namespace: &Value) -> Vec<String> {
    let labels = &namespace["metadata"]["labels"];
    let mut found = Vec::new();
    match labels["pod-security.kubernetes.io/enforce"].as_str() {
        Some("restricted") => {}
        Some(level) => found.push(escape(level)),
        None => found.push(NAMESPACE_LEVELS[1].into()),
    }
    if let Some(version) = labels["pod-security.kubernetes.io/enforce-version"].as_str()
        && version != "latest"
    {
        found.push(format!("the checks of {}", escape(version)));
    }
    found
}

/// Whether `held` is a looser level of a Namespace than `wanted`, or an older version of the checks.
pub(crate) fn admits_more(held: &str, wanted: &str) -> bool {
    let minor = |phrase: &str| {
        phrase
            .strip_prefix("the checks of v1.")?
            .parse::<u32>()
            .ok()
    };
    if let (Some(held), Some(wanted)) = (minor(held), minor(wanted)) {
        return held < wanted;
    }
    let [held, wanted] =
        [held, wanted].map(|level| NAMESPACE_LEVELS.iter().position(|known| *known == level));
    wanted.is_some() && held > wanted
}
