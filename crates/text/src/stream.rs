//! Text from the bytes of tokens, which may begin or end inside a character.

/// Joins bytes into valid UTF-8. The deltas add up to `String::from_utf8_lossy` of all the bytes.
#[derive(Clone, Debug, Default)]
pub struct TextStream {
    unfinished: Vec<u8>,
}

impl TextStream {
    /// Takes more bytes, and returns the text that is now settled.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend(bytes);
        let tail = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let settled = self.unfinished.len() - if may_go_on { tail.len() } else { 0 };
        String::from_utf8_lossy(self.unfinished.drain(..settled).as_slice()).into_owned()
    }

    /// Whether it holds no part of a character.
    pub fn is_settled(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Ends the text: a character that was cut short becomes U+FFFD. The stream can then be used again.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}
