//! Speech to text: the tiny checkpoint and OpenAI's models against transformers, the command, and the Rust API.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use chaski_api::{BuiltInDecoders, Language, LoadOptions, Segment, Transcription, TranscriptionOptions};
use chaski_engine::{Event, FinishReason, Logprobs};
use chaski_gguf::Gguf;
use serde_json::{Value, json};

use crate::common::{Sandbox, model, output_of, wav};

pub fn fixture(name: &str) -> String {
    format!("{}/../../tests/fixtures/whisper/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// From `tools/make_whisper_cases.py`.
fn expected() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap()
}

pub fn sweep(seconds: u64) -> Vec<u8> {
    let sample = |time: f64| 9000.0 * (time * 7.0).sin() * (time * 5000.0 + 2000.0 * (time * 1.3).sin()).sin();
    wav((0..seconds * 16_000).map(|index| sample(index as f64 / 16_000.0).round() as i16))
}

fn load_tiny(options: &LoadOptions) -> chaski_api::Loaded {
    let sandbox = Sandbox::new();
    let gguf = Gguf::open(Path::new(sandbox.run(&["pull", &fixture("tiny")]).text().trim())).unwrap();
    chaski_api::load(&gguf, options).unwrap()
}

/// The segments, and the highest logprob at each step.
fn decode(case: &Value, load: &LoadOptions, has_no_fallback: bool) -> (Vec<Segment>, Vec<f32>) {
    let mut loaded = load_tiny(load);
    let options = TranscriptionOptions {
        language: case["language"].as_str().map(str::to_owned),
        translates: case["task"] == "translate",
        prompt: case["prompt"].as_str().unwrap_or_default().to_owned(),
        has_timestamps: case["timestamps"] == true,
        temperature: 0.0,
        has_no_fallback,
    };
    let file = sweep(case["seconds"].as_u64().unwrap());
    let mut transcription =
        Transcription::new(&loaded.language, &BuiltInDecoders, &file, Duration::from_secs(99), options).unwrap();
    let mut best = Vec::new();
    while let Some(request) = transcription.next_request() {
        loaded.engine.add(request).unwrap();
        while !loaded.engine.is_idle() {
            let take = |_, event| {
                if let Event::Token(_, Some(logprobs)) = &event {
                    best.push(logprobs.top[0].1);
                }
                transcription.take(event).unwrap();
            };
            pollster::block_on(loaded.engine.step(take)).unwrap();
        }
    }
    (transcription.segments().to_vec(), best)
}

#[test]
fn the_tiny_checkpoint_matches_transformers() {
    for case in expected()["sweeps"].as_array().unwrap() {
        let (segments, best) = decode(case, &LoadOptions { threads: 1, ..LoadOptions::default() }, true);
        let theirs = case["best_logprobs"].as_array().unwrap();
        let errors = best.iter().zip(theirs).map(|(&ours, theirs)| (f64::from(ours) - theirs.as_f64().unwrap()).abs());
        let worst = errors.fold(0.0, f64::max);
        println!("{} steps, {} segments, largest error {worst:.4}", best.len(), segments.len());
        assert!(worst < 0.01 && best.len() == theirs.len(), "{best:?} for {case}");

        let is_said = |segment: &&Value| !segment["text"].as_str().unwrap().trim().is_empty();
        let theirs = Vec::from_iter(case["segments"].as_array().unwrap().iter().filter(is_said));
        assert_eq!(segments.len(), theirs.len());
        for (ours, theirs) in segments.iter().zip(theirs) {
            assert_eq!(ours.text, theirs["text"]);
            if case["timestamps"] == true {
                let length = Duration::from_secs(case["seconds"].as_u64().unwrap());
                let times =
                    ["start", "end"].map(|edge| Duration::from_millis(theirs[edge].as_u64().unwrap()).min(length));
                assert_eq!([ours.start, ours.end], times);
            }
        }
    }
}

#[test]
fn threads_and_batch_size_do_not_change_a_bit() {
    let run = |threads, batch_size| {
        decode(
            &json!({"seconds": 31, "prompt": "fox"}),
            &LoadOptions { threads, batch_size, ..LoadOptions::default() },
            false,
        )
    };
    let whole = run(1, 4096);
    assert!(!whole.0.is_empty());
    assert_eq!(run(2, 37), whole);
    assert_eq!(run(1, 3), whole);
}

const LETTER: u32 = 70;
const END: u32 = 320;

/// Plays a model that always says the same, with these odds for each token and for no speech. Gives each request's
/// temperature and whether it has timestamps, and the length of the text.
fn play(language: &Language, seconds: u64, tokens: &[u32], chosen: f32, silence: f32) -> (Vec<(f32, bool)>, usize) {
    let (no_speech, no_timestamps) = (330, 331);
    let options = TranscriptionOptions { language: Some("en".into()), ..TranscriptionOptions::default() };
    let mut transcription =
        Transcription::new(language, &BuiltInDecoders, &sweep(seconds), Duration::from_secs(99), options).unwrap();
    let mut requests = Vec::new();
    while let Some(request) = transcription.next_request() {
        requests.push((request.sampling.temperature, !request.prompt.contains(&no_timestamps)));
        let odds = Logprobs { chosen, top: vec![(no_speech, silence.ln())] };
        let events = tokens.iter().map(|&token| Event::Token(token, Some(odds.clone())));
        events.chain([Event::Finished(FinishReason::Stop)]).for_each(|event| transcription.take(event).unwrap());
    }
    (requests, transcription.text().len())
}

#[test]
fn a_segment_that_is_never_closed_is_written_down_once() {
    let (language, half_a_second) = (load_tiny(&LoadOptions::default()).language, 332 + 25);
    assert_eq!(play(&language, 40, &[half_a_second, LETTER, END], -0.1, 0.0), (vec![(0.0, true); 2], 2));
}

#[test]
fn a_repetition_is_read_again_and_an_invention_is_dropped() {
    let language = load_tiny(&LoadOptions::default()).language;
    // A short sound stands out against the silence that fills its window, and is never dropped.
    assert_eq!(play(&language, 2, &[LETTER, END], -2.0, 0.9).1, 1);
    let play = |tokens: &[u32], chosen, silence| play(&language, 30, tokens, chosen, silence);
    let retries = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0].map(|temperature| (temperature, true));
    assert_eq!(play(&[LETTER; 90], -0.1, 0.0), ([&[(0.0, false)][..], &retries].concat(), 90));
    assert_eq!(play(&[LETTER, END], -2.0, 0.9), (vec![(0.0, false)], 0));
    assert_eq!([play(&[LETTER, END], -0.5, 0.9).1, play(&[LETTER, END], -2.0, 0.5).1], [1, 1]);
    assert_eq!(play(&[&[LETTER; 20][..], &[END]].concat(), -2.0, 0.9).1, 20);
}

#[test]
fn the_command_prints_what_the_library_gives_in_every_format() {
    let (sandbox, tiny) = (Sandbox::new(), fixture("tiny"));
    sandbox.write("sweep.wav", sweep(31));
    let run =
        |format| sandbox.run(&["transcribe", "-m", &tiny, "sweep.wav", "-l", "German", "-t", "1", "--format", format]);
    let gguf = sandbox.run(&["pull", &tiny]).text();
    let model = chaski::Model::load(gguf.trim(), &chaski::LoadOptions::new().threads(1)).unwrap();
    let transcript = model.transcribe(&sweep(31), &chaski::TranscribeOptions::new().language("de")).unwrap();
    assert_eq!((transcript.language.as_deref(), transcript.duration), (Some("de"), Duration::from_secs(31)));

    let (json, count) = (run("json").json(), transcript.segments.len());
    assert!(json["text"] == transcript.text && json["language"] == "de" && json["duration"] == 31.0, "{json}");
    assert_eq!(json["segments"][count - 1]["end"], transcript.segments[count - 1].end.as_millis() as f64 / 1000.0);
    assert_eq!(run("text").text().trim(), transcript.text);
    for (format, start) in [("srt", "1\n00:00:0"), ("vtt", "WEBVTT\n\n00:00:0")] {
        let cues = run(format).text();
        assert!(cues.starts_with(start) && cues.matches(" --> ").count() == count, "{cues}");
    }

    let mut piped = sandbox.command(&["transcribe", &tiny, "-", "--language", "de", "-t", "1"]);
    let output = piped.stdin(std::fs::File::open(sandbox.path("sweep.wav")).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap().trim(), transcript.text);
}

#[test]
fn silence_a_hum_and_the_shortest_files_say_nothing() {
    let sandbox = Sandbox::new();
    let hum = |len| wav((0..len).map(|index| (8000.0 * (f64::from(index) * 0.2).sin()) as i16));
    for file in [wav((0..640_000).map(|index| (index % 3 - 1) as i16)), hum(80_000), hum(500), hum(1), hum(0)] {
        sandbox.write("quiet.wav", file);
        assert_eq!(sandbox.run(&["transcribe", &fixture("tiny"), "quiet.wav"]).text(), "\n");
    }
}

#[test]
fn bad_input_gets_one_line_with_the_way_out() {
    let (sandbox, tiny) = (Sandbox::new(), fixture("tiny"));
    sandbox.write("sweep.wav", sweep(1));
    sandbox.write("notes.txt", "not a recording");
    sandbox.run(&["pull", &tiny]).text();
    sandbox.run(&["transcribe", &tiny]).refused(&["FILE"]);
    sandbox.run(&["transcribe", &tiny, "absent.wav"]).refused(&["absent.wav", "audio file"]);
    sandbox.run(&["transcribe", &tiny, "notes.txt"]).refused(&["notes.txt", "WAV"]);
    sandbox.run(&["transcribe", &tiny, "sweep.wav", "--language", "Cantonese"]).refused(&["Cantonese", "code"]);
    sandbox.run(&["transcribe", &model("llama"), "sweep.wav"]).refused(&["model.gguf", "Whisper"]);
    sandbox.run(&["run", &tiny, "Hello"]).refused(&["chaski transcribe"]);
}

fn hear(model: &str, clip: &str, flags: &[&str]) -> crate::common::Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaski"));
    output_of(command.args(["transcribe", model, &fixture(&format!("speech/{clip}")), "-t", "1"]).args(flags), "")
}

#[test]
#[ignore = "needs a download of 150 MB from huggingface.co"]
fn whisper_tiny_gives_the_transcripts_of_transformers() {
    let cases: [(_, _, &[&str]); 4] = [
        ("english", "english.flac", &[]),
        ("english", "stereo.mp3", &["-ub", "100"]),
        ("german", "german.flac", &[]),
        ("translated", "german.flac", &["--translate"]),
    ];
    for (name, clip, flags) in cases {
        assert_eq!(hear("openai/whisper-tiny", clip, flags).text().trim(), expected()[name], "{clip}");
    }
    assert_eq!(hear("openai/whisper-tiny", "german.flac", &["--format", "json"]).json()["language"], "de");
}

#[test]
#[ignore = "needs a download of 150 MB from huggingface.co"]
fn a_model_that_knows_only_english_gives_the_transcript_of_transformers() {
    let hear = |flags| hear("openai/whisper-tiny.en", "english.flac", flags);
    assert_eq!(hear(&["--language", "en"]).text().trim(), expected()["english_only"]);
    hear(&["--language", "de"]).refused(&["only English"]);
    hear(&["--translate"]).refused(&["only English"]);
}

#[test]
#[ignore = "needs a download of 150 MB from huggingface.co"]
fn whisper_tiny_misses_no_sentence_in_two_minutes() {
    let words =
        |text: &str| Vec::from_iter(text.split_whitespace().map(|word| word.trim_matches(['.', ',']).to_lowercase()));
    let hear = |flags: &[&str]| words(&hear("openai/whisper-tiny", "long.opus", flags).text());
    let (heard, plainly_heard) = (hear(&[]), hear(&["--no-fallback"]));
    let sentences =
        Vec::from_iter(expected()["sentences"].as_array().unwrap().iter().map(|text| words(text.as_str().unwrap())));
    let spoken = sentences.concat();
    for heard in [&heard, &plainly_heard] {
        assert!(heard.len().abs_diff(spoken.len()) < spoken.len() / 30, "{heard:?}");
    }
    // The model mishears some words: other ones in other windows, and not quite the same after another Opus decoder.
    let theirs = words(expected()["long"].as_str().unwrap());
    for sentence in &sentences {
        let own = sentence.iter().filter(|&word| spoken.iter().filter(|&other| other == word).count() == 1);
        let [ours, plain, theirs] =
            [&heard, &plainly_heard, &theirs].map(|text| own.clone().filter(|word| text.contains(word)).count());
        assert!(ours > 0, "{sentence:?} in {heard:?}");
        assert!(plain > 0 && plain + 1 >= theirs, "{sentence:?} in {plainly_heard:?}");
    }
}
