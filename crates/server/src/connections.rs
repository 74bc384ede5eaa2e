//! Takes connections, and keeps idle or stalled ones from using up the process's files and memory.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

/// How many connections there may be, beside one for each place in the queue.
const SPARE_CONNECTIONS: usize = 4096;
/// The files that are left for the model, the prompt cache, drivers and links.
const SPARE_FILES: usize = 64;
/// The usual 128 makes the rest of a burst of clients wait a second to try again.
const BACKLOG: i32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a new connection has to send its request, however crowded the server is.
const GRACE: Duration = Duration::from_secs(1);

/// Why connections should close, once they have no request.
#[derive(Clone, Copy, PartialEq)]
enum Pressure {
    None,
    Crowded,
    Stopping,
}

pub async fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((host, port)).await?;
    SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

/// Raises the limit on open files as far as is needed and allowed, and returns how many connections that has room for.
pub fn make_room(queue_len: usize) -> usize {
    let wanted = queue_len.saturating_add(SPARE_CONNECTIONS + SPARE_FILES).min(Semaphore::MAX_PERMITS) as u64;
    let files = rlimit::increase_nofile_limit(wanted).map_or(wanted, |files| files.min(wanted)) as usize;
    files - SPARE_FILES.min(files / 2)
}

/// Serves up to `most` connections at a time until `stop`, and then until each has had its last answer. One that is
/// idle, or takes no bytes, is closed after `patience`.
pub async fn serve(mut listener: TcpListener, router: Router, most: usize, patience: Duration, stop: impl Future) {
    let (places, pressure) = (Arc::new(Semaphore::new(most)), watch::Sender::new(Pressure::None));
    let accepting = async {
        loop {
            // This one waits out an error, and tries again.
            let (stream, _) = Listener::accept(&mut listener).await;
            if places.available_permits() == 0 {
                pressure.send_replace(Pressure::Crowded);
            }
            let place = places.clone().acquire_owned().await.expect("it is never closed");
            pressure.send_if_modified(|pressure| std::mem::replace(pressure, Pressure::None) != Pressure::None);
            tokio::spawn(converse(stream, router.clone(), patience, pressure.subscribe(), place));
        }
    };
    tokio::select! {
        _ = stop => {}
        () = accepting => {}
    }
    drop(listener);
    pressure.send_replace(Pressure::Stopping);
    pressure.closed().await;
}

async fn converse(
    stream: TcpStream,
    router: Router,
    patience: Duration,
    mut pressure: watch::Receiver<Pressure>,
    _: OwnedSemaphorePermit,
) {
    _ = stream.set_nodelay(true);
    // A client that takes no more bytes would otherwise keep its answer in memory for good.
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(patience));
    let mut builder = http1::Builder::new();
    // The time for a head runs from the end of the last answer, so it also ends idle connections.
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD_BYTES);
    let (router, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        router.call(request)
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let unwanted = async {
        _ = timeout(GRACE, pressure.wait_for(|&pressure| pressure == Pressure::Stopping)).await;
        _ = pressure.wait_for(|&pressure| pressure != Pressure::None).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = unwanted => connection.as_mut().graceful_shutdown(),
    }
    // hyper would wait for the rest of a first head.
    if has_asked.load(Ordering::Relaxed) {
        _ = connection.await;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tokio::test]
    async fn patience_ends_idle_connections_and_no_slow_answer() {
        let (patience, listener) = (Duration::from_secs(1), listen("127.0.0.1", 0).await.unwrap());
        let clients = ["", "GET / HT", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"].map(|sent| {
            let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            client.write_all(sent.as_bytes()).unwrap();
            client
        });
        let slow = move || async move {
            tokio::time::sleep(patience * 3 / 2).await;
            "late"
        };
        tokio::spawn(serve(listener, Router::new().fallback(slow), 9, patience, std::future::pending::<()>()));
        let read_until_closed = |mut client: std::net::TcpStream| {
            let mut answer = String::new();
            client.read_to_string(&mut answer).unwrap();
            answer
        };
        let answers = tokio::task::spawn_blocking(move || clients.map(read_until_closed)).await.unwrap();
        assert_eq!(answers.map(|answer| answer.ends_with("late")), [false, false, true]);
    }
}
