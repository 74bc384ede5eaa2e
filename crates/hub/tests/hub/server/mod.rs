//! A loopback server that answers as the hub does, with faults on request.

mod routes;

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use crate::files::git_hash;

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug)]
pub struct Request {
    pub is_head: bool,
    pub path: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

#[derive(Clone)]
pub enum Fault {
    /// Close after this many bytes of the body.
    Cut(usize),
    /// The same, without having announced a length.
    CutUnannounced(usize),
    /// Fall silent after this many bytes of the body.
    Stall(usize),
    /// Close without a word.
    HangUp,
    /// Serve as if the request lacked this header.
    Ignore(&'static str),
    Answer(Reply),
}

#[derive(Default)]
pub struct State {
    /// Each repo's commits, oldest first.
    repos: BTreeMap<String, Vec<(String, Files)>>,
    /// Branches other than `main`, with their commits.
    pub branches: BTreeMap<String, String>,
    /// The earlier names of repos, with their present ones.
    pub renamed: BTreeMap<String, String>,
    /// The site that links to further pages name, if it is not this one.
    pub upstream: Option<String>,
    /// Files at plain paths.
    pub files: Files,
    /// What a mirror leaves out: the routes `revision`, `model` and `tree`, the `details` of files, or `HEAD`.
    pub lacks: Vec<&'static str>,
    pub requests: Vec<Request>,
    faults: VecDeque<(String, Fault)>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (url, state) = (server.url.clone(), server.state.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (url, state) = (url.clone(), state.clone());
                thread::spawn(move || serve(stream, &url, &state));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes these files the repo's newest commit, and returns its hash.
    pub fn publish(&self, repo: &str, files: impl IntoIterator<Item = (impl Into<String>, Vec<u8>)>) -> String {
        let mut state = self.state();
        let commits = state.repos.entry(repo.to_owned()).or_default();
        let commit = git_hash(format!("{repo} {}", commits.len()).as_bytes());
        commits.push((commit.clone(), files.into_iter().map(|(name, content)| (name.into(), content)).collect()));
        commit
    }

    /// Publishes files that each hold their own name.
    pub fn publish_names(&self, repo: &str, names: &[&str]) -> String {
        self.publish(repo, names.iter().map(|name| (*name, name.as_bytes().to_vec())))
    }

    /// The next requests whose paths contain `part` meet these faults, one each.
    pub fn fail(&self, part: &str, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.extend(faults.into_iter().map(|fault| (part.to_owned(), fault)));
    }

    pub fn mend(&self) {
        self.state().faults.clear();
    }

    /// The requests since the last call whose paths contain `part`.
    pub fn take_requests(&self, part: &str) -> Vec<Request> {
        self.state().requests.drain(..).filter(|request| request.path.contains(part)).collect()
    }

    /// The Range header of each such request, or "".
    pub fn take_ranges(&self, part: &str) -> Vec<String> {
        self.take_requests(part).iter().map(|r| r.headers.get("range").cloned().unwrap_or_default()).collect()
    }
}

fn serve(mut stream: TcpStream, url: &str, state: &Mutex<State>) {
    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(first) = lines.next() else { return };
    let headers = lines.filter_map(|line| line.split_once(": ").map(|(key, value)| (key.to_lowercase(), value.into())));
    let mut request = Request {
        is_head: first.starts_with("HEAD"),
        path: first.split(' ').nth(1).unwrap().to_owned(),
        headers: headers.collect(),
    };
    let (fault, reply) = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        let due = state.faults.iter().position(|(part, _)| request.path.contains(part));
        let fault = due.and_then(|index| state.faults.remove(index)).map(|(_, fault)| fault);
        if let Some(Fault::Ignore(header)) = fault {
            request.headers.remove(header);
        }
        let reply = if let Some(Fault::Answer(reply)) = &fault { reply.clone() } else { state.answer(url, &request) };
        (fault, reply)
    };
    let sent = match fault {
        Some(Fault::HangUp) => return,
        Some(Fault::Cut(len) | Fault::CutUnannounced(len) | Fault::Stall(len)) => len.min(reply.body.len()),
        _ if request.is_head => 0,
        _ => reply.body.len(),
    };
    let mut head = format!("HTTP/1.1 {} -\r\nConnection: close\r\n", reply.status);
    if !matches!(fault, Some(Fault::CutUnannounced(_))) {
        head += &format!("Content-Length: {}\r\n", reply.body.len());
    }
    head.extend(reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    // The client may leave at any time.
    let _ = stream.write_all(&[head.as_bytes(), b"\r\n", &reply.body[..sent]].concat());
    if let Some(Fault::Stall(_)) = fault {
        let _ = stream.read(&mut [0]);
    }
}
