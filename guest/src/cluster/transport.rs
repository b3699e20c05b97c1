//! Runs `kube::Client` over `wasi:http`.

use std::pin::pin;

use applycrd_core::model::api_error::{ApiError, Reason};
use http_body_util::Full;
use kube::client::Body;
use wstd::http::ErrorCode;

/// Makes a path into a URL on the host name `cluster`. The guest does not know where the cluster
/// is: the host's gate takes this name to mean it, and refuses any other.
pub fn address(path: &http::Uri) -> Result<http::Uri, ApiError> {
    format!("https://cluster{path}")
        .parse()
        .map_err(|error| ApiError::new(Reason::Rejected, error))
}

/// Runs the guest's one root future.
pub fn block_on(work: impl Future<Output = ()>) {
    // kube queues requests for a tokio task, while wstd does all the waiting. So tokio gets a turn
    // after each poll.
    let tokio = tokio::runtime::Builder::new_current_thread()
        .build()
        .expect("a runtime without I/O needs nothing");
    let _entered = tokio.enter();
    let mut work = pin!(work);
    wstd::runtime::block_on(std::future::poll_fn(|context| {
        let poll = work.as_mut().poll(context);
        tokio.block_on(tokio::task::yield_now());
        poll
    }));
}

/// Makes a `kube::Client` whose requests go through the host.
pub fn client() -> kube::Client {
    // kube wants a future that is `Send`. wstd's are not, but the handle of a task is.
    kube::Client::new(
        tower::service_fn(|request| wstd::runtime::spawn(send(request))),
        "default",
    )
}

async fn send(
    request: http::Request<Body>,
) -> Result<http::Response<Full<bytes::Bytes>>, ApiError> {
    let exchange = async {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let body = if body.is_empty() {
            wstd::http::Body::empty()
        } else {
            body.into()
        };
        let (head, mut body) = wstd::http::Client::new()
            .send(http::Request::from_parts(head, body))
            .await?
            .into_parts();
        Ok::<_, wstd::http::Error>(http::Response::from_parts(
            head,
            Full::new(body.bytes_contents().await?),
        ))
    };
    exchange.await.map_err(|error| match error.downcast_ref() {
        Some(ErrorCode::HttpRequestDenied) => {
            ApiError::new(Reason::NotSent, "the host did not send the request")
        }
        Some(ErrorCode::InternalError(Some(cause))) => ApiError::new(Reason::NoAnswer, cause),
        _ => ApiError::new(Reason::NoAnswer, error),
    })
}

/// Takes our error back out of kube's.
pub fn cause(error: kube::Error) -> ApiError {
    match error {
        kube::Error::Service(inner) => match inner.downcast() {
            Ok(ours) => *ours,
            Err(other) => ApiError::new(Reason::NoAnswer, other),
        },
        other => ApiError::new(Reason::NoAnswer, other),
    }
}
