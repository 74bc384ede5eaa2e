//! What holds for any text.

use std::sync::LazyLock;

use chaski_text::{ChatTemplate, TextStream, Tokenizer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Those that do not normalize.
static LOSSLESS: LazyLock<[Tokenizer; 4]> =
    LazyLock::new(|| [LLAMA, GEMMA3, GEMMA4, "vocab/deepseek2/vocab.gguf"].map(tokenizer));

const TEXT: &str = r"([^▁]|[ \n]|the|<\|eot_id\|>|<eos>|<unk>|<0x41>){0,30}";

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn decoding_undoes_encoding(text in TEXT) {
        for tokenizer in &*LOSSLESS {
            for options in [PLAIN, PARSED] {
                prop_assert_eq!(&tokenizer.decode(&tokenizer.encode(&text, options)), &text);
            }
        }
    }

    #[test]
    fn plain_text_makes_no_control_token(text in TEXT) {
        for tokenizer in &*LOSSLESS {
            prop_assert!(!tokenizer.encode(&text, PLAIN).into_iter().any(|token| tokenizer.is_control(token)));
        }
    }

    #[test]
    fn deltas_add_up_to_the_whole(
        chunks in prop::collection::vec(
            prop::collection::vec(prop::sample::select(b"a\x80\x9F\xA0\xBF\xC3\xE0\xED\xF0\xF4\xFF".to_vec()), 0..4),
            0..12,
        ),
    ) {
        let mut stream = TextStream::default();
        let text = String::from_iter(chunks.iter().map(|chunk| stream.push(chunk))) + &stream.finish();
        prop_assert_eq!(text, String::from_utf8_lossy(&chunks.concat()).into_owned());
    }
}

#[test]
fn a_character_is_sent_with_its_last_byte() {
    let mut stream = TextStream::default();
    assert_eq!(Vec::from_iter("a🦙".bytes().map(|byte| stream.push(&[byte]))), ["a", "", "", "", "🦙"]);
    assert_eq!(stream.push(b"\xFFb\xF0\x9F"), "\u{FFFD}b");
    assert_eq!([stream.finish(), stream.finish()], ["\u{FFFD}", ""]);
}

const _: () = {
    const fn can_be_shared<T: Send + Sync>() {}
    can_be_shared::<(Tokenizer, ChatTemplate)>();
};
