//! Gives each `media_marker` in a request its file.

use chaski_api::{Body, Fault, Operation, Service};
use chaski_media::Modality;
use serde_json::{Value, json};

use super::refusal;

/// Rewrites the texts that have markers in the forms that the server takes, with each file's name for its content.
pub fn place(service: &Service, operation: Operation, body: &mut Body, files: Vec<Vec<u8>>) -> Result<(), Fault> {
    let mut markers = Markers { service, files: &files, seen: 0 };
    if operation == Operation::Chat {
        let messages = body.json.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
        messages.filter_map(|message| message.get_mut("content")).for_each(|content| markers.in_content(content));
    } else if let Some(prompts) = body.json.get_mut("prompt") {
        match prompts {
            Value::Array(prompts) => prompts.iter_mut().for_each(|prompt| markers.in_prompt(prompt)),
            prompt => markers.in_prompt(prompt),
        }
    }
    if markers.seen != files.len() {
        let (files, markers) = (files.len(), markers.seen);
        let advice = "write the media_marker of load_res once for each file";
        return Err(refusal(format_args!("the request has {files} files and {markers} markers; {advice}")));
    }
    files.into_iter().enumerate().for_each(|(index, file)| body.enclose(name(index), file));
    Ok(())
}

/// An error that blames the file says this.
fn name(index: usize) -> String {
    format!("files[{index}]")
}

struct Markers<'a> {
    service: &'a Service,
    files: &'a [Vec<u8>],
    seen: usize,
}

impl Markers<'_> {
    /// The indices of the files that a text stands for, if it has markers and there are files for them.
    fn claim(&mut self, text: &str) -> Option<std::ops::Range<usize>> {
        let first = self.seen;
        self.seen += text.matches(self.service.media_marker()).count();
        (first < self.seen && self.seen <= self.files.len()).then_some(first..self.seen)
    }

    fn in_prompt(&mut self, prompt: &mut Value) {
        if let Some(indices) = prompt.as_str().and_then(|text| self.claim(text)) {
            *prompt = json!({"prompt_string": prompt.take(), "multimodal_data": Value::from_iter(indices.map(name))});
        }
    }

    fn in_content(&mut self, content: &mut Value) {
        if let Value::Array(parts) = content {
            let split = |part: Value| {
                let text = part["text"].as_str().filter(|_| part["type"] == "text");
                text.and_then(|text| self.parts(text)).unwrap_or_else(|| vec![part])
            };
            *parts = parts.drain(..).flat_map(split).collect();
        } else if let Some(parts) = content.as_str().and_then(|text| self.parts(text)) {
            *content = parts.into();
        }
    }

    /// A text with markers, as the parts of a message.
    fn parts(&mut self, text: &str) -> Option<Vec<Value>> {
        let (mut indices, mut parts) = (self.claim(text)?, Vec::new());
        for text in text.split(self.service.media_marker()) {
            parts.extend((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
            parts.extend(indices.next().map(|index| self.media_part(index)));
        }
        Some(parts)
    }

    /// A file of no known format is refused as the kind that the model takes.
    fn media_part(&self, index: usize) -> Value {
        match Modality::of(&self.files[index]).or_else(|| self.service.modalities().first().copied()) {
            Some(Modality::Audio) => json!({"type": "input_audio", "input_audio": {"data": name(index)}}),
            _ => json!({"type": "image_url", "image_url": name(index)}),
        }
    }
}
