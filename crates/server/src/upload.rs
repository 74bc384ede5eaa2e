//! Carries a recording from a multipart form to the engine, window after window, and its transcript back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use chaski_api::{BuiltInDecoders, Fault, FaultKind, LONGEST_UPLOAD, Route};
use futures_util::stream;
use multer::Multipart;
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::answer::off_thread;
use crate::response::Refusal;
use crate::routes::Ready;

const MAX_BYTES: usize = 128 << 20;
const MAX_FIELDS: usize = 64;
const MAX_FIELD_BYTES: usize = 64 << 10;
/// How many recordings of the greatest length may be in memory.
const LONGEST_AT_ONCE: usize = 3;

/// Bounds the seconds of decoded audio in memory, which the size of a compressed file does not.
pub struct Airtime(Arc<Semaphore>);

impl Airtime {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(LONGEST_AT_ONCE * LONGEST_UPLOAD.as_secs() as usize)))
    }

    /// Waits for room for a recording whose length is not known yet.
    async fn reserve(&self) -> OwnedSemaphorePermit {
        self.0.clone().acquire_many_owned(LONGEST_UPLOAD.as_secs() as u32).await.expect("it is never closed")
    }
}

fn give_back_excess(seconds: &mut OwnedSemaphorePermit, needed: Duration) {
    drop(seconds.split(seconds.num_permits().saturating_sub(needed.as_secs() as usize)));
}

/// When the client leaves, this future is dropped, and with it the ticket of the current window.
pub async fn answer(ready: &Ready, route: &'static Route, request: Request) -> Result<Response, Refusal> {
    let mut arrived = Some(Instant::now());
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default());
    let (service, body) = (ready.service.clone(), ready.intake.read(request.into_body(), MAX_BYTES).await?);
    service.check_transcribes()?;
    let boundary = boundary.map_err(|_| {
        FaultKind::BadRequest
            .because("the body must be multipart/form-data with a boundary, as `curl -F file=@FILE` sends")
    })?;
    let place = Arc::new(ready.queue.admit()?);
    let mut seconds = ready.airtime.reserve().await;
    // The decoding goes on if the client leaves, so it holds the seconds.
    let decode = move || {
        let (fields, file) = pollster::block_on(read_form(body.bytes(), boundary))?;
        let dictation = service.dictate(route, &BuiltInDecoders, fields, &file)?;
        give_back_excess(&mut seconds, dictation.transcription.duration());
        Ok::<_, Fault>((dictation, seconds))
    };
    let (mut dictation, seconds) = off_thread(decode).await??;
    tracing::info!(path = route.paths[0], seconds = seconds.num_permits(), "took a request");

    while let Some(request) = dictation.transcription.next_request() {
        // Each later window counts as a request that comes when the one before it is over.
        let arrived = arrived.take().unwrap_or_else(Instant::now);
        let (mut ticket, mut is_over) = (ready.queue.submit(place.clone(), vec![request.into()], arrived)?, false);
        while !is_over {
            let event = ticket.next().await?.event;
            is_over = event.is_last();
            dictation.transcription.take(event).map_err(Fault::from)?;
        }
    }
    let (content_type, body) = off_thread(|| dictation.finish()).await?;
    Ok(([(CONTENT_TYPE, content_type)], body).into_response())
}

/// The text fields that are not empty, and the file. The values of a field that comes again are joined by commas.
async fn read_form(body: &[u8], boundary: String) -> Result<(Value, Bytes), Fault> {
    let refuse = |cause: &str| FaultKind::BadRequest.because(cause);
    let damaged =
        |cause: multer::Error| refuse(&format!("the form is damaged ({:.200}); send it again", cause.to_string()));
    let mut form = Multipart::new(stream::iter([Ok::<_, Infallible>(body.to_vec())]), boundary);
    let (mut fields, mut file) = (Map::new(), None);
    while let Some(field) = form.next_field().await.map_err(damaged)? {
        if field.index() == MAX_FIELDS {
            return Err(refuse(&format!("the form has more than {MAX_FIELDS} fields; send fewer")));
        }
        let name = field.name().unwrap_or_default().to_owned();
        let value = field.bytes().await.map_err(damaged)?;
        if name == "file" {
            if file.replace(value).is_some() {
                return Err(refuse("the form has more than one `file`; send one recording at a time"));
            }
        } else if value.len() > MAX_FIELD_BYTES {
            let limit = MAX_FIELD_BYTES >> 10;
            return Err(refuse(&format!(
                "`{name:.40}` is larger than {limit} KiB; only the recording in `file` may be"
            )));
        } else if !value.is_empty() {
            let earlier = fields.get(&name).and_then(Value::as_str).map(|earlier| format!("{earlier},"));
            fields.insert(name, (earlier.unwrap_or_default() + &String::from_utf8_lossy(&value)).into());
        }
    }
    Ok((fields.into(), file.ok_or_else(|| refuse("the form has no `file`; send the recording in that field"))?))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_recording_waits_for_long_ones_and_not_for_short_ones() {
        let airtime = Airtime::new();
        let reserve = || airtime.reserve().now_or_never();
        let mut held = Vec::from_iter(std::iter::from_fn(reserve));
        assert_eq!(held.len(), LONGEST_AT_ONCE);
        held.iter_mut().for_each(|seconds| give_back_excess(seconds, LONGEST_UPLOAD));
        assert!(reserve().is_none());
        held.iter_mut().for_each(|seconds| give_back_excess(seconds, Duration::from_secs(60)));
        assert!(reserve().is_some());
    }
}
