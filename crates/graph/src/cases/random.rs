//! Seeded tensors for the cases.

use std::sync::Arc;

use chaski_gguf::{BlockType, Tensor, TensorInfo};
use half::{bf16, f16};
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;

const USUAL_SCALE: f32 = 0.01;

/// A seeded source of test data.
pub struct Random {
    generator: Pcg64,
    tensors_made: usize,
}

impl Random {
    /// The same seed gives the same data.
    pub fn new(seed: u64) -> Self {
        Self { generator: Pcg64::seed_from_u64(seed), tensors_made: 0 }
    }

    /// Values between `-limit` and `limit`.
    pub fn values(&mut self, len: usize, limit: f32) -> Vec<f32> {
        (0..len).map(|_| self.generator.random_range(-limit..limit)).collect()
    }

    /// Values that rounding to 8 bits leaves as they are, whether 32 or 256 of them share a scale.
    pub fn int8_values(&mut self, rows: usize, width: usize) -> Vec<f32> {
        let value = |index: usize| {
            let (row, column) = (index / width, index % width);
            let code = if column % 32 == row % 32 { -127 } else { self.generator.random_range(-127..=127) };
            code as f32 / (64 << ((row + column / 256) % 3)) as f32
        };
        (0..rows * width).map(value).collect()
    }

    /// An F32 tensor of these values.
    pub fn table(&mut self, width: usize, values: &[f32]) -> Tensor {
        Tensor::of_values(&self.next_name(), &[width, values.len() / width], values)
    }

    /// A matrix whose codes and group scales take every value that the type allows.
    pub fn matrix(&mut self, block_type: BlockType, rows: usize, width: usize) -> Tensor {
        let floats = self.values(rows * width, 1.0).into_iter();
        let bytes = match block_type {
            BlockType::F32 => floats.flat_map(f32::to_le_bytes).collect(),
            BlockType::F16 => floats.flat_map(|x| f16::from_f32(x).to_le_bytes()).collect(),
            BlockType::BF16 => floats.flat_map(|x| bf16::from_f32(x).to_le_bytes()).collect(),
            // From the subnormals to 2, in either sign.
            BlockType::F8_E4M3 => floats.map(|x| (x.abs() * 64.0) as u8 | u8::from(x < 0.0) << 7).collect(),
            _ => return self.blocks(block_type, rows, width, USUAL_SCALE, any_bytes),
        };
        self.tensor(block_type, width, bytes)
    }

    /// A quantized matrix in which each row repeats one byte, so that sums of products reach their bounds.
    pub fn extreme_matrix(&mut self, block_type: BlockType, width: usize) -> Tensor {
        const BYTES: [u8; 5] = [0xff, 0x00, 0x7f, 0x80, 0x81];
        self.blocks(block_type, BYTES.len(), width, USUAL_SCALE, |row, block, _| block.fill(BYTES[row]))
    }

    /// A quantized matrix whose scales would all be subnormal in F16, as many in real Q6_K weights are.
    pub fn faint_matrix(&mut self, block_type: BlockType, rows: usize, width: usize) -> Tensor {
        self.blocks(block_type, rows, width, f16::MAX_SUBNORMAL.to_f32(), any_bytes)
    }

    fn blocks(
        &mut self,
        block_type: BlockType,
        rows: usize,
        width: usize,
        largest_scale: f32,
        fill: fn(usize, &mut [u8], &mut Pcg64),
    ) -> Tensor {
        let mut bytes = vec![0; block_type.bytes_for(rows * width)];
        for (index, block) in bytes.chunks_mut(block_type.block_bytes()).enumerate() {
            fill(index * block_type.block_len() / width, block, &mut self.generator);
            self.tame_scales(block_type, block, largest_scale);
        }
        self.tensor(block_type, width, bytes)
    }

    /// Replaces a block's float fields, in which random bytes could be NaN or huge.
    fn tame_scales(&mut self, block_type: BlockType, block: &mut [u8], largest: f32) {
        use BlockType::*;
        let mut half = || f16::from_f32(self.values(1, largest)[0]).to_bits();
        let offsets: &[usize] = match block_type {
            Q4_1 | Q5_1 | Q4_K | Q5_K => &[0, 2],
            Q2_K => &[80, 82],
            Q3_K | Q6_K | TQ1_0 | TQ2_0 => &[block.len() - 2],
            IQ1_M => {
                let scale = half();
                let tops = block[49..].iter_mut().step_by(2);
                return tops.zip([0, 4, 8, 12]).for_each(|(byte, at)| *byte = *byte & 15 | ((scale >> at) as u8) << 4);
            }
            MXFP4 => return block[0] = (largest.to_bits() >> 23) as u8 - block[0] % 4,
            // Up to 1/8, subnormals included.
            NVFP4 => return block[..4].iter_mut().for_each(|scale| *scale %= 32),
            _ => &[0],
        };
        offsets.iter().for_each(|&at| block[at..at + 2].copy_from_slice(&half().to_le_bytes()));
    }

    fn next_name(&mut self) -> String {
        self.tensors_made += 1;
        format!("random.{}", self.tensors_made)
    }

    fn tensor(&mut self, block_type: BlockType, width: usize, bytes: Vec<u8>) -> Tensor {
        let shape = vec![width, bytes.len() / block_type.bytes_for(width)];
        TensorInfo::new(self.next_name(), shape, block_type)
            .and_then(|info| Tensor::new(info, Arc::new(bytes), 0))
            .expect("the rows are whole blocks")
    }
}

fn any_bytes(_: usize, block: &mut [u8], generator: &mut Pcg64) {
    generator.fill_bytes(block);
}
