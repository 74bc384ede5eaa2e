//! A custom tool's text, out of the arguments of the function that stands for it, while they are still coming.

/// Reads `{"input": "…"}`.
#[derive(Clone, Default)]
pub struct FreeInput {
    /// Those before the text are the two of the name, and its own opening one.
    quotes: usize,
    /// An escape that is not whole yet, or the first of a pair of surrogates.
    escape: String,
}

impl FreeInput {
    /// The text that more of the arguments add.
    pub fn push(&mut self, json: &str) -> String {
        let mut text = String::new();
        for next in json.chars() {
            match next {
                '"' if self.escape.is_empty() => self.quotes += 1,
                _ if self.quotes != 3 => {}
                _ if next != '\\' && self.escape.is_empty() => text.push(next),
                _ => {
                    self.escape.push(next);
                    match serde_json::from_str::<String>(&format!("\"{}\"", self.escape)) {
                        Ok(meant) => text += &meant,
                        Err(_) if self.escape.len() < r"\ud800\udc00".len() => continue,
                        Err(_) => text.push(char::REPLACEMENT_CHARACTER),
                    }
                    self.escape.clear();
                }
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_pieces_join_to_what_a_json_parser_reads(
            text in r#"(a|u|é|:|\}|\\n|\\"|\\\\|\\/|\\u00e9|\\ud83e\\udd80){0,12}"#,
            piece_len in 1..6usize,
        ) {
            let json = format!(r#"{{ "input" : "{text}"}}"#);
            let (mut input, chars) = (FreeInput::default(), Vec::from_iter(json.chars()));
            let found = String::from_iter(chars.chunks(piece_len).map(|piece| input.push(&String::from_iter(piece))));
            let expected: serde_json::Value = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(found, expected["input"].as_str().unwrap());
        }
    }
}
