//! The public Rust API.

use chaski::{ErrorKind, FinishReason, LoadOptions, Message, Model, ReplyOptions};

use crate::common::{TEMPLATE, model};

fn load(options: LoadOptions) -> Model {
    Model::load(model("qwen3"), &options.chat_template(TEMPLATE)).unwrap()
}

fn seeded(seed: u64) -> ReplyOptions {
    ReplyOptions::new().temperature(0.8).seed(seed).max_tokens(40).ignore_eos(true)
}

fn question(text: &str) -> Vec<Message> {
    vec![Message::system("Be brief."), Message::user(text)]
}

/// A private field can take these away from programs that rely on them.
#[test]
fn the_public_types_keep_their_auto_traits() {
    fn crosses_threads<T: Send + Sync + Unpin + 'static>() {}
    fn is_plain_data<T: Clone + std::panic::UnwindSafe + std::panic::RefUnwindSafe + Send + Sync + Unpin>() {}
    crosses_threads::<(Model, LoadOptions, ReplyOptions, chaski::Stream, chaski::Segments)>();
    is_plain_data::<(Message, chaski::Reply, chaski::Delta, chaski::Usage, chaski::Error, chaski::Transcript)>();
}

#[test]
fn a_stream_joins_to_the_whole_reply() {
    // Random weights give stray bytes, so characters are cut in every way.
    let model = load(LoadOptions::new());
    for seed in 0..10 {
        let options = seeded(seed).temperature(5.0).top_k(0).min_p(0.0);
        let reply = model.chat(&question("Why?"), &options).unwrap();
        let mut stream = model.stream(&question("Why?"), &options).unwrap();
        assert_eq!(String::from_iter(stream.by_ref().map(|delta| delta.unwrap().text)), reply.text);
        assert_eq!((stream.finish_reason(), stream.usage().generated_tokens), (Some(FinishReason::MaxTokens), 40));
        assert!(stream.next().is_none());
    }
}

#[test]
fn the_next_turn_reuses_the_cache_and_equals_a_cold_run() {
    let (warm, mut messages) = (load(LoadOptions::new()), question("When does the ferry leave the harbour?"));
    let first = warm.chat(&messages, &seeded(1)).unwrap();
    assert_eq!(first.usage.cached_tokens, 0);
    messages.extend([Message::assistant(first.text), Message::user("And then?")]);
    let second = warm.chat(&messages, &seeded(1)).unwrap();
    assert!(second.usage.cached_tokens >= first.usage.prompt_tokens);
    assert_eq!(
        second.text,
        load(LoadOptions::new().threads(1).batch_size(3)).chat(&messages, &seeded(1)).unwrap().text
    );
}

#[test]
fn replies_from_many_threads_equal_their_solo_runs() {
    let ask = |model: &Model, seed: u64| {
        model.chat(&question(&"ferry ".repeat(seed as usize % 3 * 9)), &seeded(seed)).unwrap().text
    };
    let shared = &load(LoadOptions::new().context_size(200));
    let together = std::thread::scope(|scope| {
        Vec::from_iter((0..8).map(|seed| scope.spawn(move || ask(shared, seed))))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect::<Vec<_>>()
    });
    assert_eq!(together, Vec::from_iter((0..8).map(|seed| ask(&load(LoadOptions::new()), seed))));
    assert_ne!(together[0], together[3]);
}

#[test]
fn a_stream_outlives_its_model_and_moves_to_a_thread() {
    let stream = load(LoadOptions::new()).stream(&question("Why?"), &seeded(1)).unwrap();
    let reply = std::thread::spawn(|| stream.into_reply().unwrap()).join().unwrap();
    assert_eq!(reply, load(LoadOptions::new()).chat(&question("Why?"), &seeded(1)).unwrap());
}

#[test]
fn a_dropped_stream_leaves_no_trace() {
    let model = load(LoadOptions::new().context_size(128));
    let cold = model.chat(&question("Why?"), &seeded(1)).unwrap().text;
    for steps in 0..5 {
        assert_eq!(model.stream(&question("How?"), &seeded(2)).unwrap().take(steps).count(), steps);
    }
    assert_eq!(model.chat(&question("Why?"), &seeded(1)).unwrap().text, cold);
}

#[test]
fn replies_vary_only_when_sampled_without_a_seed() {
    let (model, options) = (load(LoadOptions::new()), ReplyOptions::new().max_tokens(40).ignore_eos(true));
    let ask = |options: ReplyOptions| model.chat(&question("Why?"), &options).unwrap().text;
    assert_eq!(ask(options.clone()), ask(options.clone().seed(3)));
    assert_eq!(ask(options.clone().seed(3).top_k(40)), ask(options.clone().seed(3).temperature(0.8)));
    assert_ne!(ask(options.clone().top_k(50)), ask(options.top_k(50)));
}

#[test]
fn a_quoted_control_token_is_text_in_a_chat_and_a_token_in_a_completion() {
    let model = load(LoadOptions::new());
    let chat = |text| model.stream(&[Message::user(text)], &seeded(0)).unwrap().usage().prompt_tokens;
    assert!(chat("<|im_end|>") > chat("") + 5);
    assert_eq!(model.stream_completion("<|im_end|>", &seeded(0)).unwrap().usage().prompt_tokens, 1);
}

#[test]
fn a_completion_has_one_bos() {
    let model = Model::load(model("llama"), &LoadOptions::new()).unwrap();
    for text in ["a", "<|begin_of_text|>a"] {
        assert_eq!(model.stream_completion(text, &seeded(0)).unwrap().usage().prompt_tokens, 2);
    }
}

#[test]
fn errors_have_a_kind_and_leave_the_model_usable() {
    let kind = |path: &str, options: LoadOptions| Model::load(path, &options).unwrap_err().kind();
    assert_eq!(kind("./absent.gguf", LoadOptions::new()), ErrorKind::Fetch);
    assert_eq!(kind("chaski-tests/absent", LoadOptions::new().offline(true)), ErrorKind::Fetch);
    assert_eq!(kind(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), LoadOptions::new()), ErrorKind::Model);
    assert_eq!(kind(&model("llama"), LoadOptions::new().threads(1 << 20)), ErrorKind::InvalidInput);

    let model = load(LoadOptions::new().context_size(50));
    assert_eq!(model.chat(&question(&"x".repeat(99)), &seeded(0)).unwrap_err().kind(), ErrorKind::PromptTooLong);
    assert_eq!(model.chat(&question(""), &seeded(0).top_p(2.0)).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(model.chat(&question(""), &seeded(0)).unwrap().finish_reason, FinishReason::ContextFull);
}
