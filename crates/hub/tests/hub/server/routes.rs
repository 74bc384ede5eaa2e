//! What the hub answers.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Reply, Request, State};
use crate::files::{git_hash, sha256};

const PAGE: usize = 3;

impl State {
    pub(super) fn answer(&self, url: &str, request: &Request) -> Reply {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let segments = Vec::from_iter(path.split('/').map(|part| percent_decode_str(part).decode_utf8().unwrap()));
        let plain_path = segments.join("/");
        let segments = Vec::from_iter(segments[1..].iter().map(|part| &**part));
        let (repo, route, revision, file) = match segments[..] {
            ["api", "models", owner, name, route, revision] => (format!("{owner}/{name}"), route, revision, &[][..]),
            ["api", "models", owner, name] => (format!("{owner}/{name}"), "model", "main", &[][..]),
            [owner, name, "resolve", revision, ref file @ ..] => (format!("{owner}/{name}"), "resolve", revision, file),
            _ => return self.files.get(&plain_path).map_or(Reply::new(404, ""), |content| send_file(content, request)),
        };
        if self.lacks.contains(&route) {
            return Reply::new(404, "");
        }
        if request.is_head && self.lacks.contains(&"HEAD") {
            return Reply::new(501, "");
        }
        let other_spelling = self.repos.keys().find(|&id| *id != repo && id.eq_ignore_ascii_case(&repo));
        if let Some(id) = self.renamed.get(&repo).or(other_spelling) {
            return Reply::new(307, "").header("Location", request.path.replacen(&repo, id, 1));
        }
        let revision = self.branches.get(revision).map_or(revision, String::as_str);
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
                let url = self.upstream.as_deref().unwrap_or(url);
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
