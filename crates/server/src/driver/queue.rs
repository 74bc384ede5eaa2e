//! The requests' side of the engine's thread.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, mpsc as blocking};
use std::time::{Duration, Instant};

use chaski_api::{Fault, FaultKind, Report};
use chaski_engine::Task;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::saving::Saving;
use super::{Client, Order};
use crate::media::Share;
use crate::metrics::{Metrics, Stopwatch};

/// The way to the engine, for any thread.
pub struct Queue {
    orders: blocking::Sender<Order>,
    /// The requests that are running or waiting.
    in_flight: watch::Sender<usize>,
    capacity: usize,
    pub(super) metrics: Arc<Mutex<Metrics>>,
    /// Set once the GPU is gone, and the model with it.
    pub(super) loss: Arc<OnceLock<Fault>>,
}

/// A request's end of its work. Dropping it cancels what is left.
pub struct Ticket {
    reports: mpsc::Receiver<Result<Report, Fault>>,
    cancels: blocking::Sender<usize>,
}

/// Counts as a request in flight while it lives.
pub struct Place {
    in_flight: watch::Sender<usize>,
    /// Here and not in the ticket, which a client that stops reading keeps for good.
    pub share: Share,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.in_flight.send_modify(|count| *count -= 1);
    }
}

impl Queue {
    pub(super) fn new(orders: blocking::Sender<Order>, capacity: usize) -> Self {
        Self { orders, in_flight: watch::Sender::new(0), capacity, metrics: Arc::default(), loss: Arc::default() }
    }

    /// Whether the engine can still work.
    pub fn health(&self) -> Result<(), Fault> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    /// A place for a request. While it is held, none of the request's tasks is refused.
    pub fn admit(&self) -> Result<Place, Fault> {
        self.health()?;
        let has_room = self.in_flight.send_if_modified(|count| {
            let has_room = *count < self.capacity;
            *count += usize::from(has_room);
            has_room
        });
        if !has_room {
            self.metrics().refused += 1;
            return Err(FaultKind::TooManyRequests.because("the queue is full; try again shortly"));
        }
        Ok(Place { in_flight: self.in_flight.clone(), share: Share::new() })
    }

    /// The engine keeps the place until the tasks are over.
    pub fn submit(&self, place: Arc<Place>, tasks: Vec<Task>, arrived: Instant) -> Result<Ticket, Fault> {
        let ((sender, reports), (cancels, receiver)) = (mpsc::channel(Semaphore::MAX_PERMITS), blocking::channel());
        let (place, open) = (Some(place), BTreeSet::new());
        let stopwatch = Stopwatch::new(self.metrics().latencies.clone(), arrived, tasks.len());
        let client = Client { reports: sender, cancels: receiver, tasks: Vec::new(), open, place, stopwatch };
        self.metrics().arriving += tasks.len();
        let sent = self.orders.send(Order::Run(tasks, client));
        sent.map(|()| Ticket { reports, cancels }).map_err(|_| FaultKind::Unavailable.because("the engine has stopped"))
    }

    /// Waits until no request has been in flight for `quiet`. One that is still being read may yet come.
    pub async fn drain(&self, quiet: Duration) {
        // A server whose last connection has closed does not wait for this to return.
        let _saving = Saving::new(&self.orders);
        let mut in_flight = self.in_flight.subscribe();
        let count = *in_flight.borrow();
        if count > 0 {
            tracing::warn!("finishing {count} requests before stopping; signal again to stop now");
        }
        loop {
            _ = in_flight.wait_for(|&count| count == 0).await;
            if timeout(quiet, in_flight.changed()).await.is_err() {
                break;
            }
        }
    }

    pub fn metrics(&self) -> std::sync::MutexGuard<'_, Metrics> {
        self.metrics.lock().expect("counting does not panic")
    }
}

impl Ticket {
    pub async fn next(&mut self) -> Result<Report, Fault> {
        let too_slow =
            || FaultKind::RequestTimeout.because("the stream was not read for too long, and has been dropped");
        self.reports.recv().await.ok_or_else(too_slow)?
    }

    /// Stops one task, if it is still going.
    pub fn cancel(&self, task: usize) {
        _ = self.cancels.send(task);
    }
}
