//! LoRA adapters as llama.cpp stores them: for each weight that is adapted, the tensors `NAME.lora_a` and `NAME.lora_b`.

use std::collections::HashSet;

use chaski_gguf::{Gguf, Tensor};
use chaski_graph::{Builder, Linear, Update, Value};

use crate::reader::Weights;
use crate::transformer::EMBEDDINGS;
use crate::{Error, Result};

const HALVES: [&str; 2] = [".lora_a", ".lora_b"];
/// An embedding's update takes memory for the square of its rank.
const MAX_EMBEDDING_RANK: usize = 4096;

/// An adapter whose tensors come in pairs.
pub struct Adapter<'a> {
    index: usize,
    /// Zero stands for each pair's rank.
    alpha: f32,
    gguf: &'a Gguf,
}

pub fn is_adapter(gguf: &Gguf) -> bool {
    gguf.metadata.get::<&str>("general.type").is_ok_and(|kind| kind == "adapter")
}

impl<'a> Adapter<'a> {
    /// The `index`th adapter for a model of this architecture.
    pub fn new(index: usize, gguf: &'a Gguf, architecture: &str) -> Result<Self> {
        let alpha = check_settings(gguf, architecture).and_then(|alpha| check_tensors(gguf).map(|()| alpha));
        alpha.map(|alpha| Self { index, alpha, gguf }).map_err(|cause| Error::Adapter { index, cause: Box::new(cause) })
    }

    /// Adds its change to the tokens' rows `x` of `table`, if it has one.
    pub fn adapt_embeddings(&self, g: &Builder, table: &Tensor, x: Value) -> Result<Value> {
        let Some([a, b]) = self.pair(EMBEDDINGS) else { return Ok(x) };
        // Here A is a table too. Its row needs no taking down, and only the update is wanted of the projection.
        let (rank, width) = (b.width(), table.width());
        self.check_shapes(EMBEDDINGS, [a, b], [[rank, table.rows()], [rank, width]])?;
        if rank > MAX_EMBEDDING_RANK {
            let cause = format!("its embeddings have the rank {rank}, and the most is {MAX_EMBEDDING_RANK}");
            return Err(self.blame(Error::BadAdapter(cause)));
        }
        let identity = Vec::from_iter((0..rank * rank).map(|at| f32::from(u8::from(at % (rank + 1) == 0))));
        let identity = Tensor::of_values(&format!("identity.{rank}"), &[rank, rank], &identity);
        let weight = Tensor::of_values(&format!("zeros.{rank}"), &[rank, width], &vec![0.0; rank * width]);
        let change = g.linear(g.embed(self.own(a)), Linear { weight, bias: None });
        g.adapt(change, self.update(identity, b)?);
        Ok(g.add(x, change))
    }

    /// Gives its updates to the projections that were built from `model`. Each other pair must find its weight.
    pub fn adapt_projections(&self, g: &Builder, model: &Weights) -> Result<()> {
        let mut used = HashSet::new();
        for (projection, weight) in g.projections() {
            let (origin, rows) = weight.origin();
            let Ok(all_rows) = model.rows(origin) else { continue };
            // A head is adapted under its own name, even if it is tied. A part of a joined matrix goes by either name.
            let name = if origin == EMBEDDINGS { "output.weight" } else { origin };
            let part = (!model.has(weight.name())).then(|| (weight.name(), rows.len(), 0..rows.len()));
            for (name, outputs, rows) in [(name, all_rows, rows)].into_iter().chain(part) {
                let Some([a, b]) = self.pair(name) else { continue };
                self.check_shapes(name, [a, b], [[weight.width(), a.rows()], [a.rows(), outputs]])?;
                let mut update = self.update(self.own(a), &b.slice_rows(rows))?;
                // The weight's scale comes after the update, which it is not meant for.
                update.factor /= model.scale(origin.trim_end_matches(".weight"))?.unwrap_or(1.0);
                g.adapt(projection, update);
                used.insert(a.name());
            }
        }
        let unused = self.gguf.tensors().filter(|tensor| !used.contains(tensor.name()));
        let mut weights = unused.filter_map(|tensor| tensor.name().strip_suffix(HALVES[0]));
        let Some(name) = weights.find(|&name| name != EMBEDDINGS && !model.ignores(name)) else { return Ok(()) };
        let why = if model.has(name) { "which cannot be adapted" } else { "which the model lacks" };
        Err(self.blame(Error::AdapterMisfit(format!("it adapts {name:?}, {why}"))))
    }

    fn pair(&self, weight: &str) -> Option<[&'a Tensor; 2]> {
        let [a, b] = halves(self.gguf, weight);
        Some([a?, b?])
    }

    fn update(&self, down: Tensor, up: &Tensor) -> Result<Update> {
        let mut up = self.own(up);
        if up.block_type().coding().is_some() {
            up = Tensor::of_values(up.name(), up.shape(), &up.dequantize().map_err(|cause| self.blame(cause.into()))?);
        }
        let factor = if self.alpha == 0.0 { 1.0 } else { self.alpha / up.width() as f32 };
        Ok(Update { adapter: self.index, down, up, factor })
    }

    /// A tensor under a name that no other adapter has.
    fn own(&self, tensor: &Tensor) -> Tensor {
        tensor.clone().renamed(format!("adapter.{}.{}", self.index, tensor.name()))
    }

    fn check_shapes(&self, name: &str, pair: [&Tensor; 2], expected: [[usize; 2]; 2]) -> Result<()> {
        let found = pair.map(|tensor| [tensor.width(), tensor.rows()]);
        if found == expected {
            return Ok(());
        }
        let cause = format!("its tensors for {name:?} have the shapes {found:?} instead of {expected:?}");
        Err(self.blame(Error::AdapterMisfit(cause)))
    }

    fn blame(&self, cause: Error) -> Error {
        Error::Adapter { index: self.index, cause: Box::new(cause) }
    }
}

/// Returns its alpha.
fn check_settings(gguf: &Gguf, architecture: &str) -> Result<f32> {
    let metadata = &gguf.metadata;
    if !is_adapter(gguf) {
        return Err(Error::NoAdapter);
    }
    let kind: &str = metadata.get("adapter.type")?;
    if kind != "lora" {
        return Err(Error::BadAdapter(format!("its type is {kind:?}, and only \"lora\" is supported")));
    }
    if metadata.value("adapter.alora.invocation_tokens").is_some() {
        return Err(Error::BadAdapter("it is an activated LoRA, which is not supported".to_owned()));
    }
    let made_for: &str = metadata.get("general.architecture")?;
    if made_for != architecture {
        return Err(Error::AdapterMisfit(format!("it is for the architecture {made_for:?}, not {architecture:?}")));
    }
    match metadata.optional("adapter.lora.alpha")?.unwrap_or(0.0f32) {
        alpha if alpha.is_finite() => Ok(alpha),
        alpha => Err(Error::BadAdapter(format!("its alpha is {alpha}"))),
    }
}

fn halves<'a>(gguf: &'a Gguf, weight: &str) -> [Option<&'a Tensor>; 2] {
    HALVES.map(|half| gguf.tensor(&format!("{weight}{half}")))
}

fn check_tensors(gguf: &Gguf) -> Result<()> {
    let mut has_pairs = false;
    for tensor in gguf.tensors() {
        let bad = |fault: &str| Error::BadAdapter(format!("tensor {:?} {fault}", tensor.name()));
        let Some(weight) = HALVES.iter().find_map(|half| tensor.name().strip_suffix(half)) else {
            // Adapters that were extracted from a tuned model bring its norms, which llama.cpp leaves out too.
            if tensor.name().ends_with("_norm.weight") {
                tracing::warn!("the adapter's {} is left out, since norms cannot be adapted", tensor.name());
                continue;
            }
            return Err(bad("is neither a lora_a nor a lora_b"));
        };
        if let Some(missing) = halves(gguf, weight).iter().position(Option::is_none) {
            return Err(bad(&format!("lacks its other half, {}", &HALVES[missing][1..])));
        }
        has_pairs = true;
        if tensor.elements() == 0 {
            return Err(bad("is empty"));
        }
        // On a GPU a scale of zero would not keep such a value from the other requests of a batch.
        if !tensor.dequantize()?.iter().all(|value| value.is_finite()) {
            return Err(bad("holds an infinity or a NaN"));
        }
    }
    if has_pairs { Ok(()) } else { Err(Error::BadAdapter("it holds no LoRA tensors".to_owned())) }
}
