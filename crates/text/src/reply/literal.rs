//! Turns a value that is written as JSON, or nearly so, into JSON byte by byte.

/// Python's words are JSON's, since many templates print values as Python does.
pub(super) fn json_word(word: &[u8]) -> &[u8] {
    match word {
        b"True" => b"true",
        b"False" => b"false",
        b"None" => b"null",
        word => word,
    }
}

/// Appends a byte of a string's content.
pub(super) fn escape(byte: u8, json: &mut Vec<u8>) {
    match byte {
        b'"' | b'\\' => json.extend([b'\\', byte]),
        b'\n' => json.extend(b"\\n"),
        b'\t' => json.extend(b"\\t"),
        ..b' ' => json.extend(format!("\\u{byte:04x}").bytes()),
        _ => json.push(byte),
    }
}

#[derive(Clone, Default)]
pub(super) struct Literal {
    has_bare_keys: bool,
    within: Within,
    /// The opening brackets that are not closed yet.
    brackets: Vec<u8>,
    expects_key: bool,
    /// Letters, or a bare key, whose end has not come.
    word: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Structure,
    Quotes,
    Escape,
    Marks,
    BareKey,
}

impl Literal {
    pub fn new(has_bare_keys: bool) -> Self {
        Self { has_bare_keys, ..Self::default() }
    }

    /// Whether all its brackets and strings are closed.
    pub fn is_balanced(&self) -> bool {
        self.brackets.is_empty() && self.within == Within::Structure
    }

    /// Takes the mark that opens or closes a string without escapes.
    pub fn mark(&mut self, json: &mut Vec<u8>) {
        self.within = if self.within == Within::Marks { Within::Structure } else { Within::Marks };
        self.expects_key = false;
        json.push(b'"');
    }

    pub fn push(&mut self, byte: u8, json: &mut Vec<u8>) {
        match (self.within, byte) {
            (Within::Structure, _) => self.push_structure(byte, json),
            (Within::Marks, _) => escape(byte, json),
            (Within::BareKey, b':') => {
                json.push(b'"');
                std::mem::take(&mut self.word).trim_ascii_end().iter().for_each(|&byte| escape(byte, json));
                json.extend(b"\":");
                self.within = Within::Structure;
            }
            (Within::BareKey, _) => self.word.push(byte),
            (Within::Quotes | Within::Escape, _) => {
                json.push(byte);
                self.within = match (self.within, byte) {
                    (Within::Quotes, b'"') => Within::Structure,
                    (Within::Quotes, b'\\') => Within::Escape,
                    _ => Within::Quotes,
                };
            }
        }
    }

    /// Ends a word that may be the whole value.
    pub fn end_word(&mut self, json: &mut Vec<u8>) {
        json.extend(json_word(&std::mem::take(&mut self.word)));
    }

    fn push_structure(&mut self, byte: u8, json: &mut Vec<u8>) {
        let is_space = byte.is_ascii_whitespace();
        if !is_space && std::mem::take(&mut self.expects_key) && !b"\"}".contains(&byte) {
            self.within = Within::BareKey;
            return self.word.push(byte);
        }
        if byte.is_ascii_alphabetic() {
            return self.word.push(byte);
        }
        self.end_word(json);
        match byte {
            _ if is_space && self.brackets.is_empty() => return,
            b'{' | b'[' => self.brackets.push(byte),
            b'}' | b']' => _ = self.brackets.pop(),
            b'"' => self.within = Within::Quotes,
            _ => {}
        }
        self.expects_key |= self.has_bare_keys && b"{,".contains(&byte) && self.brackets.last() == Some(&b'{');
        json.push(byte);
    }
}
