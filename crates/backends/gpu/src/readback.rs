//! Gathers what leaves the device in one buffer, and hands it out when the submission has ended.

use std::ops::Range;

use chaski_graph::{Error, Mailbox, Output, Outputs, Result};

use crate::tape::{Sheet, Tape};
use crate::{Binding, BufferId, Command};

/// Where rows go on the host.
pub enum Target {
    /// To the same rows of an output.
    Output(Output),
    /// They are the candidates for the same rows of the logits, which are this wide.
    Best {
        count: usize,
        width: usize,
    },
    Mailbox(Mailbox),
}

struct Delivery {
    target: Target,
    /// The first float in the buffer.
    start: usize,
    sheet: Sheet,
    rows: Range<usize>,
}

#[derive(Default)]
pub struct Readback {
    deliveries: Vec<Delivery>,
    /// The number of floats that come back.
    len: usize,
    /// By [`Output`].
    outputs: [Vec<f32>; 2],
}

impl Readback {
    pub fn clear(&mut self) {
        self.deliveries.clear();
        self.outputs.iter_mut().for_each(Vec::clear);
        self.len = 0;
    }

    pub fn bytes(&self) -> u64 {
        self.len as u64 * size_of::<f32>() as u64
    }

    /// Makes room for an output, in which whatever is not fetched is minus infinity.
    pub fn expect(&mut self, output: Output, sheet: Sheet) -> Result<()> {
        let (values, len) = (&mut self.outputs[output as usize], sheet.rows.saturating_mul(sheet.width));
        values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(sheet.rows as u64 * sheet.row_bytes()))?;
        values.resize(len, f32::NEG_INFINITY);
        Ok(())
    }

    /// Has some rows, as they are at this point of the tape, brought back.
    pub fn fetch(&mut self, tape: &mut Tape, sheet: Sheet, rows: Range<usize>, target: Target) {
        if rows.is_empty() {
            return;
        }
        let (to, bytes) = (Binding { buffer: BufferId::READBACK, offset: self.bytes() }, sheet.row_bytes());
        tape.commands.push(Command::Copy { from: sheet.at(rows.start), to, bytes: rows.len() as u64 * bytes });
        self.deliveries.push(Delivery { target, start: self.len, sheet, rows: rows.clone() });
        self.len += rows.len() * sheet.stride();
        tape.need(BufferId::READBACK, self.bytes());
    }

    pub fn deliver(&mut self, read: &[f32]) {
        for Delivery { target, start, sheet, rows } in self.deliveries.drain(..) {
            let found = rows.zip(read[start..].chunks(sheet.stride()));
            match target {
                Target::Output(output) => found.for_each(|(row, values)| {
                    self.outputs[output as usize][row * sheet.width..][..sheet.width]
                        .copy_from_slice(&values[..sheet.width]);
                }),
                Target::Best { count, width } => found.for_each(|(row, candidates)| {
                    let logits = &mut self.outputs[Output::Logits as usize][row * width..][..width];
                    let (values, indices) = candidates.split_at(candidates.len() / 2);
                    for (&value, &index) in values[..count].iter().zip(bytemuck::cast_slice::<f32, u32>(indices)) {
                        logits.get_mut(index as usize).into_iter().for_each(|logit| *logit = value);
                    }
                }),
                Target::Mailbox(mailbox) => {
                    let mut mail = mailbox.open();
                    mail.clear();
                    found.for_each(|(_, values)| mail.extend(&values[..sheet.width]));
                }
            }
        }
    }

    pub fn outputs(&mut self) -> Outputs<'_> {
        let [logits, embeddings] = &mut self.outputs;
        Outputs { logits, embeddings }
    }
}
