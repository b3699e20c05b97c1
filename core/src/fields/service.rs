//! What the server allocates to a Service, and keeps from one write to the next.

use serde_json::Value;

use super::ownership::Ownership;
use crate::model::api_error::{ApiError, Reason};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::{Strategy, WriteOptions};

const CLUSTER_IP: &[&str] = &["spec", "clusterIP"];

/// The cluster IPs and node ports that a Service names. A dry run does not find out whether they
/// are free.
pub fn addresses(service: &Value) -> Vec<Value> {
    let spec = &service["spec"];
    let ips = spec["clusterIPs"]
        .list()
        .iter()
        .chain([&spec["clusterIP"]])
        .filter(|ip| !matches!(ip.text(), "" | "None"));
    let ports = spec["ports"]
        .list()
        .iter()
        .map(|port| &port["nodePort"])
        .chain([&spec["healthCheckNodePort"]]);
    ips.chain(ports.filter(|port| port.as_i64() > Some(0)))
        .cloned()
        .collect()
}

/// The error for a manifest that makes a headless Service an ordinary one. That needs a new object,
/// but the server does not say so: it copies `clusterIP: None` from the old one.
pub(super) fn unnoticed_immutable_change(
    body: &Value,
    live: &Value,
    writing: &WriteOptions,
) -> Option<ApiError> {
    let id = Identity::of(body);
    let spec = &body["spec"];
    let wants_address = spec["clusterIP"].text().is_empty()
        && spec["clusterIPs"].is_null_or_empty()
        && spec["type"] != "ExternalName";
    let removes_fields = matches!(writing.strategy, Strategy::ServerSide | Strategy::Replace);
    if !id.is("", "Service") || live.at(CLUSTER_IP) != "None" || !wants_address || !removes_fields {
        return None;
    }
    let ownership = Ownership::taking(live, &writing.field_manager, &writing.take_over);
    // Nobody owns the field once kubectl has applied this manifest, to no effect.
    let is_meant = ownership.is_ours(CLUSTER_IP) || writing.may_recreate(&id);
    if !is_meant || ownership.is_theirs(CLUSTER_IP) {
        return None;
    }
    let message =
        "spec.clusterIP: field is immutable: the Service is headless, and its manifest is not";
    Some(ApiError::new(Reason::Immutable, message))
}
