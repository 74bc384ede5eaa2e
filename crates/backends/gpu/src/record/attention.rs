//! Attention: keys and values are appended to pages, and one fused kernel reads them there.
//!
//! A query is a row's head. A work-group takes a tile of the queries that share a key head, and one split of what they see.

use std::ops::Range;

use chaski_graph::{Attention, CacheType, CacheTypes, Error, Result};

use super::tiles::page_count;
use super::{Recorder, Scratch};
use crate::cache::{Layer, Record};
use crate::placed::PlacedOffsets;
use crate::pool::head_runs;
use crate::tape::{self, Sheet};
use crate::{BufferId, Kernel, params};

/// A context is split until there are about so many work-groups, which keep a large device busy.
const ENOUGH_GROUPS: usize = 512;
/// The fewest keys that are worth a split.
const SPLIT_LEN: usize = 128;
const MAX_SPLITS: usize = 64;
/// The most work-groups on an axis.
const MAX_TILES: usize = 65535;

/// A buffer of records, and the key heads that it has.
struct Store<'a> {
    attention: &'a Attention,
    record: Record,
    buffer: BufferId,
    heads: Range<usize>,
}

impl Recorder<'_> {
    /// Without keys and values, an earlier step has cached them.
    pub(super) fn cached_attention(
        &mut self,
        (Layer { attention, record, buffers }, offsets): (&Layer, &PlacedOffsets),
        q: Sheet,
        entries: Option<[Sheet; 2]>,
        out: Sheet,
    ) {
        let mut rotated = |x, cache_type: CacheType, head_len, to| {
            if !cache_type.is_quantized() {
                return x;
            }
            let out = self.scratch(to, x);
            self.rotate(x, head_len, out);
            out
        };
        let q = rotated(q, record.types.keys, attention.key_len, Scratch::First);
        let entries = entries.map(|[k, v]| {
            let k = rotated(k, record.types.keys, attention.key_len, Scratch::Second);
            (k, rotated(v, record.types.values, attention.value_len, Scratch::Third))
        });
        let mixed = if record.types.values.is_quantized() { self.scratch(Scratch::Fourth, out) } else { out };
        for (buffer, heads) in buffers {
            let store = Store { attention, record: *record, buffer: *buffer, heads: heads.clone() };
            if let Some((k, v)) = entries {
                self.append(&store, k, v);
            }
            self.attend(&store, offsets, q, 0..q.rows, mixed);
        }
        if record.types.values.is_quantized() {
            self.rotate(mixed, attention.value_len, out);
        }
    }

    /// Keys and values go to pages in scratch space, unrounded.
    pub(super) fn two_way_attention(
        &mut self,
        (attention, offsets): (&Attention, &PlacedOffsets),
        [q, k, v]: [Sheet; 3],
        attending: &Range<usize>,
        out: Sheet,
    ) -> Result<()> {
        let record = Record::new(attention, CacheTypes { keys: CacheType::F32, values: CacheType::F32 });
        let pages = self.batch.sequences().iter().map(|sequence| page_count(self.batch, sequence, None)).sum::<usize>();
        let head_bytes = record.page_bytes() * pages as u64;
        if head_bytes > self.max_binding {
            return Err(Error::OutOfMemory(head_bytes));
        }
        for heads in head_runs(attention.kv_heads, head_bytes, self.max_binding) {
            self.tape.need(Scratch::Records.id(), heads.len() as u64 * head_bytes);
            let store = Store { attention, record, buffer: Scratch::Records.id(), heads };
            self.append(&store, k, v);
            self.attend(&store, offsets, q, attending.start..attending.end.min(q.rows), out);
        }
        Ok(())
    }

    fn append(&mut self, Store { attention, record, buffer, heads }: &Store, k: Sheet, v: Sheet) {
        let (places, kernel) = (self.places(attention, k.rows), Kernel::Append(record.types));
        // A thread stores two runs, whose scales share a word.
        let threads = heads.len() * record.key.runs.max(record.value.runs).div_ceil(2);
        for rows in self.windows(k.rows, k.row_bytes().max(v.row_bytes())) {
            let params = params::Append {
                places: places + rows.start as u32,
                first_head: heads.start as u32,
                heads: heads.len() as u32,
                key_len: attention.key_len as u32,
                value_len: attention.value_len as u32,
                key_stride: k.stride() as u32,
                value_stride: v.stride() as u32,
                record_quads: record.quads() as u32,
                key_rests: record.key.rests as u32,
                value_start: record.value_start as u32,
                value_rests: (record.value_start + record.value.rests) as u32,
            };
            let groups =
                [threads.div_ceil(kernel.threads() as usize), rows.len(), if attention.is_latent { 1 } else { 2 }];
            self.tape.dispatch(kernel, params, (*buffer).into(), &[k.at(rows.start), v.at(rows.start)], groups);
        }
    }

    fn attend(&mut self, store: &Store, offsets: &PlacedOffsets, q: Sheet, attending: Range<usize>, out: Sheet) {
        let Store { attention, record, buffer, heads } = store;
        let (group, row_bytes) = (attention.heads / attention.kv_heads, q.row_bytes().max(out.row_bytes()));
        let window_bytes = self.max_binding.min((MAX_TILES / group) as u64 * row_bytes);
        let [sinks, by_distance] = [offsets.sinks, offsets.by_distance.map(|(terms, _)| terms)]
            .map(|buffer| buffer.unwrap_or(BufferId::TABLES).into());
        for window in tape::windows(attending.clone(), row_bytes, window_bytes) {
            let tiles = self.tiles(attention, record, window.start, attending.start.max(window.start)..window.end);
            let wanted = (ENOUGH_GROUPS / (tiles.count * heads.len())).min(tiles.longest.div_ceil(SPLIT_LEN));
            // The merge takes all rows of the window to have been computed.
            let is_whole = attending.start <= window.start;
            // Each split leaves a row of results, followed by the logarithm of each head's total weight.
            let split_width = out.width + attention.heads;
            let fitting =
                (self.max_binding / (window.len() as u64 * tape::row_bytes(split_width))).min(MAX_SPLITS as u64);
            let splits = if is_whole { wanted.min(fitting as usize).max(1) } else { 1 };
            let parts = (splits > 1).then(|| self.tape.sheet(Scratch::Splits.id(), window.len() * splits, split_width));
            let params = params::Attention {
                tiles: tiles.table,
                visible: tiles.visible,
                first_head: heads.start as u32,
                heads: heads.len() as u32,
                group: group as u32,
                key_len: attention.key_len as u32,
                value_len: attention.value_len as u32,
                query_stride: q.stride() as u32,
                stride: parts.unwrap_or(out).stride() as u32,
                width: out.width as u32,
                record_quads: record.quads() as u32,
                key_rests: record.key.rests as u32,
                value_start: record.value_start as u32,
                value_rests: (record.value_start + record.value.rests) as u32,
                splits: splits as u32,
                scale: attention.scale,
                has_sinks: offsets.sinks.is_some().into(),
                distances: offsets.by_distance.map_or(0, |(_, len)| len as u32),
            };
            let kernel = Kernel::Attention { types: record.types, queries: tiles.queries as u8 };
            let to = parts.map_or(out.at(window.start), |parts| parts.at(0));
            let inputs = [(*buffer).into(), q.at(window.start), sinks, by_distance];
            self.tape.dispatch(kernel, params, to, &inputs, [tiles.count, heads.len(), splits]);
            if let Some(parts) = parts {
                let [first_column, columns] =
                    [heads.start, heads.len()].map(|heads| heads * group * attention.value_len);
                let params = params::MergeSplits {
                    first_column: first_column as u32,
                    columns: columns as u32,
                    value_len: attention.value_len as u32,
                    width: out.width as u32,
                    stride: out.stride() as u32,
                    split_stride: parts.stride() as u32,
                    splits: splits as u32,
                };
                let groups = [columns.div_ceil(Kernel::MergeSplits.threads() as usize), window.len(), 1];
                self.tape.dispatch(Kernel::MergeSplits, params, out.at(window.start), &[parts.at(0)], groups);
            }
        }
    }
}
