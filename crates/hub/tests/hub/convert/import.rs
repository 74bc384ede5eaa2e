use chaski_gguf::BlockType;

use super::*;

#[test]
fn fixtures_import_as_llama_cpp_converts_them() {
    // These change no result.
    let ignored = ["general.name", "general.size_label", "tokenizer.ggml.add_sep_token"];
    for name in FIXTURES {
        let ours = converted(&fixture(name).join("hf"), Some(Quantization::F32)).unwrap();
        let mut theirs = reference(name);
        assert_same_tensors(&ours, &theirs);
        assert!(ours.tensors().all(|tensor| tensor.block_type() == BlockType::F32));
        if name == "gemma3" {
            // "\n" is an added token to transformers. llama.cpp's converter sees that only in tokenizer_config.json.
            let mut types: Vec<i32> = theirs.metadata.get("tokenizer.ggml.token_type").unwrap();
            types[6] = 4;
            theirs.metadata.set("tokenizer.ggml.token_type", types);
        }
        // For these families it types added tokens otherwise, or has another name for the same splitter. Their tokens are
        // compared with Hugging Face's instead.
        let own: &[&str] = match name {
            "gemma4" | "gemma4-moe" | "phi3" => &["tokenizer.ggml.scores", "tokenizer.ggml.token_type"],
            "lfm2" => &["tokenizer.ggml.pre"],
            _ => &[],
        };
        for (key, expected) in theirs.metadata.iter().filter(|(key, _)| !ignored.contains(key) && !own.contains(key)) {
            assert_eq!(ours.metadata.value(key), Some(expected), "{key} of {name}");
        }
    }
}

#[test]
fn shards_import_as_one_file() {
    for name in FIXTURES {
        let folder = Folder::of(name);
        assert_eq!(convert::weight_files(folder.path()).unwrap(), [WEIGHTS]);
        assert_same_tensors(&folder.shard().import(), &reference(name));
        assert_eq!(convert::weight_files(folder.path()).unwrap(), ["shard-0.safetensors", "shard-1.safetensors"]);
    }
}

#[test]
fn the_files_that_are_called_for_are_enough() {
    for name in FIXTURES {
        let files = fs::read_dir(fixture(name).join("hf")).unwrap().map(|entry| entry.unwrap().file_name());
        assert!(files.filter(|file| !convert::is_model_file(file.to_str().unwrap())).eq([WEIGHTS]));
        convert::check_supported(Folder::of(name).remove(WEIGHTS).path()).unwrap();
    }
    assert!(convert::is_model_file("model.safetensors.index.json"));
    assert!(convert::is_model_file("additional_chat_templates/tool_use.jinja"));
    assert!(!convert::is_model_file("original/tokenizer.model") && !convert::is_model_file("onnx/config.json"));
}

#[test]
fn settings_are_those_that_transformers_uses() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("configs.json")).unwrap();
    for case in cases {
        let folder = Folder::of(case["fixture"].as_str().unwrap());
        let removed = |key: &str| case["remove"].as_array().unwrap().contains(&key.into());
        folder.edit("config.json", |config| config.as_object_mut().unwrap().retain(|key, _| !removed(key)));
        let gguf = folder.set("config.json", case["set"].clone()).import();
        let (metadata, divisors) = (&gguf.metadata, gguf.tensor("rope_freqs.weight"));
        let close = |found: f32, expected: &Value| (f64::from(found) / expected.as_f64().unwrap() - 1.0).abs() < 2e-6;
        assert_eq!(divisors.is_some(), case["expected"]["rope_freqs"].is_array(), "{case}");

        for (name, expected) in case["expected"].as_object().unwrap() {
            let key = format!("{}.{name}", metadata.get::<&str>("general.architecture").unwrap());
            let agrees = match expected {
                Value::Array(expected) if name == "rope_freqs" => {
                    let found = divisors.unwrap().dequantize().unwrap();
                    found.len() == expected.len() && found.into_iter().zip(expected).all(|(a, b)| close(a, b))
                }
                Value::Array(_) => json!(metadata.get::<Vec<bool>>(&key).unwrap()) == *expected,
                Value::String(text) => metadata.get::<&str>(&key).unwrap() == text,
                Value::Null => metadata.value(&key).is_none(),
                number => close(metadata.get(&key).unwrap(), number),
            };
            assert!(agrees, "{key} is {:?} in {case}", metadata.value(&key));
        }
    }
}

#[test]
fn the_text_model_is_taken_out_of_a_multimodal_gemma() {
    for prefix in ["language_model.model.", "model.language_model."] {
        let folder = Folder::of("gemma3");
        folder.edit("config.json", |config| {
            let defaults = ["architectures", "tie_word_embeddings", "layer_types", "rms_norm_eps", "eos_token_id"];
            config.as_object_mut().unwrap().retain(|key, _| !defaults.contains(&key.as_str()));
            *config = json!({"architectures": ["Gemma3ForConditionalGeneration"], "text_config": config});
        });
        folder.edit_tensors(|tensors| {
            *tensors = tensors.iter().map(|(name, t)| (name.replacen("model.", prefix, 1), t.clone())).collect();
            tensors.insert("vision_tower.position_ids".into(), (Dtype::I64, vec![1], vec![0; 8]));
        });
        let (ours, plain) = (folder.import(), Folder::of("gemma3").metadata());
        assert_same_tensors(&ours, &reference("gemma3"));
        assert!(plain.iter().all(|(key, value)| key == "general.name" || ours.metadata.value(key) == Some(value)));
    }
}

#[test]
fn biases_keep_in_step_with_the_rows_of_their_matrices() {
    let folder = Folder::of("llama");
    folder.set("config.json", json!({"attention_bias": true, "mlp_bias": true})).edit_tensors(|tensors| {
        for (name, (dtype, shape, data)) in tensors.clone().into_iter().filter(|(name, _)| name.contains("_proj")) {
            let first_column = data.chunks(shape[1] * 2).flat_map(|row| &row[..2]).copied().collect();
            tensors.insert(name.replace("weight", "bias"), (dtype, vec![shape[0]], first_column));
        }
    });
    let (ours, theirs) = (folder.import(), reference("llama"));
    let biases: Vec<_> = ours.tensors().filter(|tensor| tensor.name().ends_with(".bias")).collect();
    assert_eq!(biases.len(), 2 * 7);
    for bias in biases {
        let matrix = theirs.tensor(&bias.name().replace("bias", "weight")).unwrap();
        let first_column: Vec<_> = matrix.dequantize().unwrap().into_iter().step_by(matrix.width()).collect();
        assert_eq!(bias.dequantize().unwrap(), first_column, "{bias:?}");
    }
}

#[test]
fn heads_stay_whole_across_the_chunks_of_a_large_matrix() {
    const COPIES: usize = 45;
    let folder = Folder::of("llama");
    folder.set("config.json", json!({"hidden_size": 64 * COPIES})).edit_tensors(|tensors| {
        for (name, (_, shape, data)) in tensors {
            let axis = if name.contains("o_proj") || name.contains("down_proj") { 0 } else { shape.len() - 1 };
            *data = data.chunks(2 * shape[axis..].iter().product::<usize>()).flat_map(|x| x.repeat(COPIES)).collect();
            shape[axis] *= COPIES;
        }
    });
    let queries = |gguf: Gguf| gguf.tensor("blk.1.attn_q.weight").unwrap().dequantize().unwrap();
    let expected: Vec<_> = queries(reference("llama")).chunks(64).flat_map(|row| row.repeat(COPIES)).collect();
    assert!(queries(folder.import()) == expected);
}

#[test]
fn tied_weights_may_be_stored_as_the_output() {
    let folder = Folder::of("llama");
    folder.edit_tensors(|tensors| {
        let table = tensors.remove("model.embed_tokens.weight").unwrap();
        tensors.insert("lm_head.weight".into(), table);
    });
    assert_same_tensors(&folder.import(), &reference("llama"));
}

#[test]
fn buffers_that_older_checkpoints_hold_are_left_out() {
    let folder = Folder::of("llama");
    folder.edit_tensors(|tensors| {
        tensors.insert("model.layers.0.self_attn.rotary_emb.inv_freq".into(), (Dtype::F32, vec![8], vec![0; 32]));
        tensors.insert("model.position_ids".into(), (Dtype::I64, vec![1, 2], vec![0; 16]));
    });
    assert_same_tensors(&folder.import(), &reference("llama"));
}

#[test]
fn without_a_type_matrices_keep_theirs() {
    let gguf = Folder::of("qwen2").import();
    assert_eq!(gguf.metadata.get::<u32>("general.file_type").unwrap(), 32);
    for tensor in gguf.tensors() {
        assert_eq!(tensor.block_type(), if tensor.rows() == 1 { BlockType::F32 } else { BlockType::BF16 });
    }
}

#[test]
fn routers_convolutions_and_biases_are_f32_at_any_precision() {
    let kept = ["ffn_gate_inp.weight", "ssm_conv1d.weight", "shortconv.conv.weight", ".bias"];
    for name in ["qwen35moe", "lfm2", "gpt-oss", "deepseek2"] {
        for (quantization, usual) in [(None, BlockType::BF16), (Some(Quantization::Q8_0), BlockType::Q8_0)] {
            for tensor in converted(&fixture(name).join("hf"), quantization).unwrap().tensors() {
                let is_kept = tensor.rows() == 1 || kept.iter().any(|end| tensor.name().ends_with(end));
                assert_eq!(tensor.block_type(), if is_kept { BlockType::F32 } else { usual }, "{tensor:?} of {name}");
            }
        }
    }
}

#[test]
fn byte_order_marks_and_crlf_change_nothing() {
    let folder = Folder::of("llama");
    let expected = folder.write("chat_template.jinja", "one\ntwo\n").metadata();
    for (file, content) in files_in(folder.shard().path()).iter().filter(|(file, _)| !file.ends_with(".safetensors")) {
        folder.write(file, format!("\u{feff}{}", str::from_utf8(content).unwrap().replace('\n', "\r\n")));
    }
    assert!(folder.metadata() == expected);
}

#[test]
fn pythons_nan_and_infinity_matter_only_where_they_are_used() {
    const TEMPLATE: &str = r#"NaN \" Infinity " é \"#;
    let folder = Folder::of("llama");
    let expected = folder.set("tokenizer_config.json", json!({"chat_template": TEMPLATE})).metadata();
    assert_eq!(expected.get::<&str>("tokenizer.chat_template").unwrap(), TEMPLATE);
    let append = |file, fields: &str| {
        let text = String::from_utf8(folder.read(file)).unwrap();
        folder.write(file, format!("{}, {fields}}}", text.trim_end().strip_suffix('}').unwrap()))
    };
    for file in ["config.json", "generation_config.json", "tokenizer_config.json"] {
        append(file, r#""model_max_length": Infinity, "limits": [-Infinity,NaN]"#);
    }
    assert!(folder.metadata() == expected);
    append("config.json", r#""rms_norm_eps": NaN"#).assert_unsupported("config.json", "\"rms_norm_eps\" is wrong");
}

#[cfg(unix)]
#[test]
fn a_snapshot_of_links_is_named_after_its_repository() {
    let cache = TempDir::new().unwrap();
    let snapshot = cache.path().join("models--owner--Tiny-1/snapshots/abc");
    fs::create_dir_all(&snapshot).unwrap();
    for entry in fs::read_dir(fixture("gemma3").join("hf")).unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(entry.path(), snapshot.join(entry.file_name())).unwrap();
    }
    let gguf = converted(&snapshot, None).unwrap();
    assert_same_tensors(&gguf, &reference("gemma3"));
    assert_eq!(gguf.metadata.get::<&str>("general.name").unwrap(), "Tiny-1");
}
