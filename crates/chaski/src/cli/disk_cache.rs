//! The flags of the prompt cache's files.

use std::path::PathBuf;

use chaski_api::DiskCache;

use crate::memory;

#[derive(clap::Args)]
#[command(next_help_heading = "Prompts on disk")]
pub struct DiskCacheFlags {
    /// Keep computed prompts in this folder, across restarts; models and processes can share it
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,

    /// The most that they take there, as in 512M or 20G; a bare number is MiB [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = memory::size, requires = "cache_dir")]
    cache_dir_size: Option<usize>,
}

impl DiskCacheFlags {
    pub fn options(&self) -> Option<DiskCache> {
        let max_bytes = self.cache_dir_size.map_or(DiskCache::DEFAULT_BYTES, |bytes| bytes as u64);
        self.cache_dir.clone().map(|folder| DiskCache { folder, max_bytes })
    }

    /// The same for the public API.
    pub fn add_to(&self, options: chaski::LoadOptions) -> chaski::LoadOptions {
        let Some(DiskCache { folder, max_bytes }) = self.options() else { return options };
        options.cache_dir(folder).cache_dir_size(max_bytes)
    }
}
