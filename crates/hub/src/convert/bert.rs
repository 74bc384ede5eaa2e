//! The configuration and tensors of BERT and RoBERTa, which share little with those of the decoders.

use std::ops::Range;

use chaski_gguf::BlockType;

use super::Result;
use super::architecture::Module;
use super::architecture::Size::{self, FeedForward, Hidden};
use super::config::{self, Keys, MAX_HEADS, MAX_LAYERS, MAX_WIDTH};
use super::head::Head;
use super::json::Object;
use super::output::{Edit, Planned};
use super::weights::Weights;

pub const NAME: &str = "bert";
const CLASSIFIER: &str = "BertForSequenceClassification";

/// Of all but the classifier, only the encoder is imported.
pub const CLASSES: [&str; 8] = [
    "BertModel",
    CLASSIFIER,
    "BertForMaskedLM",
    "BertForPreTraining",
    "BertForNextSentencePrediction",
    "BertForMultipleChoice",
    "BertForTokenClassification",
    "BertForQuestionAnswering",
];

/// How the classes of RoBERTa and its relatives start, where those above have `Bert`, and their `model_type`s.
const ROBERTAS: [(&str, &str); 3] = [("Roberta", "roberta"), ("XLMRoberta", "xlm-roberta"), ("Camembert", "camembert")];

/// The modules of a layer.
pub const MODULES: &[Module] = &[
    ("attention.self.query", "attn_q", &[Hidden, Hidden]),
    ("attention.self.key", "attn_k", &[Hidden, Hidden]),
    ("attention.self.value", "attn_v", &[Hidden, Hidden]),
    ("attention.output.dense", "attn_output", &[Hidden, Hidden]),
    ("attention.output.LayerNorm", "attn_output_norm", &[Hidden]),
    ("intermediate.dense", "ffn_up", &[Hidden, FeedForward]),
    ("output.dense", "ffn_down", &[FeedForward, Hidden]),
    ("output.LayerNorm", "layer_output_norm", &[Hidden]),
];

const DEFAULTS: &str = r#"{"vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
    "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512, "type_vocab_size": 2,
    "layer_norm_eps": 1e-12}"#;

/// GELU and its tanh form, which differ by less than 0.0005. GGUF does not tell them apart.
const ACTIVATIONS: [&str; 5] = ["gelu", "gelu_python", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"];

/// Whether this is one of the classes, or the `model_type` of a configuration that names none.
pub fn is_class(class: &str) -> bool {
    let class = berts_class(class);
    class == NAME || CLASSES.contains(&class.as_str())
}

pub fn is_classifier(class: &str) -> bool {
    berts_class(class) == CLASSIFIER
}

/// BERT's counterpart of a name from RoBERTa's family. Any other stays as it is.
fn berts_class(class: &str) -> String {
    let counterpart = |&(start, model_type): &(&str, &str)| match class.strip_prefix(start) {
        Some(head) => Some(format!("Bert{head}")),
        None => (class == model_type).then(|| NAME.to_owned()),
    };
    ROBERTAS.iter().find_map(counterpart).unwrap_or_else(|| class.to_owned())
}

/// A configuration that GGUF can hold.
pub struct Bert {
    /// With transformers' defaults filled in.
    pub fields: Object,
    pub vocabulary: u32,
    pub token_types: u32,
    pub keys: Keys,
    layers: u32,
    hidden: u32,
    feed_forward: u32,
    positions: u32,
    /// RoBERTa counts from after its padding token. GGUF leaves out the rows before that.
    first_position: u32,
    /// The modules of a classifier: the one before its `tanh`, and the one after.
    head: [&'static str; 2],
}

impl Bert {
    pub fn new(file: Object) -> Result<Self> {
        let class = config::class(&file)?;
        let fields = config::text_fields(file, &[DEFAULTS])?;
        check_representable(&fields)?;
        let count = |key, limit| fields.required(key, fields.count(key, limit)?);
        let (hidden, heads) = (count("hidden_size", MAX_WIDTH)?, count("num_attention_heads", MAX_HEADS)?);
        if !hidden.is_multiple_of(heads) {
            return Err(fields.damaged(format!("a width of {hidden} does not divide into {heads} attention heads")));
        }
        let layers = count("num_hidden_layers", MAX_LAYERS)?;
        let feed_forward = count("intermediate_size", MAX_WIDTH)?;
        let positions = count("max_position_embeddings", MAX_WIDTH)?;
        let (vocabulary, token_types) = (count("vocab_size", MAX_WIDTH)?, count("type_vocab_size", MAX_WIDTH)?);
        let (first_position, head) = if berts_class(&class) == class {
            (0, ["pooler.dense", "classifier"])
        } else {
            let padding: u32 = fields.optional("pad_token_id")?.unwrap_or(1);
            (padding.saturating_add(1), ["classifier.dense", "classifier.out_proj"])
        };
        if first_position >= positions {
            return Err(fields.damaged(format!("\"pad_token_id\" leaves none of the {positions} positions")));
        }
        let keys: Keys = vec![
            ("block_count", layers.into()),
            ("context_length", (positions - first_position).into()),
            ("embedding_length", hidden.into()),
            ("feed_forward_length", feed_forward.into()),
            ("attention.head_count", heads.into()),
            ("attention.layer_norm_epsilon", (fields.number("layer_norm_eps")? as f32).into()),
            ("attention.causal", false.into()),
        ];
        Ok(Self {
            fields,
            vocabulary,
            token_types,
            keys,
            layers,
            hidden,
            feed_forward,
            positions,
            first_position,
            head,
        })
    }

    /// The embedding comes first.
    pub fn plan(&self, head: &Head, weights: &mut Weights) -> Result<Vec<Planned>> {
        let (hidden, feed_forward) = (self.hidden as usize, self.feed_forward as usize);
        let mut table = |from: &str, to: &str, rows: Range<u32>| -> Result<_> {
            let rows = rows.start as usize..rows.end as usize;
            let table = weights.get(&format!("embeddings.{from}_embeddings.weight"), &[hidden, rows.end])?;
            Ok(Planned::new(to, table.slice_rows(rows), Edit::None))
        };
        let mut tensors = vec![
            table("word", "token_embd.weight", 0..self.vocabulary)?,
            table("position", "position_embd.weight", self.first_position..self.positions)?,
            table("token_type", "token_types.weight", 0..self.token_types)?,
        ];
        // llama.cpp adds these two as they are stored, which takes F32.
        tensors[1..].iter_mut().for_each(|table| table.store_as(BlockType::F32));

        let mut module = |from: &str, to: &str, shape: &[usize]| {
            for (part, shape) in [("weight", shape), ("bias", &shape[shape.len() - 1..])] {
                let (from, to) = (format!("{from}.{part}"), format!("{to}.{part}"));
                tensors.push(weights.plan(&from, &to, shape.to_vec(), Edit::None)?);
            }
            Ok(())
        };
        module("embeddings.LayerNorm", "token_embd_norm", &[hidden])?;
        for layer in 0..self.layers {
            for (from, to, sizes) in MODULES {
                let len = |size: &Size| if matches!(size, FeedForward) { feed_forward } else { hidden };
                let shape = &Vec::from_iter(sizes.iter().map(len));
                module(&format!("encoder.layer.{layer}.{from}"), &format!("blk.{layer}.{to}"), shape)?;
            }
        }
        if let Head::Classifier(labels) = head {
            module(self.head[0], "cls", &[hidden, hidden])?;
            module(self.head[1], "cls.output", &[hidden, labels.len()])?;
        }
        Ok(tensors)
    }
}

fn check_representable(fields: &Object) -> Result<()> {
    config::check_not_quantized(fields)?;
    if let Some(kind) = fields.optional::<String>("position_embedding_type")?.filter(|kind| kind != "absolute") {
        return Err(fields.unsupported(format!("a bert model with positions of type {kind:?}")));
    }
    let activation: String = fields.get("hidden_act")?;
    if !ACTIVATIONS.contains(&activation.as_str()) {
        return Err(fields.unsupported(format!("a bert model with the activation {activation:?}")));
    }
    if fields.flag("is_decoder")? {
        return Err(fields.unsupported("a bert model with \"is_decoder\""));
    }
    Ok(())
}
