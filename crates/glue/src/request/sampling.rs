//! The sampling fields that wllama's types spell in their own way.

use serde_json::Value;

/// wllama's name, and the server's, which counts if both are given.
const NAMES: [(&str, &str); 7] = [
    ("temp", "temperature"),
    ("typ_p", "typical_p"),
    ("penalty_last_n", "repeat_last_n"),
    ("penalty_repeat", "repeat_penalty"),
    ("penalty_freq", "frequency_penalty"),
    ("penalty_present", "presence_penalty"),
    ("samplers_sequence", "samplers"),
];

/// `body` is an object.
pub fn rename(body: &mut Value) {
    for (theirs, ours) in NAMES {
        if body[ours].is_null() {
            body[ours] = body[theirs].take();
        }
    }
}
