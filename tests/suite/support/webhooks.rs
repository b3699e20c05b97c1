//! Real webhooks on loopback, for the API server to call.

use super::*;

impl Bench {
    /// A `clientConfig` for a server that answers each review's request. It hangs up where the answer is none.
    pub fn webhook(
        &self,
        answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Value {
        let url = web::https(
            &self.plane().authority.issue("webhook").unwrap(),
            move |request| {
                let review: Value = serde_json::from_slice(&request.body).unwrap();
                let response = with(
                    answer(&review["request"])?,
                    json!({"uid": review["request"]["uid"]}),
                );
                Some(Response::new(
                    200,
                    with(review, json!({"request": null, "response": response})).to_string(),
                ))
            },
        );
        json!({"url": url.unwrap(), "caBundle": base64(self.plane().authority.identity().certificate)})
    }

    /// A configuration that has the server ask about one group's objects in this bench's namespace.
    pub fn admission(
        &self,
        group: &str,
        operation: &str,
        answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Value {
        let hook = json!({
            "name": self.group, "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": self.webhook(answer),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.ns}},
            "rules": [{"operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "resources": ["*"], "scope": "Namespaced"}],
        });
        self.global(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            json!({"webhooks": [hook]}),
        )
    }

    /// Has a webhook deny `UPDATE` or `DELETE` with the very answer that a missing `object` would get.
    pub fn deny_with_404(&self, operation: &str, object: &Value) {
        let kind = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let status = json!({"code": 404, "reason": "NotFound", "message": "gone", "details": {"kind": kind, "name": object["metadata"]["name"]}});
        let group = object["apiVersion"]
            .as_str()
            .unwrap()
            .split_once('/')
            .map_or("", |(group, _)| group);
        self.given(&[self.admission(group, operation, move |_| {
            Some(json!({"allowed": false, "status": status}))
        })]);
        let (method, content_type) = if operation == "DELETE" {
            ("DELETE", "application/json")
        } else {
            ("PATCH", "application/merge-patch+json")
        };
        eventually(|| {
            self.send(
                method,
                content_type,
                object,
                "?dryRun=All",
                &json!({"dryRun": ["All"]}),
            )
            .status
                == 404
        });
    }
}
