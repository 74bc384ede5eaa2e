//! The engine's thread, and the queue that leads to it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, mpsc as blocking};
use std::time::{Duration, Instant};

use chaski_api::{Fault, FaultKind, Report};
use chaski_engine::{Engine, Event, Task, TaskId};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

use crate::media::Share;
use crate::metrics::Metrics;

/// How far a client may fall behind in reading a stream before it is dropped.
const MAX_UNREAD_REPORTS: usize = 1 << 14;

/// The way to the engine, for any thread.
pub struct Queue {
    orders: blocking::Sender<Order>,
    /// The requests that are running or waiting.
    in_flight: watch::Sender<usize>,
    capacity: usize,
    metrics: Arc<Mutex<Metrics>>,
    /// Set once the GPU is gone, and the model with it.
    loss: Arc<OnceLock<Fault>>,
}

/// A request's end of its work. Dropping it cancels what is left.
pub struct Ticket {
    reports: mpsc::Receiver<Result<Report, Fault>>,
    cancels: blocking::Sender<usize>,
}

enum Order {
    Run(Vec<Task>, Client),
    /// Writes the prompt cache's pages, and then drops the sender.
    Save(blocking::Sender<()>),
}

/// Waits when it is dropped until the prompt cache is written, unless the server is stopped with work in hand.
struct Saving<'a>(&'a Queue);

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        if *self.0.in_flight.borrow() == 0 {
            let (done, saved) = blocking::channel();
            _ = self.0.orders.send(Order::Save(done));
            _ = saved.recv();
        }
    }
}

/// The engine's end.
struct Client {
    reports: mpsc::Sender<Result<Report, Fault>>,
    cancels: blocking::Receiver<usize>,
    /// In ascending order, as are those that are not over.
    tasks: Vec<TaskId>,
    open: BTreeSet<TaskId>,
    place: Option<Arc<Place>>,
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
    pub fn submit(&self, place: Arc<Place>, tasks: Vec<Task>) -> Result<Ticket, Fault> {
        let ((sender, reports), (cancels, receiver)) = (mpsc::channel(Semaphore::MAX_PERMITS), blocking::channel());
        let place = Some(place);
        let client = Client { reports: sender, cancels: receiver, tasks: Vec::new(), open: BTreeSet::new(), place };
        let sent = self.orders.send(Order::Run(tasks, client));
        sent.map(|()| Ticket { reports, cancels }).map_err(|_| FaultKind::Unavailable.because("the engine has stopped"))
    }

    /// Waits until no request has been in flight for `quiet`. One that is still being read may yet come.
    pub async fn drain(&self, quiet: Duration) {
        // A server whose last connection has closed does not wait for this to return.
        let _saving = Saving(self);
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

/// Owns the engine.
pub struct Driver {
    engine: Engine,
    orders: blocking::Receiver<Order>,
    /// By the id of their first task.
    clients: BTreeMap<TaskId, Client>,
    metrics: Arc<Mutex<Metrics>>,
    loss: Arc<OnceLock<Fault>>,
    epoch: Instant,
}

impl Driver {
    /// At most `capacity` requests are in flight.
    pub fn new(engine: Engine, capacity: usize) -> (Self, Queue) {
        let ((sender, orders), in_flight) = (blocking::channel(), watch::Sender::new(0));
        let queue = Queue { orders: sender, in_flight, capacity, metrics: Arc::default(), loss: Arc::default() };
        let (metrics, loss, epoch) = (queue.metrics.clone(), queue.loss.clone(), Instant::now());
        let engine = engine.with_clock(move || epoch.elapsed());
        (Self { engine, orders, clients: BTreeMap::new(), metrics, loss, epoch }, queue)
    }

    /// Runs until the queue is dropped.
    pub fn run(mut self) {
        while let Ok(order) = self.orders.recv() {
            self.accept(order);
            while self.turn() {}
        }
    }

    /// Takes in what has changed, and runs a step. False if there was nothing to do.
    fn turn(&mut self) -> bool {
        while let Ok(order) = self.orders.try_recv() {
            self.accept(order);
        }
        self.cancel(|client| client.reports.is_closed());
        self.count(|_| {});
        if self.engine.is_idle() {
            return false;
        }
        let (start, mut events) = (Instant::now(), Vec::new());
        let step = self.engine.step(|id, event| events.push((id, event, self.epoch.elapsed())));
        let result = match catch_unwind(AssertUnwindSafe(|| pollster::block_on(step))) {
            Ok(result) => result.map_err(Fault::from),
            Err(_) => Err(FaultKind::Internal.because("the engine has hit a bug; please report it with the log")),
        };
        // Counts come first, so that a client that has its answer finds it in them.
        let work = result.as_ref().copied().unwrap_or_default();
        self.count(|metrics| metrics.add_step(work, start.elapsed(), events.iter().map(|(_, event, _)| event)));
        // A client has had a step's time to catch up, so only what it left unread of earlier steps counts.
        self.cancel(|client| client.reports.max_capacity() - client.reports.capacity() > MAX_UNREAD_REPORTS);
        events.into_iter().for_each(|(id, event, time)| self.report(id, event, time));
        if let Err(fault) = result {
            tracing::error!("{fault}");
            if fault.kind == FaultKind::Unavailable {
                _ = self.loss.set(fault.clone());
            }
            self.engine.cancel(|_| true);
            std::mem::take(&mut self.clients)
                .values()
                .for_each(|client| _ = client.reports.try_send(Err(fault.clone())));
        }
        true
    }

    fn accept(&mut self, order: Order) {
        match order {
            Order::Run(tasks, client) => self.start(tasks, client),
            Order::Save(_done) => self.engine.save(),
        }
    }

    fn start(&mut self, tasks: Vec<Task>, client: Client) {
        match self.engine.add_all(tasks) {
            Ok(tasks) => {
                _ = self.clients.insert(tasks[0], Client { open: tasks.iter().copied().collect(), tasks, ..client })
            }
            Err(error) => _ = client.reports.try_send(Err(error.into())),
        }
    }

    /// Stops the tasks that clients have cancelled, and all of each client that `is_gone`.
    fn cancel(&mut self, is_gone: impl Fn(&Client) -> bool) {
        let mut unwanted = BTreeSet::new();
        self.clients.retain(|_, client| {
            unwanted.extend(client.cancels.try_iter().filter_map(|task| client.open.take(&client.tasks[task])));
            if is_gone(client) {
                unwanted.append(&mut client.open);
            }
            !client.open.is_empty()
        });
        if !unwanted.is_empty() {
            self.engine.cancel(|id| unwanted.contains(&id));
        }
    }

    fn report(&mut self, id: TaskId, event: Event, time: Duration) {
        let Some((_, client)) = self.clients.range_mut(..=id).next_back() else { return };
        let Ok(task) = client.tasks.binary_search(&id) else { return };
        if event.is_last() && client.open.remove(&id) && client.open.is_empty() {
            // The place is free before the client has its answer, and so before it can ask again.
            client.place = None;
        }
        _ = client.reports.try_send(Ok(Report { task, event, time }));
    }

    fn count(&self, change: impl FnOnce(&mut Metrics)) {
        let mut metrics = self.metrics.lock().expect("counting does not panic");
        metrics.occupancy = self.engine.occupancy();
        change(&mut metrics);
    }
}

#[cfg(test)]
mod tests {
    use chaski_engine::{Limits, Request};
    use chaski_graph::{Backend, Batch, Error, Outputs, PageId, Part};

    use super::*;

    struct Failing(fn() -> Error);

    impl Backend for Failing {
        fn submit_part(&mut self, _: &Batch, _: &Part) -> Result<(), Error> {
            Err(self.0())
        }

        fn outputs(&mut self) -> Outputs<'_> {
            Outputs::default()
        }

        fn copy_page(&mut self, _: PageId, _: PageId) -> Result<(), Error> {
            Ok(())
        }
    }

    /// The status of a request whose step fails, and then those of `/health` and of the next request.
    fn statuses(error: fn() -> Error) -> [u16; 3] {
        let limits = Limits { vocab_size: 8, context_len: 32, batch_len: 8, parallel: 1, ..Limits::default() };
        let (mut driver, queue) = Driver::new(Engine::new(Box::new(Failing(error)), limits), 1);
        let request = Request { prompt: vec![1], ..Request::default() };
        let mut ticket = queue.submit(queue.admit().unwrap().into(), vec![request.into()]).unwrap();
        while driver.turn() {}
        let ending = std::iter::repeat_with(|| pollster::block_on(ticket.next())).find_map(Result::err);
        let outcomes = [Err(ending.unwrap()), queue.health(), queue.admit().map(drop)];
        outcomes.map(|outcome| outcome.map_or_else(|fault| fault.kind.status().0, |()| 200))
    }

    #[test]
    fn only_a_lost_device_makes_the_server_unhealthy() {
        assert_eq!(statuses(|| Error::DeviceFull("Mock".into())), [500, 200, 200]);
        assert_eq!(statuses(|| Error::DeviceLost { name: "Mock".into(), cause: "reset".into() }), [503; 3]);
    }
}
