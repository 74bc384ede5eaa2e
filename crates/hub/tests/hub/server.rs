//! A loopback server that answers as the hub does, with faults on request, and a cache that points at it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use chaski_hub::{Hub, Settings};
use percent_encoding::percent_decode_str;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::json;
use tempfile::TempDir;

const PAGE: usize = 3;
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

impl State {
    fn answer(&self, url: &str, request: &Request) -> Reply {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let path = percent_decode_str(path).decode_utf8().unwrap();
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (repo, route, revision, file) = match segments[..] {
            ["api", "models", owner, name, route, revision] => (format!("{owner}/{name}"), route, revision, &[][..]),
            ["api", "models", owner, name] => (format!("{owner}/{name}"), "model", "main", &[][..]),
            [owner, name, "resolve", revision, ref file @ ..] => (format!("{owner}/{name}"), "resolve", revision, file),
            _ => return self.files.get(&*path).map_or(Reply::new(404, ""), |content| send_file(content, request)),
        };
        if self.lacks.contains(&route) {
            return Reply::new(404, "");
        }
        if request.is_head && self.lacks.contains(&"HEAD") {
            return Reply::new(501, "");
        }
        let has_details = !self.lacks.contains(&"details");
        let Some(commits) = self.repos.get(&repo) else {
            return Reply::new(401, "").header("X-Error-Message", "Invalid username or password.");
        };
        let Some((commit, files)) = commits.iter().rfind(|(commit, _)| revision == "main" || revision == commit) else {
            return Reply::new(404, "").header("X-Error-Code", "RevisionNotFound");
        };
        match route {
            "revision" | "model" => {
                let has_details = has_details && query == "blobs=true";
                let siblings = Vec::from_iter(files.iter().map(|(name, content)| sibling(name, content, has_details)));
                Reply::new(200, json!({ "id": repo, "sha": commit, "siblings": siblings }).to_string())
            }
            "tree" => {
                let start = query.split_once("cursor=").map_or(0, |(_, cursor)| cursor.parse().unwrap());
                let shown = files.iter().filter(|(name, _)| query.contains("recursive=true") || !name.contains('/'));
                let mut page = vec![json!({ "type": "directory", "oid": git_hash(b""), "size": 0, "path": "docs" })];
                page.extend(shown.skip(start).take(PAGE).map(|(name, content)| tree_entry(name, content, has_details)));
                let reply = Reply::new(200, json!(page).to_string());
                let next = format!("<{url}{path}?recursive=true&cursor={}>; rel=\"next\"", start + PAGE);
                if start + PAGE < files.len() { reply.header("Link", next) } else { reply }
            }
            _ => {
                let name = file.join("/");
                let content = &files[&name];
                let reply = if request.is_head && is_large(&name) {
                    (Reply::new(302, "").header("Location", "/storage"))
                        .header("X-Linked-Size", content.len().to_string())
                        .header("X-Linked-ETag", format!("\"{}\"", sha256(content)))
                } else {
                    send_file(content, request)
                };
                reply.header("X-Repo-Commit", commit)
            }
        }
    }
}

fn is_large(name: &str) -> bool {
    name.ends_with(".gguf") || name.ends_with(".safetensors")
}

fn tree_entry(name: &str, content: &[u8], has_details: bool) -> serde_json::Value {
    if !has_details {
        return json!({ "type": "file", "path": name });
    }
    let mut entry = json!({ "type": "file", "oid": git_hash(content), "size": content.len(), "path": name });
    if is_large(name) {
        entry["lfs"] = json!({ "oid": sha256(content), "size": content.len(), "pointerSize": 134 });
    }
    entry
}

fn sibling(name: &str, content: &[u8], has_details: bool) -> serde_json::Value {
    if !has_details {
        return json!({ "rfilename": name });
    }
    let mut sibling = json!({ "rfilename": name, "blobId": git_hash(content), "size": content.len() });
    if is_large(name) {
        sibling["lfs"] = json!({ "sha256": sha256(content), "size": content.len(), "pointerSize": 134 });
    }
    sibling
}

fn send_file(content: &[u8], request: &Request) -> Reply {
    let (etag, len) = (format!("\"{}\"", sha256(content)), content.len());
    let range = request.headers.get("range").filter(|_| request.headers.get("if-range").is_none_or(|tag| *tag == etag));
    let reply = match range.map(|range| range["bytes=".len()..].trim_end_matches('-').parse::<usize>().unwrap()) {
        None => Reply::new(200, content),
        Some(start) if start >= len => Reply::new(416, "").header("Content-Range", format!("bytes */{len}")),
        Some(start) => {
            Reply::new(206, &content[start..]).header("Content-Range", format!("bytes {start}-{}/{len}", len - 1))
        }
    };
    reply.header("ETag", etag)
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256(content: &[u8]) -> String {
    hex(digest(&SHA256, content))
}

pub fn git_hash(content: &[u8]) -> String {
    hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[format!("blob {}\0", content.len()).as_bytes(), content].concat()))
}

/// A server, and an empty `HF_HOME`.
pub struct World {
    pub server: Server,
    pub home: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self { server: Server::start(), home: TempDir::with_prefix("caché de modèles ").unwrap() }
    }

    pub fn settings(&self) -> Settings {
        Settings { endpoint: self.server.url.clone(), retry_pause: Duration::ZERO, ..Settings::new(self.home.path()) }
    }

    pub fn hub(&self) -> Hub {
        Hub::new(self.settings()).unwrap()
    }

    /// The content of the file that a model resolves to.
    pub fn read(&self, model: &str) -> Vec<u8> {
        fs::read(self.hub().resolve(model).unwrap()).unwrap()
    }

    pub fn repo_folder(&self, repo: &str) -> PathBuf {
        self.home.path().join("hub").join(format!("models--{}", repo.replace('/', "--")))
    }

    pub fn listed(&self) -> Vec<String> {
        self.hub().list().unwrap().into_iter().map(|model| model.name).collect()
    }

    /// Leaves files in a snapshot of `main` as `huggingface_hub` does where it cannot make links.
    pub fn cache_elsewhere(&self, repo: &str, commit: &str, files: &[(String, Vec<u8>)]) {
        let folder = self.repo_folder(repo);
        write(&folder.join("refs/main"), commit.as_bytes());
        files.iter().for_each(|(name, content)| write(&folder.join("snapshots").join(commit).join(name), content));
    }
}

pub fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/text").join(path)
}

/// The files of a folder and of the folders in it, sorted by name.
pub fn files_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_dir() {
            files.extend(files_in(&path).into_iter().map(|(inner, content)| (format!("{name}/{inner}"), content)));
        } else {
            files.push((name, fs::read(path).unwrap()));
        }
    }
    files.sort();
    files
}

/// Bytes that differ for each seed, with no short period.
pub fn noise(seed: u32, len: u32) -> Vec<u8> {
    (0..len).map(|index| ((index + seed * 7919).wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

#[track_caller]
pub fn assert_fails(outcome: chaski_hub::Result<impl Debug>, phrases: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(!message.contains('\n') && phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}
