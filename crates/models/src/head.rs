//! From the final hidden states to logits and embeddings.

use chaski_graph::{Builder, Linear, Output, Unary, Value};

use crate::Result;
use crate::projection::Project;
use crate::reader::outputs_of;
use crate::transformer::{EMBEDDINGS, Family, Transformer};

const LABELS: &str = "classifier.output_labels";
const POOLER: &str = "cls.weight";
const CLASSIFIER: &str = "cls.output.weight";

/// What a model's logits score.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Logits {
    /// The next token.
    Vocabulary,
    /// A classifier's labels, of which there is at least one. Those that the file does not name are `LABEL_0` and so on.
    Labels(Vec<String>),
    /// It has none, and only embeds.
    None,
}

/// Adds whichever head the file has, on the rows that want logits.
pub fn build(g: &Builder, model: &Transformer, hidden: Value) -> Result<(Logits, Option<Value>)> {
    let x = || g.gather_wanting(hidden, Output::Logits);
    Ok(if model.weights.has(POOLER) || model.weights.has(CLASSIFIER) && !classifier_embeds(model)? {
        // Nothing is left to use a classifier's vocabulary projection, if it has kept one.
        model.weights.ignore("output.weight");
        let (labels, logits) = classifier(g, model, x())?;
        (Logits::Labels(labels), Some(logits))
    } else if !model.family.is_encoder() {
        (Logits::Vocabulary, Some(vocabulary(g, model, x())?))
    } else {
        (Logits::None, None)
    })
}

/// The rows that want embeddings, through the file's projection of them if it has one, and their width.
pub fn embeddings(g: &Builder, model: &Transformer, hidden: Value) -> Result<(Value, usize)> {
    let x = g.gather_wanting(hidden, Output::Embeddings);
    let name = if classifier_embeds(model)? { "cls.output" } else { "dense_2" };
    let Ok(rows) = model.weights.rows(&format!("{name}.weight")) else { return Ok((x, model.width)) };
    Ok((g.project(x, model.weights.projection(name, model.width, rows.max(1))?), rows))
}

/// Some embedders keep their projection under the classifier's name, and give its width instead of labels.
fn classifier_embeds(model: &Transformer) -> Result<bool> {
    let has_width = model.settings.optional_size("embedding_length_out")?.is_some();
    Ok(has_width && model.weights.has(CLASSIFIER) && model.settings.optional::<&[String]>(LABELS)?.is_none())
}

/// The output projection, which is the embedding table if the file has no other.
fn vocabulary(g: &Builder, model: &Transformer, x: Value) -> Result<Value> {
    let name = if model.weights.has("output.weight") { "output.weight" } else { EMBEDDINGS };
    let weight = model.weights.matrix(name, model.vocab_size, model.width)?;
    let linear = Linear { weight, bias: model.weights.optional_vector("output.bias", model.vocab_size)? };
    let logits = g.project(x, model.weights.scaled(name.trim_end_matches(".weight"), linear)?);
    Ok(model.settings.enabled("final_logit_softcapping")?.map_or(logits, |cap| g.unary(logits, Unary::SoftCap(cap))))
}

/// BERT's pooler and then a projection to the labels, each if the file has it.
fn classifier(g: &Builder, model: &Transformer, mut x: Value) -> Result<(Vec<String>, Value)> {
    let (weights, width) = (&model.weights, model.width);
    let names: Option<&[String]> = model.settings.optional(LABELS)?;
    let count;
    if weights.has(CLASSIFIER) {
        count = weights.rows(CLASSIFIER)?.max(1);
        if weights.has(POOLER) {
            x = g.unary(g.linear(x, weights.linear("cls", width, width)?), Unary::TANH);
        } else if model.family == Family::Encoder {
            tracing::warn!("the file lacks BERT's pooler, so its scores may be wrong; use the model's safetensors");
        }
        x = g.linear(x, weights.linear("cls.output", width, count)?);
    } else {
        // The pooler's first outputs are then the scores.
        let pooler = weights.linear("cls", width, weights.rows(POOLER)?.max(1))?;
        count = names.map_or(1, <[_]>::len).clamp(1, pooler.weight.rows());
        x = g.unary(g.linear(x, outputs_of(&pooler, 0..count)), Unary::TANH);
    }
    let labels = names.map_or_else(|| (0..count).map(|index| format!("LABEL_{index}")).collect(), <[_]>::to_vec);
    model.settings.require(LABELS, labels.len() == count, &format!("a name for each of the head's {count} outputs"))?;
    Ok((labels, x))
}
