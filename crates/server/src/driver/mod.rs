//! The engine's thread, and the queue that leads to it.

mod queue;
mod saving;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, mpsc as blocking};
use std::time::{Duration, Instant};

use chaski_api::{Fault, FaultKind, Report};
use chaski_engine::{Engine, Event, Task, TaskId};
use tokio::sync::{mpsc, oneshot};

pub use self::queue::{Place, Queue, Ticket};
use crate::metrics::{Metrics, Stopwatch};

/// How far a client may fall behind in reading a stream before it is dropped.
const MAX_UNREAD_REPORTS: usize = 1 << 14;

enum Order {
    Run(Vec<Task>, Client),
    /// Writes the prompt cache's pages, and then drops the sender.
    Save(oneshot::Sender<()>),
}

/// The engine's end.
struct Client {
    reports: mpsc::Sender<Result<Report, Fault>>,
    cancels: blocking::Receiver<usize>,
    /// In ascending order, as are those that are not over.
    tasks: Vec<TaskId>,
    open: BTreeSet<TaskId>,
    place: Option<Arc<Place>>,
    stopwatch: Stopwatch,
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
        let (sender, orders) = blocking::channel();
        let queue = Queue::new(sender, capacity);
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
        let step = self.engine.step(|id, event| {
            // A step that reads a prompt can take many seconds, in which a gateway should not see a queue.
            if let Event::Started { .. } = event {
                self.metrics.lock().expect("counting does not panic").note_start();
            }
            events.push((id, event, self.epoch.elapsed()));
        });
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
        let count = tasks.len();
        let added = self.engine.add_all(tasks);
        self.count(|metrics| metrics.arriving -= count);
        match added {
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
            // A client cancels a single task when that has come to a stop string.
            for id in client.cancels.try_iter().filter_map(|task| client.open.take(&client.tasks[task])) {
                client.stopwatch.finish_one(Instant::now());
                unwanted.insert(id);
            }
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
        client.stopwatch.take(task, &event, self.epoch + time);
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
    use chaski_graph::{Backend, Batch, Error, Outputs, PageId, PageKind, Part};

    use super::*;

    struct Failing(fn() -> Error);

    impl Backend for Failing {
        fn submit_part(&mut self, _: &Batch, _: &Part) -> Result<(), Error> {
            Err(self.0())
        }

        fn outputs(&mut self) -> Outputs<'_> {
            Outputs::default()
        }

        fn copy_page(&mut self, _: PageKind, _: PageId, _: PageId) -> Result<(), Error> {
            Ok(())
        }
    }

    /// The status of a request whose step fails, and then those of `/health` and of the next request.
    fn statuses(error: fn() -> Error) -> [u16; 3] {
        let limits = Limits { vocab_size: 8, context_len: 32, batch_len: 8, parallel: 1, ..Limits::default() };
        let (mut driver, queue) = Driver::new(Engine::new(Box::new(Failing(error)), limits), 1);
        let request = Request { prompt: vec![1], ..Request::default() };
        let mut ticket = queue.submit(queue.admit().unwrap().into(), vec![request.into()], Instant::now()).unwrap();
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
