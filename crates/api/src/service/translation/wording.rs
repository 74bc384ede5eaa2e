//! A request's faults, in the terms of its client.

use std::collections::BTreeMap;

use crate::service::Fault;

type LastChunks = Box<dyn Fn(&Fault, usize) -> Vec<String> + Send + Sync>;

/// Tells the faults of one request in its client's terms.
#[derive(Default)]
pub struct Wording {
    /// The client's field for each of the chat completion's.
    origins: BTreeMap<String, String>,
    last_chunks: Option<LastChunks>,
}

impl Wording {
    pub(super) fn note(&mut self, field: &str, origin: &str) {
        self.origins.insert(field.to_owned(), origin.to_owned());
    }

    pub(in crate::service) fn end_failed_streams_with(
        &mut self,
        last_chunks: impl Fn(&Fault, usize) -> Vec<String> + Send + Sync + 'static,
    ) {
        self.last_chunks = Some(Box::new(last_chunks));
    }

    /// The fault with the field that the client sent in place of the one that was made of it.
    pub fn reword(&self, fault: Fault) -> Fault {
        let Some((place, cause)) = fault.place_and_cause() else { return fault };
        let mut ends = [place.len()].into_iter().chain(place.rmatch_indices(['.', '[']).map(|(end, _)| end));
        let Some(origin) = ends.find_map(|end| self.origins.get(&place[..end])) else { return fault };
        // Only a chat completion's tools have their fields inside `function`.
        let mut reworded = Fault::field(origin, cause.trim_start_matches("function."));
        reworded.kind = fault.kind;
        reworded
    }

    /// What ends a stream that fails after `sent` chunks.
    pub fn last_chunks(&self, fault: &Fault, sent: usize) -> Vec<String> {
        self.last_chunks.as_ref().map_or_else(|| vec![fault.to_json()], |last_chunks| last_chunks(fault, sent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_goes_to_the_origin_of_the_nearest_field_around_it() {
        let mut wording = Wording::default();
        [("messages", "input"), ("messages[1]", "input[4]"), ("messages[1].content[0]", "input[5].output[2]")]
            .iter()
            .for_each(|(field, origin)| wording.note(field, origin));
        let reworded = |field| wording.reword(Fault::field(field, "bad")).to_string();
        assert_eq!(reworded("messages[1].content[0]"), "input[5].output[2]: bad");
        assert_eq!(reworded("messages[1].tool_calls[0].id"), "input[4]: bad");
        assert_eq!(reworded("messages[10]"), "input: bad");
        assert_eq!(reworded("messages_2"), "messages_2: bad");
    }
}
