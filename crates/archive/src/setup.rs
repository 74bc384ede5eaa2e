//! All that a page's bits depend on, beside the tokens, media and scales that its key names.

use std::thread;

use chaski_gguf::{Gguf, Result, Tensor, TensorInfo, Writer};
use xxhash_rust::xxh3::Xxh3Default;

/// How much of a tensor is in memory at once for each thread.
const STRETCH_BYTES: usize = 4 << 20;

/// A digest of a build, its files and its settings. Pages are found only under the one that they were stored with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup(pub(crate) u128);

impl Setup {
    /// Of this build with `settings`, and with the whole content of `files`, which so many `threads` read.
    ///
    /// Names, sizes and times can stay the same when a file changes, and hashing is quicker than loading anyway.
    pub fn new(settings: &str, files: &[&Gguf], threads: usize) -> Result<Self> {
        let mut hasher = Xxh3Default::new();
        hasher.update(format!("{} {settings:?}", env!("CHASKI_BUILD")).as_bytes());
        for file in files {
            let tensors = Vec::from_iter(file.tensors());
            let infos = Vec::from_iter(tensors.iter().map(|&tensor| TensorInfo::clone(tensor)));
            Writer::new(&mut hasher, &file.metadata, &infos)?;
            digests(&tensors, threads)?.iter().for_each(|digest| hasher.update(&digest.to_le_bytes()));
        }
        Ok(Self(hasher.digest128()))
    }
}

fn digests(tensors: &[&Tensor], threads: usize) -> Result<Vec<u128>> {
    thread::scope(|scope| {
        let shares = tensors.chunks(tensors.len().div_ceil(threads).max(1));
        let workers = shares.map(|share| scope.spawn(move || Vec::from_iter(share.iter().copied().map(digest))));
        Vec::from_iter(workers).into_iter().flat_map(|worker| worker.join().expect("hashing does not panic")).collect()
    })
}

fn digest(tensor: &Tensor) -> Result<u128> {
    let (mut hasher, stretch) = (Xxh3Default::new(), STRETCH_BYTES.div_ceil(tensor.row_bytes().max(1)));
    for start in (0..tensor.rows()).step_by(stretch) {
        let rows = start..tensor.rows().min(start + stretch);
        hasher.update(&tensor.read_rows(rows.clone())?);
        tensor.release_rows(rows);
    }
    Ok(hasher.digest128())
}
