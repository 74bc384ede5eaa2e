//! Which path leads where.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Path, Request, State, rejection::PathRejection};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{Next, from_fn, from_fn_with_state, map_request};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use chaski_api::{FaultKind, ROUTES, Service};
use prometheus_client::encoding::prometheus_text;
use tracing::Instrument;

use crate::answer::answer;
use crate::driver::Queue;
use crate::intake::Intake;
use crate::media::Media;
use crate::render::RENDERS;
use crate::response::{Json, REQUEST_IDS, Refusal, shape_refusal};
use crate::upload::{self, Airtime};
use crate::{Options, access, openapi, page, unread};

/// What there is once the model is loaded.
pub struct Ready {
    pub service: Arc<Service>,
    pub intake: Intake,
    pub airtime: Airtime,
    pub media: Media,
    pub queue: Queue,
}

type Shared = State<Arc<OnceLock<Ready>>>;

pub fn router(options: &Options, is_local: bool, ready: Arc<OnceLock<Ready>>) -> Router {
    let mut keyed =
        Router::new().route("/metrics", get(metrics)).route("/slots", get(slots)).route("/v1/models/{*id}", get(model));
    for route in &ROUTES {
        let handler = async move |State(slot): Shared, request: Request| match route.is_upload() {
            true => upload::answer(loaded(&slot)?, route, request).await,
            false => answer(loaded(&slot)?, route, request).await,
        };
        let method = if route.request.is_some() { post(handler) } else { get(handler) };
        keyed = route.paths.iter().fold(keyed, |router, path| router.route(path, method.clone()));
    }
    for render in &RENDERS {
        let handler = async move |State(slot): Shared, request: Request| render.answer(loaded(&slot)?, request).await;
        keyed = keyed.route(&render.path(), post(handler));
    }
    let access = Arc::new(options.access.clone());
    let description = openapi::document(&options.prefix).to_string();
    let mut router = keyed
        .route_layer(from_fn_with_state(access.clone(), access::check_key))
        .route("/health", get(health))
        .route("/v1/health", get(health))
        .route("/openapi.json", get(Json(description)))
        .merge(if options.has_page { page::router() } else { Router::new() })
        .method_not_allowed_fallback(async || {
            Refusal(FaultKind::MethodNotAllowed.because("this path takes another method"))
        });
    if !options.prefix.is_empty() {
        // The page's links are relative, so its address must end in a slash.
        let folder = format!("{}/", options.prefix);
        router = Router::new().nest(&folder, router).route(&options.prefix, get(Redirect::temporary(&folder)));
    }
    router
        .fallback(async || Refusal(FaultKind::NotFound.because("no such path; /openapi.json lists them")))
        .layer(access::cors(access.clone()))
        .layer(from_fn_with_state((access, is_local), access::check_site))
        .layer(from_fn_with_state(options.prefix.clone(), shape_refusal))
        .layer(from_fn(name_request))
        .layer(map_request(unread::discard_later))
        .with_state(ready)
}

/// Gives a request an id, in the log and in the headers.
async fn name_request(request: Request, next: Next) -> impl IntoResponse {
    let id = format!("req_{:016x}", RandomState::new().hash_one(0));
    let response = next.run(request).instrument(tracing::info_span!("request", %id)).await;
    (REQUEST_IDS.map(|name| (name, id.clone())), response)
}

fn loaded(slot: &OnceLock<Ready>) -> Result<&Ready, Refusal> {
    slot.get().ok_or_else(|| Refusal(FaultKind::Unavailable.because("Loading model")))
}

async fn health(State(slot): Shared) -> Result<Json, Refusal> {
    loaded(&slot)?.queue.health()?;
    Ok(Json(r#"{"status":"ok"}"#.to_owned()))
}

async fn model(State(slot): Shared, id: Result<Path<String>, PathRejection>) -> Result<Json, Refusal> {
    let Path(id) = id.map_err(|cause| FaultKind::BadRequest.because(cause))?;
    Ok(Json(loaded(&slot)?.service.model(&id)?))
}

async fn slots(State(slot): Shared, uri: Uri) -> Result<Json, Refusal> {
    let Ready { service, queue, .. } = loaded(&slot)?;
    let running = queue.metrics().occupancy.running;
    Ok(Json(service.slots(running, uri.query().unwrap_or_default())?))
}

async fn metrics(State(slot): Shared) -> Result<impl IntoResponse, Refusal> {
    let Ready { service, queue, .. } = loaded(&slot)?;
    let metrics = queue.metrics().clone();
    let start = [("process-start-time-unix", service.started())];
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], start, metrics.to_text(service)))
}
