//! Gemma 4's tokenizer, which is spelt as SentencePiece's are but merges in the order of a list.

use std::path::Path;

use super::Tokenizer;
use super::pipeline::Pipeline;
use crate::convert::Result;
use crate::convert::json::Object;

/// llama.cpp hides control tokens from its parser of replies, which needs these.
const VISIBLE: [&str; 7] =
    ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>"];

impl Tokenizer {
    pub fn read_for_gemma4(folder: &Path, model: &Object, rows: u32) -> Result<Self> {
        let pipeline = Pipeline::read(folder)?;
        let merges =
            pipeline.as_ref().filter(|pipeline| !pipeline.is_byte_level()).map(Pipeline::merges).transpose()?;
        let mut tokenizer = Self::with_pipeline(folder, model, rows, pipeline)?;
        if let Some(merges) = merges {
            tokenizer.metadata.set("tokenizer.ggml.model", "gemma4");
            tokenizer.metadata.remove("tokenizer.ggml.pre");
            tokenizer.metadata.set("tokenizer.ggml.merges", merges);
            // The model needs it, though the first checkpoints leave it to the chat template.
            tokenizer.metadata.set("tokenizer.ggml.add_bos_token", true);
        }
        VISIBLE.into_iter().for_each(|text| tokenizer.vocabulary.make_user_defined(text));
        Ok(tokenizer)
    }
}
