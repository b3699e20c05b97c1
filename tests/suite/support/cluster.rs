//! Looks at the cluster, and changes it, without the plugin.

use std::sync::{Arc, Once};

use super::{Bench, Request, Response, Value, eventually, json, web};

/// Its requests are not in the server's audit log.
const OBSERVER: &str = "admin-0";

pub fn path_of(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (api_version, kind) = (
        text(&object["apiVersion"]),
        text(&object["kind"]).to_lowercase(),
    );
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with("ss") => format!("{kind}es"),
        None => format!("{}s", kind.trim_end_matches('s')),
    };
    let name = text(&object["metadata"]["name"]);
    format!(
        "/{root}/{api_version}{scope}/{plural}/{}",
        percent_encoding::utf8_percent_encode(&name, percent_encoding::NON_ALPHANUMERIC)
    )
}

impl Bench {
    /// `suffix` is a subresource or a query.
    pub fn send(
        &self,
        method: &str,
        content_type: &str,
        object: &Value,
        suffix: &str,
        body: &Value,
    ) -> Response {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let path = path_of(object) + suffix;
        self.plane()
            .call(
                OBSERVER,
                method,
                &path,
                &[("Content-Type", content_type)],
                body.as_bytes(),
            )
            .unwrap()
    }

    pub fn server_side_apply(&self, object: &Value, query: &str) -> Response {
        self.send(
            "PATCH",
            "application/apply-patch+yaml",
            object,
            &format!("?{query}"),
            object,
        )
    }

    /// Applies each object as `kubectl apply --server-side` would, waiting until its kind is served.
    pub fn given(&self, objects: &[Value]) {
        self.given_by("kubectl", objects);
    }

    pub fn given_by(&self, manager: &str, objects: &[Value]) {
        for object in objects {
            eventually(|| {
                let response = self.server_side_apply(object, &format!("fieldManager={manager}"));
                assert!(
                    matches!(response.status, 200 | 201 | 404 | 500),
                    "{}",
                    response.json()
                );
                response.status < 300
            });
            if object["kind"] == "CustomResourceDefinition" {
                eventually(|| {
                    self.get(object)["status"]["conditions"]
                        .to_string()
                        .contains("InitialNamesAccepted")
                });
            }
        }
    }

    /// Patches as a controller would.
    pub fn patch(&self, object: &Value, patch: Value) {
        let response = self.send(
            "PATCH",
            "application/merge-patch+json",
            object,
            "?fieldManager=controller",
            &patch,
        );
        assert_eq!(response.status, 200, "{}", response.json());
    }

    /// Writes the status, given as YAML, through its subresource.
    pub fn patch_status(&self, object: &Value, status: &str) {
        let patch = json!({"status": super::yaml(status)});
        let response = self.send(
            "PATCH",
            "application/merge-patch+json",
            object,
            "/status",
            &patch,
        );
        assert_eq!(response.status, 200, "{}", response.json());
    }

    pub fn remove(&self, object: &Value) {
        assert!(
            self.send("DELETE", "application/json", object, "", &Value::Null)
                .status
                < 300
        );
    }

    /// The live object, or null.
    pub fn get(&self, object: &Value) -> Value {
        let response = self.send("GET", "application/json", object, "", &Value::Null);
        assert!(matches!(response.status, 200 | 404), "{}", response.json());
        if response.status == 200 {
            response.json()
        } else {
            Value::Null
        }
    }

    pub fn has(&self, object: &Value) -> bool {
        !self.get(object).is_null()
    }

    /// This user's requests, from the API server's own audit log.
    pub fn requests(&self) -> Vec<Value> {
        self.plane().audited(&self.user).unwrap()
    }

    /// The paths of this user's writes that were not dry runs or access reviews.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.requests().into_iter().filter(|event| {
            !["get", "list", "watch"]
                .map(Value::from)
                .contains(&event["verb"])
        });
        let uris = writes.map(|event| event["requestURI"].as_str().unwrap().to_owned());
        let stored = uris.filter(|uri| {
            !uri.contains("dryRun=All") && !uri.contains("/selfsubjectaccessreviews")
        });
        stored
            .map(|uri| uri.split('?').next().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn without_writes<T>(&self, action: impl FnOnce() -> T) -> T {
        let before = self.writes().len();
        let result = action();
        assert_eq!(self.writes()[before..], [""; 0]);
        result
    }

    /// The same bench for a user who has only these RBAC rules.
    pub fn limited_to(&self, rules: Value) -> Self {
        let mut limited = self.clone();
        limited.user = self.user.replace("admin", "nobody");
        let head = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": self.ns}});
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": self.ns}, "subjects": [{"kind": "User", "name": limited.user}]});
        self.given(&[
            super::with(head("ClusterRole"), json!({"rules": rules})),
            super::with(head("ClusterRoleBinding"), binding),
        ]);
        let limited = limited.kubeconfig(|_, _| {});
        let first = |key: &str| rules[0][key][0].as_str().unwrap().to_owned();
        eventually(|| {
            limited
                .kubectl(&format!(
                    "auth can-i {} {}.{}",
                    first("verbs"),
                    first("resources"),
                    first("apiGroups")
                ))
                .status
                == Some(0)
        });
        limited
    }

    /// Passes a request to the real server, as this user.
    pub fn forward(&self, request: &Request) -> Option<Response> {
        self.forward_to(self.plane().ports[0], request)
    }

    pub fn forward_to(&self, port: u16, request: &Request) -> Option<Response> {
        let headers: Vec<_> = ["Accept", "Content-Type"]
            .into_iter()
            .filter_map(|name| Some((name, request.header(name)?)))
            .collect();
        self.plane()
            .call_at(
                port,
                &self.user,
                &request.method,
                &request.path,
                &headers,
                &request.body,
            )
            .ok()
    }

    /// The same bench, where `act` happens just before the first request that meets `condition`.
    pub fn before_first(
        &self,
        condition: fn(&Request) -> bool,
        act: impl Fn(&Bench) + Send + Sync + 'static,
    ) -> Self {
        let once = Once::new();
        self.through(move |b, request| {
            if condition(request) {
                once.call_once(|| act(b));
            }
            b.forward(request)
        })
    }

    /// `object`, with `owner` as its owner.
    pub fn owned_by(&self, owner: &Value, object: Value) -> Value {
        let (metadata, version, kind) = (
            &self.get(owner)["metadata"],
            &owner["apiVersion"],
            &owner["kind"],
        );
        let reference = json!({"apiVersion": version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
        super::with(
            object,
            json!({"metadata": {"ownerReferences": [reference]}}),
        )
    }

    /// Whether it exists and is not being deleted.
    pub fn is_alive(&self, object: &Value) -> bool {
        self.has(object) && self.get(object)["metadata"]["deletionTimestamp"].is_null()
    }

    /// The same bench behind a proxy. The rule answers, forwards with the bench that it is given, or hangs up with none.
    pub fn through(
        &self,
        rule: impl Fn(&Bench, &Request) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let direct = Arc::new(self.clone());
        let url = web::http(move |request| rule(&direct, request));
        self.kubeconfig(|cluster, _| cluster["server"] = url.into())
    }
}
