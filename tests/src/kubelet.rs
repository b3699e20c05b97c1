//! Reports on a cluster's pods as a kubelet would, and runs no container.
//!
//! A pod's image decides its status: `crash` exits 1, `missing` cannot be pulled, `never` is never
//! ready, and `slow` takes two seconds. Any other is ready at once, or succeeds if it is not to
//! restart.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::ControlPlane;

/// Registers a node, and reports on pods from a thread until the control plane is dropped.
pub fn start(plane: &Arc<ControlPlane>) -> Result<()> {
    send(
        plane,
        "POST",
        "/api/v1/nodes",
        &json!({"metadata": {"name": "stand-in"}}),
    )?;
    send(
        plane,
        "PATCH",
        "/api/v1/nodes/stand-in",
        &json!({"spec": {"taints": null}}),
    )?;
    let plane = Arc::downgrade(plane);
    std::thread::spawn(move || run(&plane));
    Ok(())
}

fn send(plane: &ControlPlane, method: &str, path: &str, body: &Value) -> Result<Value> {
    let content_type = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    Ok(plane
        .call(
            "admin-0",
            method,
            path,
            &[("Content-Type", content_type)],
            body.as_bytes(),
        )?
        .json())
}

fn run(plane: &Weak<ControlPlane>) {
    let mut known = HashMap::<String, (Instant, Value)>::new();
    while let Some(plane) = plane.upgrade() {
        let pods = send(&plane, "GET", "/api/v1/pods", &Value::Null).unwrap_or_default();
        for pod in pods["items"].as_array().into_iter().flatten() {
            let [uid, namespace, name] = ["uid", "namespace", "name"]
                .map(|key| pod["metadata"][key].as_str().unwrap_or_default());
            let (first_seen, reported) = known
                .entry(uid.into())
                .or_insert((Instant::now(), Value::Null));
            let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
            let patch = json!({"status": status(pod, first_seen.elapsed())});
            if *reported != patch && send(&plane, "PATCH", &path, &patch).is_ok() {
                *reported = patch;
            }
        }
        drop(plane);
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn status(pod: &Value, age: Duration) -> Value {
    let container = &pod["spec"]["containers"][0];
    let since = &pod["metadata"]["creationTimestamp"];
    let ended = |code: u8, reason: &str| {
        let terminated = json!({"exitCode": code, "reason": reason, "finishedAt": since});
        json!({"terminated": terminated})
    };
    let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
    let image = container["image"].as_str().unwrap_or_default();
    let restarts = pod["spec"]["restartPolicy"] == "Always";
    let is_late = image == "never" || image == "slow" && age < Duration::from_secs(2);
    let (phase, is_ready, state) = match image {
        "missing" => ("Pending", false, waiting("ImagePullBackOff")),
        "crash" if restarts => ("Running", false, waiting("CrashLoopBackOff")),
        "crash" => ("Failed", false, ended(1, "Error")),
        _ if is_late || restarts => ("Running", !is_late, json!({"running": {}})),
        _ => ("Succeeded", false, ended(0, "Completed")),
    };
    let ready = json!({
        "type": "Ready",
        "status": if is_ready { "True" } else { "False" },
        "lastTransitionTime": since,
    });
    let report = json!({
        "name": container["name"],
        "image": image,
        "imageID": "",
        "restartCount": 0,
        "ready": is_ready,
        "state": state,
    });
    json!({"phase": phase, "conditions": [ready], "containerStatuses": [report]})
}
