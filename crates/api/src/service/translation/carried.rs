//! Reasoning in a field that clients send back unread: Anthropic's `signature`, and OpenAI's `encrypted_content`. The
//! server keeps nothing, so the field holds the text itself. It is neither signed nor secret.

use base64::prelude::{BASE64_STANDARD, Engine as _};

const MARK: &str = "chaski:";

pub fn pack(reasoning: &str) -> String {
    BASE64_STANDARD.encode([MARK, reasoning].concat())
}

/// `None` for what another server has written.
pub fn unpack(packed: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(packed).ok()?).ok()?;
    text.strip_prefix(MARK).map(str::to_owned)
}
