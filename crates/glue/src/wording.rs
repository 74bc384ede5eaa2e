//! The crates below advise the command's users. A GLUE client has fields where they have flags and routes.

use std::fmt::Display;

/// Each phrase, and what a client is told instead. The tests here and those of `chaski glue` provoke every one.
const PHRASES: &[(&str, &str)] = &[
    (
        "lower -c, choose smaller types with -ctk and -ctv, or raise --kv-memory",
        "lower n_ctx, or choose smaller types with cache_type_k and cache_type_v",
    ),
    ("lower -ngl, -c or -b", "lower n_gpu_layers, n_ctx or n_batch"),
    ("; lower -c", "; lower n_ctx"),
    ("a lower -b", "a lower n_batch"),
    ("use another --device", "set n_gpu_layers to 0"),
    ("raise the context size", "raise n_ctx"),
    ("lower --image-max-tokens, or raise -c", "lower image_max_tokens, or raise n_ctx"),
    ("give its mmproj file with --mmproj", "load its mmproj file with it"),
    ("give it with --mmproj, beside its model", "load it beside its model"),
    ("give it with --lora, beside its base model", "give it in lora_paths, beside its base model"),
    ("as a GGUF file or a PEFT folder", "as a GGUF file"),
    ("a .gguf file or a Hugging Face model folder", "a .gguf file"),
    ("keep all parts of a split model in one folder, under their original names", "give each part of the model once"),
    ("this server does not embed; start it with --embeddings", "the model does not embed; load it with embeddings"),
    (
        "this server does not embed; use /v1/rerank, or start it with --pooling",
        "the model reranks; to embed, load it with pooling_type",
    ),
    ("use /embeddings, or start with --pooling", "load the model with pooling_type"),
    (
        "this server does not rerank; start it with --reranking",
        "the model does not rerank; load it with pooling_type rank",
    ),
    (
        "this server fetches no URLs; send the file as a data: URL, or start the server with --media-urls",
        "URLs are not fetched; send the file itself",
    ),
    ("documents[0]: ", "the query with the document: "),
];

/// One line, whatever the error quotes.
pub fn for_client(error: &dyn Display) -> String {
    let line = error.to_string().replace(char::is_control, " ");
    PHRASES.iter().fold(line, |line, (phrase, instead)| line.replace(phrase, instead))
}

#[cfg(test)]
mod tests {
    use chaski_graph::Error;

    use super::*;

    #[test]
    fn a_gpu_s_faults_name_fields_and_no_flags() {
        let (name, cause) = (|| "Mock".to_owned(), || "why".to_owned());
        for (error, field) in [
            (Error::DeviceFull(name()), "n_gpu_layers"),
            (Error::DeviceLost { name: name(), cause: cause() }, "n_batch"),
            (Error::Kernel { kernel: "norm", device: name(), cause: cause() }, "n_gpu_layers"),
        ] {
            let line = for_client(&error);
            assert!(line.contains(field) && !line.contains(" -"), "{line}");
        }
    }
}
