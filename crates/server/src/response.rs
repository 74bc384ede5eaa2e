//! Whole answers and faults, as responses.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use chaski_api::{Fault, FaultKind, ROUTES, Route};

pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");
/// Where OpenAI's and Anthropic's libraries look for a request's id.
pub const REQUEST_IDS: [HeaderName; 2] =
    [HeaderName::from_static("x-request-id"), HeaderName::from_static("request-id")];

/// A body that is JSON already.
#[derive(Clone)]
pub struct Json(pub String);

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json; charset=utf-8")], self.0).into_response()
    }
}

/// A fault as a response.
pub struct Refusal(pub Fault);

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.kind.status().0).expect("every kind has a real status");
        let advice = match self.0.kind {
            FaultKind::TooManyRequests | FaultKind::Unavailable => Some([(RETRY_AFTER, "1")]),
            FaultKind::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer")]),
            FaultKind::RequestTimeout => Some([(CONNECTION, "close")]),
            // OpenAI's and Anthropic's libraries would try any status from 500 on again.
            FaultKind::NotImplemented => Some([(SHOULD_RETRY, "false")]),
            _ => None,
        };
        tracing::info!(status = status.as_u16(), cause = ?self.0.to_string(), "refused a request");
        let body = Json(self.0.to_json());
        (status, advice, Extension(self.0), body).into_response()
    }
}

/// Gives a refusal the shape that the path's API has, whichever layer it comes from.
pub async fn shape_refusal(State(prefix): State<String>, request: Request, next: Next) -> Response {
    let path = request.uri().path().strip_prefix(&prefix).unwrap_or_default();
    let api = ROUTES.iter().find(|route| route.paths.contains(&path)).map(Route::api).unwrap_or_default();
    let mut response = next.run(request).await;
    if let Some(fault) = response.extensions_mut().remove::<Fault>() {
        response.headers_mut().remove(CONTENT_LENGTH);
        *response.body_mut() = api.error_body(&fault).into();
    }
    response
}
