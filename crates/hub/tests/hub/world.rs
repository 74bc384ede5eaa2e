//! A cache that points at the loopback hub.

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use chaski_hub::{Hub, Settings};
use tempfile::TempDir;

use crate::files::write;
use crate::server::Server;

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

#[track_caller]
pub fn assert_fails(outcome: chaski_hub::Result<impl Debug>, phrases: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(!message.contains('\n') && phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}
