//! Holds up a server's end until its prompt cache is written.

use std::sync::mpsc::Sender;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Order;
use crate::signals::StopSignals;

/// How long the engine and the disk may yet take, once another signal asks to stop now.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// It is made after the first signal, and waits when it is dropped, which must be within the runtime.
pub struct Saving<'a> {
    orders: &'a Sender<Order>,
    stop_signals: StopSignals,
}

impl<'a> Saving<'a> {
    pub(super) fn new(orders: &'a Sender<Order>) -> Self {
        Self { orders, stop_signals: StopSignals::new().expect("the server has taken them over already") }
    }
}

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        let (done, saved) = oneshot::channel();
        _ = self.orders.send(Order::Save(done));
        let hurry = async {
            self.stop_signals.next().await;
            sleep(LAST_CHANCE).await;
        };
        pollster::block_on(async {
            tokio::select! {
                _ = saved => {}
                () = hurry => {}
            }
        });
    }
}
