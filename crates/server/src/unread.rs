//! Discards the rest of a body whose request was answered early.
//!
//! Otherwise the connection closes without notice. A client that is still sending then never sees the answer, and one
//! that has kept the connection loses its next request.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use futures_util::StreamExt;
use http_body::{Frame, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::intake::PATIENCE;

pub async fn discard_later(request: Request) -> Request {
    request.map(|body| Body::new(DrainedOnDrop(body)))
}

struct DrainedOnDrop(Body);

impl HttpBody for DrainedOnDrop {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for DrainedOnDrop {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.0.is_end_stream(), Handle::try_current()) {
            let mut parts = mem::take(&mut self.0).into_data_stream();
            runtime.spawn(timeout(PATIENCE, async move { while let Some(Ok(_)) = parts.next().await {} }));
        }
    }
}
