//! A client transport that calls the router directly, for requests made before the sockets are served.

use std::pin::Pin;

use axum::body::{Body, to_bytes};
use axum::{BoxError, Router, http};
use pubscope_client::transport::{Failure, Reply, Request, Transport};
use tower::ServiceExt;

pub struct InProcessTransport(pub Router);

impl InProcessTransport {
    async fn call_router(&self, request: Request<'_>) -> Result<Reply, BoxError> {
        let request = http::Request::builder()
            .method(request.method)
            .uri(request.url)
            .header(http::header::USER_AGENT, "pubscope")
            .body(Body::from(request.body))?;
        let response = self.0.clone().oneshot(request).await?;
        let status = response.status().as_u16();
        let body = to_bytes(response.into_body(), usize::MAX).await?;
        Ok(Reply { status, body })
    }
}

impl Transport for InProcessTransport {
    fn send<'a>(&'a self, request: Request<'a>) -> Pin<Box<dyn Future<Output = Result<Reply, Failure>> + Send + 'a>> {
        Box::pin(async move { self.call_router(request).await.map_err(|error| Failure(error.to_string())) })
    }
}
