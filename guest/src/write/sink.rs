//! Separates a write from how its requests are sent: for real, or as dry runs.

use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::Request;
use applycrd_core::plan::request::apply::Safeguards;

use crate::cluster::{Cluster, Exchange};

/// Where a [`Writer`](super::Writer) sends its requests.
pub trait RequestSink {
    /// Says which protections, such as a backup, apply to the writes.
    fn safeguards(&self) -> Safeguards;

    /// Sends the request. Returns the server's answer, or why the request was not sent.
    async fn send(&self, cluster: &Cluster, request: &Request) -> Result<Exchange, Problem>;
}

/// Sends each request as a dry run.
pub struct DryRunSink;

impl RequestSink for DryRunSink {
    fn safeguards(&self) -> Safeguards {
        Safeguards::DRY_RUN
    }

    async fn send(&self, cluster: &Cluster, request: &Request) -> Result<Exchange, Problem> {
        Ok(cluster.dry_run(request).await)
    }
}
