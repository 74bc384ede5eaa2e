//! Embedders and rerankers. `tools/make_embed_fixtures.py` writes their fixtures.

use chaski_gguf::BlockType;
use chaski_text::{EncodeOptions, RerankFormat, Tokenizer};

use super::*;

pub const BERT: &str = "../embed/bert";
pub const BERT_RERANK: &str = "../embed/bert-rerank";
const ROBERTA_RERANK: &str = "../embed/xlm-roberta-rerank";
pub const QWEN3_EMBED: &str = "../embed/qwen3-embed";
pub const QWEN3_RERANK: &str = "../embed/qwen3-rerank";

const POOLING: &str = "1_Pooling/config.json";
const CLS_OUTPUT: &str = "cls.output.weight";

fn pooling(metadata: &Metadata) -> Option<u32> {
    metadata.optional(&format!("{}.pooling_type", metadata.get::<&str>("general.architecture").unwrap())).unwrap()
}

fn values(gguf: &Gguf, name: &str) -> Vec<f32> {
    gguf.tensor(name).unwrap().dequantize().unwrap()
}

fn encode(metadata: &Metadata, text: &str) -> Vec<u32> {
    Tokenizer::new(metadata).unwrap().encode(text, EncodeOptions { add_special: true, parse_special: false })
}

fn module(class: &str) -> Value {
    json!({"path": "2_Other", "type": format!("sentence_transformers.models.{class}")})
}

#[test]
fn fixtures_import_as_llama_cpp_converts_them() {
    for (name, expected_pooling) in [(BERT, 1), (BERT_RERANK, 4), (QWEN3_EMBED, 3)] {
        let (ours, theirs) = (converted(&fixture(name).join("hf"), Some(Quantization::F32)).unwrap(), reference(name));
        assert_same_tensors(&ours, &theirs);
        assert_eq!(pooling(&ours.metadata), Some(expected_pooling));
        for (key, expected) in theirs.metadata.iter() {
            let is_label = ["general.name", "general.size_label"].contains(&key);
            assert!(is_label || ours.metadata.value(key) == Some(expected), "{key} of {name}");
        }
    }
}

#[test]
fn texts_get_the_tokens_that_transformers_gives() {
    for name in [BERT, QWEN3_EMBED] {
        let expected: Value = serde_json::from_slice(&fs::read(fixture(name).join("expected.json")).unwrap()).unwrap();
        let metadata = Folder::of(name).metadata();
        for case in expected["texts"].as_array().unwrap() {
            assert_eq!(json!(encode(&metadata, case["text"].as_str().unwrap())), case["ids"], "{}", case["text"]);
        }
    }
}

#[test]
fn xlm_roberta_imports_as_llama_cpp_converts_it_and_joins_pairs_as_transformers_does() {
    let (ours, theirs) = (Folder::of(ROBERTA_RERANK).import(), reference(ROBERTA_RERANK));
    assert_same_tensors(&ours, &theirs);
    assert_eq!(ours.metadata.value("bert.context_length"), theirs.metadata.value("bert.context_length"));
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture(ROBERTA_RERANK).join("expected.json")).unwrap()).unwrap();
    let mut early = theirs.metadata.clone();
    early.remove("tokenizer.ggml.add_sep_token");
    for metadata in [ours.metadata, theirs.metadata, early] {
        let tokenizer = Tokenizer::new(&metadata).unwrap();
        let format = RerankFormat::new(&metadata, &tokenizer).unwrap();
        for case in expected["pairs"].as_array().unwrap() {
            let [query, document] = [&expected["query"], &case["document"]].map(|text| text.as_str().unwrap());
            assert_eq!(json!(format.encode(query, document, &tokenizer).tokens), case["ids"], "{document}");
        }
    }
    let folder = Folder::of(ROBERTA_RERANK);
    folder.set("config.json", json!({"pad_token_id": 257})).assert_unsupported("config.json", "none of the 258");
}

#[test]
fn older_checkpoints_with_other_heads_give_their_encoder() {
    for class in ["BertForMaskedLM", "BertForPreTraining", "BertForTokenClassification"] {
        let folder = Folder::of(BERT);
        folder.set("config.json", json!({"architectures": [class]})).edit_tensors(|tensors| {
            let older = |name: &str| name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            *tensors = tensors.iter().map(|(name, t)| (format!("bert.{}", older(name)), t.clone())).collect();
            tensors.insert("bert.embeddings.position_ids".into(), (Dtype::I64, vec![1, 2], vec![0; 16]));
            for head in ["cls.predictions.bias", "classifier.bias"] {
                tensors.insert(head.into(), (Dtype::F32, vec![2], vec![0; 8]));
            }
        });
        let ours = folder.remove("modules.json").import();
        assert_same_tensors(&ours, &reference(BERT));
        assert_eq!(pooling(&ours.metadata), None);
    }
}

#[test]
fn a_classifier_with_a_pooling_module_is_an_embedder() {
    let folder = Folder::of(BERT);
    let ours = folder.set("config.json", json!({"architectures": ["BertForSequenceClassification"]})).import();
    assert_same_tensors(&ours, &reference(BERT));
    assert_eq!(pooling(&ours.metadata), Some(1));
}

#[test]
fn a_classifier_that_names_no_labels_has_two() {
    let folder = Folder::of(BERT_RERANK);
    folder.set("config.json", json!({"id2label": null})).edit_tensors(|tensors| {
        for (_, (_, shape, data)) in tensors.iter_mut().filter(|(name, _)| name.starts_with("classifier")) {
            (shape[0], *data) = (2, data.repeat(2));
        }
    });
    let ours = folder.import();
    assert_eq!(ours.metadata.get::<&[String]>("bert.classifier.output_labels").unwrap(), ["LABEL_0", "LABEL_1"]);
    assert_eq!(values(&ours, CLS_OUTPUT), values(&reference(BERT_RERANK), CLS_OUTPUT).repeat(2));
}

#[test]
fn vocab_txt_alone_gives_the_same_tokenizer() {
    for name in [BERT, BERT_RERANK] {
        let folder = Folder::of(name);
        let expected = folder.metadata();
        let lowercase = name == BERT;
        folder.remove("tokenizer.json").write("tokenizer_config.json", json!({"do_lower_case": lowercase}).to_string());
        assert!(folder.metadata() == expected);
        let list = String::from_utf8(folder.read("vocab.txt")).unwrap();
        assert!(folder.write("vocab.txt", format!("\u{feff}{list}\n").replace('\n', "\r\n")).metadata() == expected);
        folder.write("vocab.txt", list.replace("[SEP]", "[END]")).assert_unsupported("", "lacks the token \"[SEP]\"");
    }
}

#[test]
fn early_tokenizer_files_give_the_same_tokenizer() {
    let folder = Folder::of(BERT_RERANK);
    let expected = folder.metadata();
    folder.remove("tokenizer_config.json").remove("vocab.txt").edit("tokenizer.json", |file| {
        file["model"].as_object_mut().unwrap().remove("type");
        file["post_processor"] = json!({"type": "BertProcessing", "sep": ["[SEP]", 4], "cls": ["[CLS]", 3]});
    });
    assert!(folder.metadata() == expected);
}

#[test]
fn case_and_accents_are_folded_as_any_of_the_files_asks() {
    let cased = Folder::of(BERT_RERANK).metadata();
    for (file, fields, folded) in [
        ("tokenizer_config.json", json!({"do_lower_case": true}), "the cafe"),
        ("tokenizer_config.json", json!({"do_lower_case": true, "strip_accents": false}), "the café"),
        ("tokenizer_config.json", json!({"strip_accents": true}), "The Cafe"),
        ("sentence_bert_config.json", json!({"do_lower_case": true}), "the café"),
    ] {
        let metadata = Folder::of(BERT_RERANK).write(file, fields.to_string()).metadata();
        assert_eq!(encode(&metadata, "The Café"), encode(&cased, folded), "{fields}");
    }
}

#[test]
fn pooling_is_read_in_both_forms() {
    for (config, expected) in [
        (json!({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false, "include_prompt": true}), 2),
        (json!({"pooling_mode_lasttoken": true, "pooling_mode_mean_tokens": false}), 3),
        (json!({"pooling_mode": "cls"}), 2),
        (json!({"pooling_mode": ["mean"]}), 1),
    ] {
        assert_eq!(pooling(&Folder::of(BERT).write(POOLING, config.to_string()).metadata()), Some(expected));
    }
}

#[test]
fn what_would_change_the_vectors_is_refused_by_name() {
    for (file, fields, expected) in [
        ("config.json", json!({"position_embedding_type": "relative_key"}), "relative_key"),
        ("config.json", json!({"hidden_act": "relu"}), "relu"),
        ("config.json", json!({"is_decoder": true}), "is_decoder"),
        ("config.json", json!({"num_attention_heads": 3}), "into 3 attention heads"),
        ("config.json", json!({"architectures": ["XLMRobertaXLModel"]}), ", BertModel"),
        (POOLING, json!({"pooling_mode": "weightedmean"}), "weightedmean"),
        (POOLING, json!({"pooling_mode": ["cls", "mean"]}), "cls + mean"),
        (POOLING, json!({"pooling_mode_max_tokens": true}), "mean_tokens + max_tokens"),
        ("tokenizer.json", json!({"normalizer": {"type": "NFKC"}}), "NFKC"),
        ("tokenizer.json", json!({"pre_tokenizer": {"type": "Whitespace"}}), "Whitespace"),
        ("tokenizer.json", json!({"model": {"type": "WordLevel"}}), "WordLevel"),
        ("tokenizer_config.json", json!({"tokenize_chinese_chars": false}), "tokenize_chinese_chars"),
    ] {
        Folder::of(BERT).set(file, fields).assert_unsupported(file, expected);
    }
    for name in [BERT, QWEN3_EMBED] {
        let folder = Folder::of(name);
        folder.edit("modules.json", |modules| modules[2] = module("Dense"));
        folder.assert_unsupported("modules.json", "the module \"Dense\"");
    }
    Folder::of(BERT).remove(POOLING).assert_unsupported("modules.json", POOLING);
    let japanese = Folder::of(BERT);
    japanese.remove("tokenizer.json").set("tokenizer_config.json", json!({"tokenizer_class": "BertJapaneseTokenizer"}));
    japanese.assert_unsupported("tokenizer_config.json", "BertJapaneseTokenizer");
    let headless = Folder::of(BERT_RERANK);
    headless.edit_tensors(|tensors| drop(tensors.remove("bert.pooler.dense.weight")));
    headless.assert_refused(WEIGHTS, "\"pooler.dense.weight\" is missing");
}

#[test]
fn a_decoder_that_embeds_needs_no_output_matrix() {
    for class in ["Qwen3Model", "Qwen3ForCausalLM"] {
        let folder = Folder::of(QWEN3_EMBED);
        let ours = folder.set("config.json", json!({"architectures": [class], "tie_word_embeddings": false})).import();
        assert_same_tensors(&ours, &reference(QWEN3_EMBED));
        assert_eq!(pooling(&ours.metadata), Some(3));
    }
}

#[test]
fn a_qwen3_reranker_stays_a_language_model() {
    let folder = Folder::of(QWEN3_RERANK);
    let ours = folder.write("modules.json", json!([module("Transformer"), module("LogitScore")]).to_string()).import();
    assert!(ours.tensor(CLS_OUTPUT).is_none() && pooling(&ours.metadata).is_none());
}

#[test]
fn a_score_head_becomes_the_rows_for_yes_and_no() {
    let classifier = |labels: Value| {
        let (folder, rows) = (Folder::of(QWEN3_RERANK), labels.as_object().unwrap().len());
        let score = (1..=rows).flat_map(|row| (row as f32).to_le_bytes().repeat(64)).collect();
        folder.edit_tensors(|tensors| drop(tensors.insert("score.weight".into(), (Dtype::F32, vec![rows, 64], score))));
        folder.set("config.json", json!({"architectures": ["Qwen3ForSequenceClassification"], "id2label": labels}));
        folder
    };
    for (labels, [yes, no]) in [
        (json!({"0": "LABEL_0"}), [1.0, 0.0]),
        (json!({"0": "LABEL_0", "1": "LABEL_1"}), [2.0, 1.0]),
        (json!({"0": "yes", "1": "no"}), [1.0, 2.0]),
    ] {
        let ours = classifier(labels).import();
        assert_eq!(values(&ours, CLS_OUTPUT), [[yes; 64], [no; 64]].concat());
        for key in ["qwen3.pooling_type", "qwen3.classifier.output_labels", "tokenizer.chat_template.rerank"] {
            assert_eq!(ours.metadata.value(key), reference(QWEN3_RERANK).metadata.value(key));
        }
    }
    classifier(json!({"0": "a", "1": "b", "2": "c"})).assert_unsupported("config.json", "3 labels");
}

/// The quantized types are those that llama-quantize gives to the fixture's GGUF file.
#[test]
fn positions_and_token_types_stay_f32_at_any_precision() {
    use BlockType::*;
    let names = ["token_embd", "position_embd", "token_types", "blk.0.attn_q", "cls", "cls.output"];
    for (quantization, expected) in [
        (None, [BF16, F32, F32, BF16, BF16, BF16]),
        (Some(Quantization::F16), [F16, F32, F32, F16, F16, F32]),
        (Some(Quantization::Q8_0), [Q8_0, F32, F32, Q8_0, Q8_0, F32]),
        (Some(Quantization::Q4_K_M), [Q8_0, F32, F32, Q5_0, Q5_0, F32]),
    ] {
        let gguf = converted(&fixture(BERT_RERANK).join("hf"), quantization).unwrap();
        assert_eq!(names.map(|name| gguf.tensor(&format!("{name}.weight")).unwrap().block_type()), expected);
    }
}
