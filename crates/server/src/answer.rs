//! Carries one request to the service and the engine, and its answer back.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use axum::extract::Request;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use chaski_api::{Answer, Api, Arrival, Call, Fault, FaultKind, Route, Wording};
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;

use crate::driver::Ticket;
use crate::response::{Json, Refusal};
use crate::routes::Ready;

const MAX_BYTES: usize = 16 << 20;
/// A chat sends all its photos again with each turn.
const MAX_BYTES_WITH_MEDIA: usize = 64 << 20;

/// When the client leaves, this future or the stream that it returned is dropped, and with it the ticket.
pub async fn answer(ready: &Ready, route: &'static Route, request: Request) -> Result<Response, Refusal> {
    let (arrived, mut place) = (Instant::now(), None);
    let (body_len, (mut answer, wording)) = prepare(ready, route, request).await?;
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
    let mut ticket = ready.queue.submit(place.into(), tasks, arrived)?;
    if call.is_streamed() {
        return Ok(events(route.api(), wording, call, ticket));
    }
    while !call.is_done() {
        advance(&mut call, &mut ticket).await?;
    }
    Ok(Json(off_thread(|| call.finish().concat()).await?).into_response())
}

/// Reads, checks and tokenizes a request. What comes of it follows the length of its body.
pub async fn prepare(
    ready: &Ready,
    route: &'static Route,
    request: Request,
) -> Result<(usize, (Answer, Wording)), Fault> {
    let takes_media = route.takes_media() && !ready.service.modalities().is_empty();
    let max_bytes = if takes_media { MAX_BYTES_WITH_MEDIA } else { MAX_BYTES };
    let (service, body) = (ready.service.clone(), ready.intake.read(request.into_body(), max_bytes).await?);
    let prepare = move || Ok((body.bytes().len(), service.answer(route, body.bytes(), &arrival())?));
    if route.request.is_some() { off_thread(prepare).await? } else { prepare() }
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
