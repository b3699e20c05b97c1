//! What the server's Go code does to a built-in kind, and its OpenAPI document does not say: which
//! zero values it leaves out, and which defaults it fills in.
//!
//! A field that is missing here shows in a prediction as a change that the server would not make.
//! It never hides one.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::model::json::Json;

/// A field of a built-in kind. The name of a list also stands for its items.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub kind: &'a str,
    pub parent: &'a str,
    pub name: &'a str,
}

/// Entries of the form `field`, `parent.field` or `Kind:parent.field`, each with any value after `=`.
struct Table(HashMap<&'static str, &'static str>);

impl Table {
    fn of(entries: &'static str) -> Self {
        let pairs = entries
            .split_whitespace()
            .map(|entry| entry.split_once('=').unwrap_or((entry, "")));
        Self(pairs.collect())
    }

    /// The value of the most specific entry for the field.
    fn get(&self, Field { kind, parent, name }: Field) -> Option<&'static str> {
        let keys = [
            format!("{kind}:{parent}.{name}"),
            format!("{parent}.{name}"),
            name.to_owned(),
        ];
        keys.iter()
            .find_map(|key| self.0.get(key.as_str()).copied())
    }
}

/// The numbers and booleans that are not stored when they are zero. All others are pointers.
static OMITTED_ZEROES: LazyLock<Table> = LazyLock::new(|| {
    Table::of(
        "chapAuthDiscovery chapAuthSession clusterScope failureThreshold globalDefault \
    healthCheckNodePort hostIPC hostNetwork hostPID hostPort initialDelaySeconds minReadySeconds \
    nodePort number paused preserveUnknownFields publishNotReadyAddresses sslEnabled stdin stdinOnce \
    successThreshold targetPort tty unschedulable insecureSkipTLSVerify exactly.count Event:.count \
    volumeMounts.readOnly persistentVolumeClaim.readOnly nfs.readOnly PersistentVolume:csi.readOnly \
    livenessProbe.timeoutSeconds readinessProbe.timeoutSeconds startupProbe.timeoutSeconds \
    livenessProbe.periodSeconds readinessProbe.periodSeconds startupProbe.periodSeconds",
    )
});

/// The strings that are stored even when they are empty, since they are pointers.
static STORED_EMPTY_STRINGS: LazyLock<Table> = LazyLock::new(|| {
    Table::of(
        "appProtocol holderIdentity ingressClassName loadBalancerClass localhostProfile managedBy \
    runtimeClassName timeZone volumeAttributesClassName hostPath.type options.value service.path \
    grpc.service csi.fsType local.fsType dataSource.apiGroup dataSourceRef.apiGroup \
    PersistentVolumeClaim:spec.storageClassName StatefulSet:spec.storageClassName \
    EndpointSlice:ports.name",
    )
});

/// Defaults, as JSON. One of `{}` gets the defaults of its own fields, and `*` keeps the live value.
static DEFAULTS: LazyLock<Table> = LazyLock::new(|| {
    Table::of(
        r#"protocol="TCP" terminationMessagePath="/dev/termination-log" terminationMessagePolicy="File"
    dnsPolicy="ClusterFirst" spec.restartPolicy="Always" schedulerName="default-scheduler"
    spec.securityContext={} spec.terminationGracePeriodSeconds=30 Pod:spec.enableServiceLinks=true
    containers.resources={} initContainers.resources={} successThreshold=1 failureThreshold=3
    livenessProbe.timeoutSeconds=1 readinessProbe.timeoutSeconds=1 startupProbe.timeoutSeconds=1
    livenessProbe.periodSeconds=10 readinessProbe.periodSeconds=10 startupProbe.periodSeconds=10
    httpGet.scheme="HTTP" httpGet.path="/" grpc.service="" fieldRef.apiVersion="v1" divisor="0"
    defaultMode=420 serviceAccountToken.expirationSeconds=3600 hostPath.type="" creationTimestamp=null

    spec.replicas=1 revisionHistoryLimit=10 progressDeadlineSeconds=600 spec.strategy={}
    spec.updateStrategy={} strategy.type="RollingUpdate" updateStrategy.type="RollingUpdate"
    rollingUpdate={} Deployment:rollingUpdate.maxSurge="25%" Deployment:rollingUpdate.maxUnavailable="25%"
    DaemonSet:rollingUpdate.maxSurge=0 DaemonSet:rollingUpdate.maxUnavailable=1 rollingUpdate.partition=0
    podManagementPolicy="OrderedReady" persistentVolumeClaimRetentionPolicy={} whenDeleted="Retain"
    whenScaled="Retain" volumeClaimTemplates.apiVersion="v1" volumeClaimTemplates.status={}
    volumeClaimTemplates.kind="PersistentVolumeClaim" status.phase="Pending" volumeMode="Filesystem"

    Job:spec.completions=1 Job:spec.parallelism=1 Job:spec.backoffLimit=6 Job:spec.suspend=false
    Job:spec.completionMode="NonIndexed" Job:spec.manualSelector=false Job:spec.podReplacementPolicy=*
    concurrencyPolicy="Allow"
    successfulJobsHistoryLimit=3 failedJobsHistoryLimit=1 CronJob:spec.suspend=false minReplicas=1

    Service:spec.type="ClusterIP" sessionAffinity="None" internalTrafficPolicy="Cluster"
    Service:spec.clusterIP=* Service:spec.clusterIPs=* Service:spec.ipFamilies=*
    Service:spec.ipFamilyPolicy=* Secret:.type="Opaque" endpoints.conditions={} EndpointSlice:ports.name=""

    failurePolicy="Fail" matchPolicy="Equivalent" reinvocationPolicy="Never" webhooks.timeoutSeconds=10
    webhooks.namespaceSelector={} webhooks.objectSelector={} matchConstraints.namespaceSelector={}
    matchConstraints.objectSelector={} matchResources.namespaceSelector={} matchResources.objectSelector={}
    rules.scope="*" resourceRules.scope="*" excludeResourceRules.scope="*" service.port=443
    roleRef.apiGroup="rbac.authorization.k8s.io" subjects.apiGroup="rbac.authorization.k8s.io"

    spec.conversion={} conversion.strategy="None" reclaimPolicy="Delete" volumeBindingMode="Immediate"
    persistentVolumeReclaimPolicy="Retain" preemptionPolicy="PreemptLowerPriority"
    allocationMode="ExactCount" exactly.count=1 attachRequired=true lendablePercent=0"#,
    )
});

impl Field<'_> {
    /// Whether the server leaves out this zero: false, 0 or an empty string.
    pub fn omits(self, zero: &Value) -> bool {
        if zero.is_string() {
            STORED_EMPTY_STRINGS.get(self).is_none()
        } else {
            OMITTED_ZEROES.get(self).is_some()
        }
    }

    /// What the server puts here when nothing is written, if that is known. `siblings` is the object
    /// that lacks the field, and `live` the value that it has now.
    pub fn default(self, siblings: &Value, live: &Value) -> Option<Value> {
        match (self.parent, self.name) {
            (_, "imagePullPolicy") => Some(pull_policy(siblings["image"].text()).into()),
            ("ports", "targetPort") => Some(siblings["port"].clone()),
            ("spec", "serviceAccount") => siblings.get("serviceAccountName").cloned(),
            ("ports", "nodePort") => Some(live.clone()),
            ("spec", "externalTrafficPolicy") => Some("Cluster".into()),
            (_, "rollingUpdate") if !matches!(siblings["type"].text(), "" | "RollingUpdate") => {
                None
            }
            // A LimitRange takes its defaults from its bounds.
            ("limits", "default" | "defaultRequest") => {
                let mut bounds = ["max", "min", "default"]
                    .into_iter()
                    .filter(|bound| *bound != self.name);
                bounds
                    .find_map(|bound| siblings.get(bound).filter(|bound| *bound == live))
                    .cloned()
            }
            _ => match DEFAULTS.get(self)? {
                "*" => Some(live.clone()),
                json => serde_json::from_str(json).ok(),
            },
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name
        .rsplit('/')
        .next()
        .and_then(|last| last.split_once(':'));
    match tag {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}
