//! Fits a manifest to the live object that it will update.

use serde_json::Value;

use super::ownership::{KEEPER, Ownership};
use super::{ca_bundle, filled_in, leftovers, membership, service};
use crate::crd::convert;
use crate::input::applyset;
use crate::input::manifest::Object;
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::api_error::ApiError;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Sample};

const CONVERSION: &[&str] = &["spec", "conversion", "strategy"];
const WEBHOOK_FIELDS: [&str; 3] = ["webhook", "webhookClientConfig", "conversionReviewVersions"];

/// The fields that the server or a controller fills in, and that a replace must keep. Each entry is
/// a kind and a path.
const ASSIGNED: &[(&str, &[&str])] = &[
    ("Service", &["spec", "clusterIP"]),
    ("Service", &["spec", "clusterIPs"]),
    ("PersistentVolumeClaim", &["spec", "volumeName"]),
    ("PersistentVolumeClaim", &["spec", "storageClassName"]),
    (
        "PersistentVolumeClaim",
        &["metadata", "annotations", "pv.kubernetes.io/bind-completed"],
    ),
    (
        "PersistentVolumeClaim",
        &[
            "metadata",
            "annotations",
            "pv.kubernetes.io/bound-by-controller",
        ],
    ),
    ("PersistentVolume", &["spec", "claimRef"]),
    ("ServiceAccount", &["secrets"]),
    (
        "Deployment",
        &[
            "metadata",
            "annotations",
            "deployment.kubernetes.io/revision",
        ],
    ),
    ("Pod", &["spec", "nodeName"]),
    ("Pod", &["spec", "priority"]),
    ("Pod", &["spec", "preemptionPolicy"]),
    ("Job", &["spec", "selector"]),
    (
        "Job",
        &["spec", "template", "metadata", "labels", "controller-uid"],
    ),
    (
        "Job",
        &["spec", "template", "metadata", "labels", "job-name"],
    ),
    (
        "Job",
        &[
            "spec",
            "template",
            "metadata",
            "labels",
            "batch.kubernetes.io/controller-uid",
        ],
    ),
    (
        "Job",
        &[
            "spec",
            "template",
            "metadata",
            "labels",
            "batch.kubernetes.io/job-name",
        ],
    ),
];

/// A manifest that is ready to be written over a live object.
pub struct Update {
    /// The manifest as it will be sent.
    pub body: Value,
    /// Who will own which fields when the write is sent. Only a server-side apply has this.
    pub ownership: Option<Ownership>,
    /// Whether `body` is right only for these live values, which someone else may change at any moment.
    pub depends_on_live: bool,
    /// Why the change cannot be made, where the server would accept it and do nothing.
    pub rejection: Option<ApiError>,
}

impl Update {
    /// Returns a warning if fields that the manifest no longer has will stay, because another
    /// manager owns them too.
    pub fn staying_fields(&self, object: &Object) -> Option<Problem> {
        let ownership = self.ownership.as_ref()?;
        // The empty values of a Secret are in its manifest, though they may not be sent.
        let written = if object.id.is("", "Secret") {
            &object.value()
        } else {
            &self.body
        };
        // After a change of --field-manager, the earlier manifest's fields are still the old name's.
        let is_first_apply = ownership.ours.is_null() && !object.is_from_backup();
        let (fields, mut managers) = if is_first_apply {
            ownership.applied_only_by_others(written)
        } else {
            ownership.staying(written)
        };
        // Kubernetes itself keeps them up, as after a restore from a backup.
        managers.retain(|name| !matches!(*name, "kube-controller-manager" | "kube-apiserver"));
        let (what, owns) = if is_first_apply {
            ("keeps fields that its manifest lacks", "has applied")
        } else {
            ("keeps fields that left its manifest", "also owns")
        };
        let cause = format!("{} {owns} {fields}", Sample::from_iter(&managers));
        let flag = applyset::take_over_flag(managers.first()?);
        let hint = format!(
            "remove them with the tool that owns them; \
            or, if it is retired, add {flag} to own all that it owns"
        );
        Some(object.warning(what).cause(cause).hint(hint))
    }
}

/// Fits a manifest to the live object, so that writing it keeps what must stay and removes what
/// must go.
pub fn prepare(mut body: Value, live: &Value, writing: &WriteOptions) -> Update {
    let strategy = writing.strategy;
    let mut ownership = if strategy == Strategy::ServerSide {
        Some(Ownership::taking(
            live,
            &writing.field_manager,
            &writing.take_over,
        ))
    } else {
        None
    };
    ca_bundle::keep_live(&mut body, live, ownership.as_ref());
    if writing.restores {
        membership::keep_listed(&mut body, live);
        keep_live_uids(&mut body, live);
    } else if writing.set_id.is_none() {
        membership::keep_label(&mut body, live, &writing.field_manager, ownership.as_mut());
    }
    let id = Identity::of(&body);
    let mut depends_on_live = false;
    if id.is("", "Secret") && filled_in::has_empty_value(&body) {
        filled_in::keep_secret_values(&mut body, live, writing, ownership.as_mut());
        depends_on_live = true;
    }
    if writing.is_autoscaled {
        depends_on_live |= filled_in::keep_replicas(&mut body, live, writing, ownership.as_ref());
    }
    if id.is_crd() {
        // A CRD born as v1beta1 would keep pruning off for ever, since v1 manifests do not mention
        // it.
        if live["spec"]["preserveUnknownFields"] == true && !convert::keeps_unknown_fields(&body) {
            body.set(&["spec", "preserveUnknownFields"], false.into());
        }
        if live.at(CONVERSION) == "Webhook" && body.at(CONVERSION) != "Webhook" {
            switch_webhook_off(&mut body, strategy, ownership.as_mut(), writing.forces(&id));
        }
    }
    let rejection = service::unnoticed_immutable_change(&body, live, writing);
    if let Some(ownership) = &mut ownership {
        // The mark may be all that stands between the CRD's objects and the upgrade that follows.
        let mark = ["metadata", "annotations", HELM_RESOURCE_POLICY];
        if writing.helm_release.is_some() && body.at(&mark).is_null() {
            ownership.hand_over(&mark, live, KEEPER);
        }
        leftovers::claim(&mut body, live, ownership);
    } else if strategy == Strategy::Merge
        && let Some(path) = leftovers::rolling_update(&body, live)
        && !Ownership::of(live, &writing.field_manager).is_theirs(&path)
    {
        body.set(&path, Value::Null);
    }
    match strategy {
        Strategy::Replace => {
            keep_finalizers(&mut body, live);
            keep_assigned(&mut body, live, &id);
            expect_version(&mut body, live);
        }
        Strategy::Merge if body["metadata"].get("finalizers").is_some() => {
            keep_finalizers(&mut body, live);
            expect_version(&mut body, live);
        }
        _ => {}
    }
    Update {
        body,
        ownership,
        depends_on_live,
        rejection,
    }
}

/// Copies the live `ownerReferences`, and a PersistentVolume's `claimRef`, into a copy from a
/// backup. The copy names no UIDs, since they may be stale, and without them the live object would
/// lose its owner or its claim.
fn keep_live_uids(copy: &mut Value, live: &Value) {
    let is_bound =
        Identity::of(copy).is("", "PersistentVolume") && live["status"]["phase"] != "Released";
    let mut keep = |path: &[&str]| {
        if !live.at(path).is_null() {
            copy.set(path, live.at(path).clone());
        }
    };
    keep(&["metadata", "ownerReferences"]);
    if is_bound {
        keep(&["spec", "claimRef"]);
    }
}

/// Removes the empty `rules` of an aggregated ClusterRole, which a controller fills. Writing the
/// usual `rules: []` would conflict with the controller, or take away every right that the role
/// grants until it has caught up.
pub fn drop_placeholder_rules(role: &mut Value) {
    if is_aggregated(role) && role["rules"].is_null_or_empty() {
        role.unset(&["rules"]);
    }
}

fn is_aggregated(role: &Value) -> bool {
    role["aggregationRule"].is_object()
}

/// Makes the write remove a CRD's conversion webhook settings too. The server refuses them without
/// the `Webhook` strategy, and a CA injector may own some of them.
fn switch_webhook_off(
    body: &mut Value,
    strategy: Strategy,
    ownership: Option<&mut Ownership>,
    force: bool,
) {
    let explicit = !body.at(CONVERSION).is_null();
    if let Some(ownership) = ownership {
        if explicit && force || ownership.is_ours(CONVERSION) && !ownership.is_theirs(CONVERSION) {
            for field in WEBHOOK_FIELDS {
                ownership.take(&["spec", "conversion", field]);
            }
        }
    } else if strategy == Strategy::Merge && explicit {
        for field in WEBHOOK_FIELDS {
            body.set(&["spec", "conversion", field], Value::Null);
        }
    }
}

/// Makes the manifest list the live finalizers, followed by its own new ones.
fn keep_finalizers(body: &mut Value, live: &Value) {
    let live_finalizers = Metadata::of(live).finalizers();
    let mut finalizers = live_finalizers.to_vec();
    for name in Metadata::of(body).finalizers() {
        if !live_finalizers.contains(name) {
            finalizers.push(name.clone());
        }
    }
    if !finalizers.is_empty() {
        body.set(&["metadata", "finalizers"], finalizers.into());
    }
}

/// Copies into a replacement what the cluster has filled in and the manifest leaves empty.
fn keep_assigned(body: &mut Value, live: &Value, id: &Identity) {
    let mut paths: Vec<&[&str]> = Vec::new();
    if matches!(id.group(), "" | "apps" | "batch") && body["spec"]["type"] != "ExternalName" {
        let of_this_kind = ASSIGNED.iter().filter(|(kind, _)| *kind == id.kind);
        paths.extend(of_this_kind.map(|(_, path)| *path));
    }
    if is_aggregated(body) {
        paths.push(&["rules"]);
    }
    paths.push(&["status"]);
    for path in paths {
        if (body.at(path).is_null_or_empty() || body.at(path) == "") && !live.at(path).is_null() {
            body.set(path, live.at(path).clone());
        }
    }
}

/// Makes the write fail if the object has changed since it was read. A manifest's own precondition
/// stands.
pub fn expect_version(body: &mut Value, live: &Value) {
    const PATH: &[&str] = &["metadata", "resourceVersion"];
    if body.at(PATH).text().is_empty() {
        body.set(PATH, live.at(PATH).clone());
    }
}
