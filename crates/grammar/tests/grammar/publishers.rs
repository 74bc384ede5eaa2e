//! What a publisher's template writes is allowed by the guide, and parses back to the message that it came from.

use chaski_text::reply::{Shape, Sign, Start};
use chaski_text::{Chat, ChatTemplate, Passage, Prefill};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::replies::{Asked, Message, VOCABULARIES, Vocabulary};
use super::*;

/// A template, its family, and whether it writes a message's reasoning and its content before the calls.
const TEMPLATES: [(&str, &str, [bool; 2]); 36] = [
    ("NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use", "Hermes", [false, false]),
    ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "Hermes", [false, false]),
    ("Qwen-Qwen2.5-7B-Instruct", "Hermes", [false, true]),
    ("Qwen-QwQ-32B", "Hermes", [false, true]),
    ("Qwen-Qwen3-0.6B", "Hermes", [true, true]),
    ("Bielik-11B-v3.0-Instruct", "Hermes", [true, true]),
    ("MiMo-VL", "Hermes", [false, true]),
    ("Qwen3-Coder", "Qwen XML", [false, true]),
    ("Qwen3.5-4B", "Qwen XML", [true, true]),
    ("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "Qwen XML", [true, true]),
    ("StepFun3.5-Flash", "Qwen XML", [true, true]),
    ("meta-llama-Llama-3.1-8B-Instruct", "Llama 3", [false, false]),
    ("meta-llama-Llama-3.2-3B-Instruct", "Llama 3", [false, false]),
    ("meta-llama-Llama-3.3-70B-Instruct", "Llama 3", [false, false]),
    ("mistralai-Mistral-Nemo-Instruct-2407", "Mistral Nemo", [false, false]),
    ("Mistral-Small-3.2-24B-Instruct-2506", "Mistral", [false, false]),
    ("unsloth-mistral-Devstral-Small-2507", "Mistral", [false, true]),
    ("mistralai-Ministral-3-14B-Reasoning-2512", "Mistral", [true, true]),
    ("google-gemma-4-31B-it", "Gemma 4", [true, false]),
    ("google-gemma-4-31B-it-interleaved", "Gemma 4", [true, false]),
    ("openai-gpt-oss-120b", "Harmony", [true, false]),
    ("deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "DeepSeek R1", [false, false]),
    ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "DeepSeek R1", [false, false]),
    ("deepseek-ai-DeepSeek-V3.1", "DeepSeek V3.1", [false, true]),
    ("deepseek-ai-DeepSeek-V3.2", "DeepSeek V3.2", [true, true]),
    ("deepseek-ai-DeepSeek-V4", "DeepSeek V4", [true, true]),
    ("GLM-4.6", "GLM", [true, true]),
    ("GLM-4.7-Flash", "GLM", [true, true]),
    ("GLM-5.2", "GLM", [true, true]),
    ("moonshotai-Kimi-K2", "Kimi", [false, true]),
    ("Cohere2MoE", "Cohere", [true, false]),
    ("Apertus-8B-Instruct", "Apertus", [false, true]),
    ("meetkai-functionary-medium-v3.1", "Functionary", [false, true]),
    ("microsoft-Phi-3.5-mini-instruct", "generic", [false, true]),
    ("LFM2-8B-A1B", "generic", [false, true]),
    ("LFM2.5-Instruct", "generic", [false, true]),
];

#[rustfmt::skip]
const ENDS_OF_TURN: [&str; 12] = [
    "</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|call|>", "<|tool_response>", "<turn|>", "<｜end▁of▁sentence｜>",
    "<｜Assistant｜>", "<|END_OF_TURN_TOKEN|>", "<|end|>", "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
];

fn folder() -> PathBuf {
    Path::new(&std::env::var_os("CHASKI_VECTORS").expect("CHASKI_VECTORS names the folder with templates/"))
        .join("templates")
}

fn tools() -> [(&'static str, Value); 2] {
    let of = |kind: &str| json!({"type": kind, "description": "Some."});
    let rows = json!({"type": "array", "description": "Some.", "items": {"type": "object"}});
    let properties = json!({"text": of("string"), "count": of("integer"), "ratio": of("number"), "force": of("boolean"), "rows": rows});
    let note = json!({"type": ["string", "null"], "description": "Some."});
    [
        ("write_file", json!({"type": "object", "properties": properties, "required": ["text"]})),
        ("write", json!({"type": "object", "properties": {"note": note}})),
    ]
}

fn random_text(random: &mut Pcg64) -> String {
    let bits = [
        "a", "Z9", " ", "\n", "\t", "\"", "'", "\\", "é", "日本", "😀", "<", "</", ">", "{", "}", "[1]", ":", ",",
        "12", "true", "<tool", "```",
    ];
    (0..random.random_range(0..9)).map(|_| *bits.choose(random).unwrap()).collect()
}

fn random_call(random: &mut Pcg64, tool: usize) -> Value {
    let rows = json!([{"k": random_text(random), "deep": {"list": [1, false, -0.5], "none": []}}, {}]);
    let optional = match tool {
        0 => {
            json!({"rows": rows, "force": random.random_bool(0.5), "ratio": 0.25, "count": random.random_range(-99..99)})
        }
        _ => json!({"note": random_text(random)}),
    };
    let mut arguments = optional.as_object().unwrap().clone();
    arguments.retain(|_, _| random.random_bool(0.6));
    arguments.extend((tool == 0).then(|| ("text".to_owned(), random_text(random).into())));
    let id = format!("call_{}", random.random::<u64>());
    json!({"id": id, "type": "function", "function": {"name": tools()[tool].0, "arguments": arguments}})
}

fn render(template: &ChatTemplate, vocabulary: &Vocabulary, more: &[Value], add_generation_prompt: bool) -> Passage {
    let describe = |(name, schema)| json!({"type": "function", "function": {"name": name, "parameters": schema}});
    let chat = Chat {
        messages: [&[json!({"role": "user", "content": "Question?"})], more].concat(),
        tools: Some(tools().map(describe).into()),
        add_generation_prompt,
        variables: [("enable_thinking".to_owned(), true.into())].into_iter().collect(),
        now: 0,
    };
    template.passages(&chat, &[], &vocabulary.tokenizer).unwrap().remove(0)
}

/// What the model would have written of a whole chat, and where its prompt would have left it.
fn reply_text(template: &ChatTemplate, mut prompt: Passage, whole: &str) -> (String, Start) {
    let (mut start, _) = template.begin_reply(&mut prompt, &Prefill::default(), true);
    let [mut header, mut reply] = [&prompt.text, whole].map(|text| text.rsplit_once("Question?").unwrap().1.trim_end());
    if !reply.starts_with(header) {
        // The template writes no reasoning in earlier turns.
        (header, start) = (header.strip_suffix("<think>").unwrap(), Start::Fresh);
    }
    while let Some(shorter) = ENDS_OF_TURN.iter().find_map(|end| reply.strip_suffix(end)) {
        reply = shorter.trim_end();
    }
    (reply.strip_prefix(header).unwrap().trim_start_matches('\n').to_owned(), start)
}

#[test]
#[ignore = "needs CHASKI_VECTORS"]
fn reasoning_and_two_calls_parse_back_wherever_the_stream_is_cut() {
    let random = &mut Pcg64::seed_from_u64(0);
    for ((file, family, shown), vocabulary) in
        TEMPLATES.into_iter().flat_map(|row| VOCABULARIES.iter().map(move |v| (row, v)))
    {
        let source = std::fs::read_to_string(folder().join(format!("{file}.jinja"))).unwrap();
        let template = ChatTemplate::new(&source, &vocabulary.tokenizer).unwrap();
        let format = template.calls(&vocabulary.tokenizer);
        assert_eq!(format.name, family, "{file}");
        for round in 0..12 {
            let [reasoning, content] =
                shown.map(|is_shown| if is_shown { format!("So{}.", random_text(random)) } else { String::new() });
            let calls = [random_call(random, 0), random_call(random, round % 2)];
            let said =
                json!({"role": "assistant", "reasoning_content": reasoning, "content": content, "tool_calls": calls});
            let whole = render(&template, vocabulary, &[said], false);
            let (text, start) = reply_text(&template, render(&template, vocabulary, &[], true), &whole.text);
            let shape = Shape { reasoning: template.reasoning(), calls: Some(format), start, ..Shape::default() };
            let reply = vocabulary.reply(Asked { shape, tools: &tools(), ..Asked::default() }).unwrap();

            let message = reply.parse(&text);
            let sent = calls
                .iter()
                .map(|call| (call["function"]["name"].as_str().unwrap(), call["function"]["arguments"].clone()));
            let expected = (&reasoning, &content, Vec::from_iter(sent));
            assert_eq!((&message.reasoning, &message.content, message.parsed_calls()), expected, "{file}: {text}");
            let signs = Sign::of_text(&text, &vocabulary.tokenizer);
            for cut in 0..signs.len() {
                let mut parser = reply.parser.clone();
                let halves = [&signs[..cut], &signs[cut..]].map(|half| parser.push_signs(half.iter().copied()));
                assert_eq!(
                    Message::of([halves.concat(), parser.finish()].concat()),
                    message,
                    "{file} at {cut}: {text}"
                );
            }
            // These end their turn after each call.
            let ends = ["<|call|>", "<|eot_id|>"].into_iter().filter_map(|end| text.find(end));
            let turn = &text[..ends.min().unwrap_or(text.len())];
            assert!(reply.allows(turn), "{file}: {turn}\nstops at {}", reply.clone().follow(turn));
        }
    }
}

#[test]
#[ignore = "needs CHASKI_VECTORS"]
fn a_chat_goes_on_after_a_call_that_was_announced_or_cut_short() {
    let vocabulary = &VOCABULARIES[1];
    for (file, family, _) in TEMPLATES {
        let source = std::fs::read_to_string(folder().join(format!("{file}.jinja"))).unwrap();
        let template = ChatTemplate::new(&source, &vocabulary.tokenizer).unwrap();
        let call =
            json!({"id": "a", "type": "function", "function": {"name": "write", "arguments": "{\"note\": \"cu"}});
        let said = json!({"role": "assistant", "content": "Wait.", "tool_calls": [call]});
        let result = json!({"role": "tool", "tool_call_id": "a", "content": "Failed"});
        let prompt = render(&template, vocabulary, &[said, result], true).text;
        assert!(prompt.contains("Failed") && (family != "Gemma 4" || prompt.ends_with("<|turn>model\n")), "{prompt}");
    }
}

#[test]
#[ignore = "needs CHASKI_VECTORS"]
fn every_template_shows_tools_calls_and_results() {
    let (random, vocabulary, mut faults) = (&mut Pcg64::seed_from_u64(0), &VOCABULARIES[1], Vec::new());
    for path in std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        let template = ChatTemplate::new(&std::fs::read_to_string(&path).unwrap(), &vocabulary.tokenizer).unwrap();
        let mut calls = [random_call(random, 0), random_call(random, 0)];
        let mut messages = Vec::new();
        for (index, call) in calls.iter_mut().enumerate() {
            call["function"]["arguments"]["text"] = format!("Argument{index}").into();
            messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": format!("Result{index}")}));
        }
        messages.insert(
            0,
            json!({"role": "assistant", "reasoning_content": "Hm.", "content": "Wait.", "tool_calls": calls}),
        );
        let text = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            render(&template, vocabulary, &messages, true).text
        }));
        let words = ["ratio", "note", "Argument0", "Argument1", "Result0", "Result1"];
        if !text.is_ok_and(|text| words.iter().all(|word| text.contains(word))) {
            faults.push(path.file_stem().unwrap().display().to_string());
        }
    }
    faults.sort();
    // Jinja fails on these too: one assigns to a message, and the other needs a variable of its own.
    assert_eq!(faults, ["MiroThinker", "fireworks-ai-llama-3-firefunction-v2"]);
}
