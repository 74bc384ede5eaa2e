//! Carries one request to the service and the engine, and its answer back.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use chaski_api::{Answer, Api, Arrival, Call, Fault, FaultKind, ROUTES, Route, Wording};
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;

use crate::driver::Ticket;
use crate::routes::Ready;

const MAX_BYTES: usize = 16 << 20;
/// A chat sends all its photos again with each turn.
const MAX_BYTES_WITH_MEDIA: usize = 64 << 20;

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

/// When the client leaves, this future or the stream that it returned is dropped, and with it the ticket.
pub async fn answer(ready: &Ready, route: &'static Route, request: Request) -> Result<Response, Refusal> {
    if route.is_upload() {
        return crate::upload::answer(ready, route, request).await;
    }
    let takes_media = route.takes_media() && !ready.service.modalities().is_empty();
    let max_bytes = if takes_media { MAX_BYTES_WITH_MEDIA } else { MAX_BYTES };
    let (service, body) = (ready.service.clone(), ready.intake.read(request.into_body(), max_bytes).await?);
    let (body_len, mut place) = (body.bytes().len(), None);
    let prepare = move || service.answer(route, body.bytes(), &arrival());
    let (mut answer, wording) = if route.request.is_some() { off_thread(prepare).await? } else { prepare() }?;
    let (tasks, mut call) = loop {
        match answer {
            Answer::Ready(body) => return Ok(Json(body).into_response()),
            Answer::Pending(tasks, call) => break (tasks, call),
            // The place comes first, so that nothing is fetched or decoded for a full queue.
            Answer::Decoding(decoding) => {
                let share = &mut place.insert(ready.queue.admit()?).share;
                answer = ready.media.decode(decoding, body_len, share).await.map_err(|fault| wording.reword(fault))?;
            }
        }
    };
    let tokens: usize = tasks.iter().map(|task| task.tokens().len()).sum();
    tracing::info!(path = route.paths[0], sequences = tasks.len(), tokens, "took a request");
    let place = place.map_or_else(|| ready.queue.admit(), Ok)?;
    let mut ticket = ready.queue.submit(place.into(), tasks)?;
    if call.is_streamed() {
        return Ok(events(route.api(), wording, call, ticket));
    }
    while !call.is_done() {
        advance(&mut call, &mut ticket).await?;
    }
    Ok(Json(off_thread(|| call.finish().concat()).await?).into_response())
}

fn events(api: Api, wording: Wording, call: Call, ticket: Ticket) -> Response {
    let chunks = stream::unfold(Some((call, ticket, wording, 0)), async |state| {
        let (mut call, mut ticket, wording, sent) = state?;
        Some(match advance(&mut call, &mut ticket).await {
            Ok(chunks) if call.is_done() => ([chunks, call.finish()].concat(), None),
            Ok(chunks) => {
                let sent = sent + chunks.len();
                (chunks, Some((call, ticket, wording, sent)))
            }
            Err(fault) => (wording.last_chunks(&fault, sent), None),
        })
    });
    let events = chunks.flat_map(stream::iter).map(move |chunk| {
        let event = api.event_name(&chunk).map_or_else(Event::default, |name| Event::default().event(name));
        Ok::<_, Infallible>(event.data(chunk))
    });
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())).into_response()
}

async fn advance(call: &mut Call, ticket: &mut Ticket) -> Result<Vec<String>, Fault> {
    let report = ticket.next().await?;
    let task = report.task;
    let update = call.take(report)?;
    if update.ends_task {
        ticket.cancel(task);
    }
    Ok(update.chunks)
}

/// Keeps long work, and any panic in it, away from other clients' connections. It is skipped if the client has left.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    let (sender, result) = oneshot::channel();
    tokio::task::spawn_blocking(move || (!sender.is_closed()).then(|| sender.send(work())));
    result.await.map_err(|_| FaultKind::Internal.because("the request has hit a bug; please report it with the log"))
}

/// The time, and random bits from the system.
pub fn arrival() -> Arrival {
    let now = jiff::ZonedDateTime::now();
    let random = [0, 1].map(|part| RandomState::new().hash_one(part));
    Arrival { time: now.timestamp().as_second(), utc_offset: now.offset().seconds(), random }
}
