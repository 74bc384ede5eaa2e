//! The server's life: listen, load, serve, drain.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chaski_api::Service;
use chaski_engine::Engine;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::driver::Driver;
use crate::intake::Intake;
use crate::media::Media;
use crate::routes::{self, Ready};
use crate::signals::StopSignals;
use crate::upload::Airtime;
use crate::{Access, Reach, connections};

/// How many requests are parsed and tokenized at once, and how many of those may be large.
const PREPARING_THREADS: usize = 16;
const LARGE_BODIES: usize = 4;
/// Templates and grammars recurse, within their own limits.
const STACK_BYTES: usize = 16 << 20;
/// How long clients have to fetch the rest of their answers, once all work is done.
const LAST_CALL: Duration = Duration::from_secs(10);

/// How to serve.
#[derive(Clone, Debug)]
pub struct Options {
    /// Who may ask.
    pub access: Access,
    /// How many requests may wait, beside those that have their turn.
    pub queue_len: usize,
    /// What every path starts with: nothing, or a slash and more.
    pub prefix: String,
    /// Whether to serve the chat page.
    pub has_page: bool,
    /// From where to fetch the media that requests link to, if at all.
    pub media_urls: Option<Reach>,
}

/// A server that has its port, and has not answered yet.
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    stop_signals: StopSignals,
}

impl Server {
    /// Takes the port, which is any free one if it is 0, and takes over the signals that end a process.
    pub fn bind(host: &str, port: u16) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).max_blocking_threads(PREPARING_THREADS).thread_stack_size(STACK_BYTES);
        let runtime = builder.enable_all().build()?;
        let listener = runtime.block_on(connections::listen(host, port))?;
        let stop_signals = runtime.block_on(async { StopSignals::new() })?;
        Ok(Self { runtime, listener, stop_signals })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Answers 503 until `load` returns, calls `on_ready`, and serves until a signal comes. It then finishes the requests
    /// that it has, unless a second signal comes.
    pub fn run<E: From<io::Error> + Send + 'static>(
        self,
        options: Options,
        load: impl FnOnce() -> Result<(Arc<Service>, Engine), E> + Send + 'static,
        on_ready: impl FnOnce(&Service) + Send + 'static,
    ) -> Result<(), E> {
        let is_local = self.address()?.ip().to_canonical().is_loopback();
        let Self { runtime, listener, mut stop_signals } = self;
        let ready = Arc::new(OnceLock::new());
        let router = routes::router(&options, is_local, ready.clone());
        let most_connections = connections::make_room(options.queue_len);

        let (failed, failure) = oneshot::channel();
        let slot = ready.clone();
        std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(move || match load() {
            Ok((service, engine)) => {
                let (driver, queue) = Driver::new(engine, service.limits().parallel.saturating_add(options.queue_len));
                let intake = Intake::new(LARGE_BODIES);
                let media = Media::new(options.media_urls, service.limits().context_len);
                on_ready(
                    &slot.get_or_init(|| Ready { service, intake, airtime: Airtime::new(), media, queue }).service,
                );
                driver.run();
            }
            Err(error) => _ = failed.send(error),
        })?;

        let (stop_accepting, stopped) = oneshot::channel();
        let serving = connections::serve(listener, router, most_connections, crate::intake::PATIENCE, stopped);
        let draining = async {
            stop_signals.next().await;
            _ = stop_accepting.send(());
            let Some(Ready { queue, .. }) = ready.get() else { return };
            tokio::select! {
                _ = stop_signals.next() => {}
                () = queue.drain(LAST_CALL) => {}
            }
        };
        let result = runtime.block_on(async {
            tokio::select! {
                () = serving => Ok(()),
                () = draining => Ok(()),
                error = failure => Err(error.unwrap_or_else(|_| io::Error::other("the engine has crashed").into())),
            }
        });
        runtime.shutdown_background();
        result
    }
}
