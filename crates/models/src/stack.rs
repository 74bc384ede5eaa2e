//! Stacks of matrices, one for each expert or head, from the forms that files have them in.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use chaski_gguf::{BlockType, Source, Tensor, TensorInfo};
use chaski_graph::Stack;

use crate::reader::Weights;
use crate::{Error, Result};

impl Weights<'_> {
    pub fn stack(&self, name: &str, count: usize, inputs: usize, outputs: usize) -> Result<Stack> {
        let (tensor, bias) =
            (self.matrices(&format!("{name}.weight"), count, outputs, inputs)?, format!("{name}.bias"));
        let bias = self.has(&bias).then(|| self.values(&bias, &[outputs, count])).transpose()?;
        Ok(Stack { bias, ..Stack::new(tensor, count) })
    }

    /// Early files of Mixtral have a tensor for each expert: `NAME.0.weight` and so on.
    pub fn stack_of_parts(&self, name: &str, count: usize, inputs: usize, outputs: usize) -> Result<Stack> {
        let part = |index| self.matrix(&format!("{name}.{index}.weight"), outputs, inputs);
        let parts = (0..count).map(part).collect::<Result<Vec<_>>>()?;
        let block_type = parts[0].block_type();
        if parts.iter().any(|part| part.block_type() != block_type) {
            return Err(Error::Unsupported(format!("a file whose experts' {name} differ in their block type")));
        }
        let info = TensorInfo::new(format!("{name}_exps.weight"), vec![inputs, outputs, count], block_type)?;
        Ok(Stack::new(Tensor::new(info, Arc::new(Chain(parts)), 0)?, count))
    }
}

/// The same outputs of each matrix of a whole stack.
pub fn part_of(stack: &Stack, rows: Range<usize>) -> Stack {
    let of_each =
        |bias: &Vec<f32>| bias.chunks(stack.rows.len()).flat_map(|bias| &bias[rows.clone()]).copied().collect();
    Stack { tensor: stack.tensor.clone(), count: stack.count, bias: stack.bias.as_ref().map(of_each), rows }
}

/// The transposed matrices, in memory. They are in F16, since no block would keep its scale.
pub fn transposed(stack: &Stack, name: String) -> Result<Stack> {
    let (inputs, outputs) = (stack.tensor.width(), stack.rows.len());
    let info = TensorInfo::new(name, vec![outputs, inputs, stack.count], BlockType::F16)?;
    let mut bytes = vec![0; info.bytes()];
    for (index, bytes) in bytes.chunks_mut(inputs * info.row_bytes()).enumerate() {
        let values = stack.tensor.dequantize_rows(stack.rows_of(index))?;
        let columns = (0..inputs).flat_map(|column| values[column..].iter().step_by(inputs));
        BlockType::F16.quantize(&Vec::from_iter(columns.copied()), bytes);
    }
    Ok(Stack::new(Tensor::new(info, Arc::new(bytes), 0)?, stack.count))
}

/// The data of tensors of one shape and type, one after the other. A tensor reads it only by whole rows.
struct Chain(Vec<Tensor>);

impl Chain {
    /// The tensors that hold some bytes, each with its rows of them.
    fn pieces(&self, offset: u64, len: usize) -> impl Iterator<Item = (&Tensor, Range<usize>)> {
        let (rows, row_bytes) = (self.0[0].rows(), self.0[0].row_bytes());
        let start = (offset / row_bytes as u64) as usize;
        let own = move |index: usize, row: usize| row.saturating_sub(index * rows).min(rows);
        let piece = move |(index, part)| (part, own(index, start)..own(index, start + len / row_bytes));
        self.0.iter().enumerate().map(piece).filter(|(_, rows)| !rows.is_empty())
    }
}

impl Source for Chain {
    fn size(&self) -> u64 {
        self.0.len() as u64 * self.0[0].bytes() as u64
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        let mut bytes = Cow::Borrowed(&[][..]);
        for (part, rows) in self.pieces(offset, len) {
            let piece = part.read_rows(rows).map_err(io::Error::other)?;
            if bytes.is_empty() { bytes = piece } else { bytes.to_mut().extend_from_slice(&piece) }
        }
        Ok(bytes)
    }

    fn release(&self, offset: u64, len: usize) {
        self.pieces(offset, len).for_each(|(part, rows)| part.release_rows(rows));
    }
}
