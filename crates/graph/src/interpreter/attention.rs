//! Attention, and what a cache does to keys and values.

use half::f16;

use super::{Pages, Row, dot, softmax, widen};
use crate::{Attention, Batch, CacheType, CacheTypes, Offsets, PAGE_LEN, Value};

pub struct Layer<'a> {
    pub node: Value,
    pub attention: &'a Attention,
    pub offsets: &'a Offsets,
    pub types: CacheTypes,
}

impl Layer<'_> {
    pub fn run(&self, batch: &Batch, pages: &mut Pages, [q, k, v]: [&[Row]; 3]) -> Vec<Row> {
        let (Attention { key_len, value_len, reach, is_latent, .. }, kind) =
            (*self.attention, self.attention.page_kind());
        let mut result = Vec::new();
        for sequence in batch.sequences() {
            let page = |index: usize| (kind, batch.pages(sequence, kind)[index / PAGE_LEN]);
            let slot = |index: usize| (self.node, index % PAGE_LEN);
            for (row, index) in sequence.entries(reach).filter(|_| reach.is_cached()) {
                let values = if is_latent { &k[row][..value_len] } else { &v[row] };
                let entry =
                    vec![as_cached(&k[row], key_len, self.types.keys), as_cached(values, value_len, self.types.values)];
                pages.entry(page(index)).or_default().insert(slot(index), entry);
            }
            let entry = |index: usize| match reach.is_cached() {
                true => (index, [0, 1].map(|part| &pages[&page(index)][&slot(index)][part])),
                false => (index, [k, v].map(|part| &part[sequence.rows.start + index])),
            };
            for row in sequence.rows.clone() {
                let seen = Vec::from_iter(batch.visible(self.attention, sequence, row).map(entry));
                result.push(self.attend(&q[row], sequence.index_of(row), &seen));
            }
        }
        result
    }

    /// What is `seen` is each token's index, keys and values.
    fn attend(&self, queries: &Row, index: usize, seen: &[(usize, [&Row; 2])]) -> Row {
        let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *self.attention;
        let mut result = Row::new();
        for (head, query) in queries.chunks(key_len).enumerate() {
            let kv_head = head / (heads / kv_heads);
            let bias =
                |key| self.offsets.by_distance.as_ref().map_or(0.0, |bias| f64::from(bias.term(head, index, key)));
            let scores = seen
                .iter()
                .map(|(key, [keys, _])| dot(query, &keys[kv_head * key_len..]) * f64::from(scale) + bias(*key));
            let sink = self.offsets.sinks.as_ref().map(|sinks| f64::from(sinks[head]));
            let weights = softmax(&Row::from_iter(scores.chain(sink)));
            for column in kv_head * value_len..(kv_head + 1) * value_len {
                result.push(seen.iter().zip(&weights).map(|((_, [_, values]), weight)| weight * values[column]).sum());
            }
        }
        result
    }
}

/// What comes back when a row of heads is stored in the cache.
fn as_cached(row: &[f64], head_len: usize, cache_type: CacheType) -> Row {
    let block_type = cache_type.block_type();
    let limit = if cache_type == CacheType::F16 { f16::MAX.into() } else { f32::INFINITY };
    let round = |head: &[f64]| {
        let mut values = Vec::from_iter(head.iter().map(|&x| (x as f32).clamp(-limit, limit)));
        cache_type.rotate(&mut values);
        values.resize(head_len.next_multiple_of(block_type.block_len()), 0.0);
        let mut bytes = vec![0; block_type.bytes_for(values.len())];
        block_type.quantize(&values, &mut bytes);
        block_type.dequantize(&bytes, &mut values);
        cache_type.rotate(&mut values[..head_len]);
        widen(&values[..head_len])
    };
    row.chunks(head_len).flat_map(round).collect()
}
