//! The prompt cache's files: where they are, and what they must have been made with.

use std::path::PathBuf;

/// Keeps prompts across restarts, and after memory has evicted them. A browser has no use for it.
#[derive(Clone, Debug)]
pub struct DiskCache {
    /// Where the files go. Other models and processes may use it too.
    pub folder: PathBuf,
    /// The most that the files of them all may take.
    pub max_bytes: u64,
}

impl DiskCache {
    /// The default of [`max_bytes`](Self::max_bytes).
    pub const DEFAULT_BYTES: u64 = 8 << 30;
}

#[cfg(not(target_family = "wasm"))]
impl crate::LoadOptions {
    /// Where the pages of a `backend` go, for a model of these `files` on this `arithmetic`. A fault only warns.
    pub(crate) fn archive(
        &self,
        files: &[&chaski_gguf::Gguf],
        arithmetic: &str,
        backend: &dyn chaski_graph::Backend,
    ) -> Option<Box<dyn chaski_engine::Archive>> {
        let DiskCache { folder, max_bytes } = self.disk_cache.as_ref()?;
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            let sizes = chaski_graph::PageKind::ALL.map(|kind| backend.page_bytes(kind));
            let largest = sizes.into_iter().try_fold(0, |largest, bytes| Some(bytes?.max(largest)));
            let page_bytes = largest.ok_or("this model has no pages that its device can hand out")?;
            if page_bytes as u64 >= *max_bytes {
                return Err(format!("its size is {max_bytes} bytes, and one page takes {page_bytes}").into());
            }
            let settings = format!("{arithmetic} {:?} {:?}", self.cache_types, self.image_tokens()?);
            let setup = chaski_archive::Setup::new(&settings, files, self.thread_count()?)?;
            Ok(chaski_archive::Files::open(folder, *max_bytes, setup)?)
        };
        let opened =
            open().inspect_err(|cause| tracing::warn!("prompts are not kept in {}: {cause}", folder.display()));
        Some(Box::new(opened.ok()?))
    }
}
