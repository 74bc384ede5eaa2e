//! A step's slice of the work on media.

use chaski_graph::Media;

use super::{Engine, ROWS_BESIDE_REPLIES, Work};
use crate::{Event, TaskId};

impl Engine {
    /// Does a slice of the encoding that jobs wait for. A pass is run to its end, and then the next job has its turn.
    pub(super) async fn encode(&mut self, work: &mut Work, emit: &mut impl FnMut(TaskId, Event)) {
        self.hand_out_media();
        let awaiting = self.running.iter().filter_map(|job| Some((job.id, job.awaited()?)));
        let turn = |&(id, media): &(TaskId, &Media)| {
            let (is_new_pass, has_had_turn) = (!self.encoders.is_running(media), Some(id) <= self.encoded_for);
            (is_new_pass, has_had_turn, id)
        };
        let Some((id, media)) = awaiting.min_by_key(turn) else { return };
        // Small slices cost nothing, and a task that comes or goes is seen after each.
        let rows = self.limits.batch_len.min(ROWS_BESIDE_REPLIES);
        (self.encoded_for, work.has_encoded) = (Some(id), true);
        match self.encoders.advance(media, rows).await {
            Ok(false) => {}
            Ok(true) => {
                work.encoded_rows = media.len;
                self.hand_out_media();
            }
            // Such as a picture too large for the memory, which is no reason to fail the others.
            Err(error) => {
                emit(id, Event::Failed(error));
                self.stop(&|job| job.id == id);
            }
        }
    }

    fn hand_out_media(&mut self) {
        for job in &mut self.running {
            if let Some(media) = job.awaited() {
                job.encoded = self.encoders.find(media);
            }
        }
    }
}
