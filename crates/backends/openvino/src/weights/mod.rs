//! Plans a model's buffer of constants, and fills it only if the model has to be compiled.

mod form;
mod groups;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use chaski_gguf::Tensor;
use chaski_graph::Result;
pub use form::{Codes, Form, Policy};
use groups::Affine;
use half::f16;

const ALIGNMENT: usize = 64;
/// How much of a file is in memory at a time.
const STRETCH_BYTES: usize = 4 << 20;

/// A type of OpenVINO's. Of two 4-bit values, the first is in the low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F16,
    BF16,
    I32,
    I8,
    U8,
    I4,
    U4,
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 32,
            Self::F16 | Self::BF16 => 16,
            Self::I8 | Self::U8 => 8,
            Self::I4 | Self::U4 => 4,
        }
    }

    pub fn bytes_for(self, len: usize) -> usize {
        (len * self.bits()).div_ceil(8)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Where a constant is in the buffer, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub element: Element,
    pub offset: usize,
    pub len: usize,
}

impl Region {
    /// Writes one of its scales or zero points, which the element can hold.
    fn put(self, buffer: &mut [u8], index: usize, value: f32) {
        let bytes = &mut buffer[self.offset + index * self.element.bits() / 8..];
        match self.element {
            Element::F32 => bytes[..4].copy_from_slice(&value.to_le_bytes()),
            Element::F16 => bytes[..2].copy_from_slice(&f16::from_f32(value).to_le_bytes()),
            Element::U8 => bytes[0] = value as u8,
            Element::U4 => bytes[0] |= (value as u8) << (index % 2 * 4),
            _ => unreachable!("no scale or zero point is {}", self.element),
        }
    }
}

/// A matrix in the buffer. A weight is `(value − zero) × scale`, with the zero and scale of its group if it has them.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub form: Form,
    pub values: Region,
    pub scales: Option<Region>,
    pub zeros: Option<Region>,
}

#[derive(Default)]
pub struct Weights {
    len: usize,
    /// The offset of each small constant.
    small: HashMap<Vec<u8>, usize>,
    matrices: Vec<(Tensor, Matrix)>,
}

impl Weights {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn small(&mut self, element: Element, bytes: &[u8]) -> Region {
        if let Some(&offset) = self.small.get(bytes) {
            return Region { element, offset, len: bytes.len() };
        }
        let region = self.reserve(element, bytes.len() * 8 / element.bits());
        self.small.insert(bytes.to_vec(), region.offset);
        region
    }

    /// A tensor that is asked for twice in one form, as tied weights are, is held once.
    pub fn matrix(&mut self, tensor: &Tensor, form: Form) -> Matrix {
        if let Some((_, known)) =
            self.matrices.iter().find(|(known, matrix)| **known == **tensor && matrix.form == form)
        {
            return *known;
        }
        let mut matrix =
            Matrix { form, values: self.reserve(form.element(), tensor.elements()), scales: None, zeros: None };
        if let Form::Codes(Codes { group_len, scale, zero, .. }) = form {
            let groups = tensor.elements() / group_len;
            (matrix.scales, matrix.zeros) =
                (Some(self.reserve(scale, groups)), zero.map(|zero| self.reserve(zero, groups)));
        }
        self.matrices.push((tensor.clone(), matrix));
        matrix
    }

    /// Feeds `hasher` all that the buffer's content depends on.
    pub fn hash(&self, hasher: &mut blake3::Hasher) -> Result<()> {
        let mut small = Vec::from_iter(self.small.iter().map(|(bytes, offset)| (offset, bytes)));
        small.sort();
        small.into_iter().for_each(|(_, bytes)| _ = hasher.update(bytes));
        for (tensor, matrix) in &self.matrices {
            hasher.update(format!("{tensor:?} {matrix:?}").as_bytes());
            in_stretches(tensor, |_, bytes| _ = hasher.update(bytes))?;
        }
        Ok(())
    }

    /// `buffer` is zeroed, and [`len`](Self::len) long.
    pub fn fill(&self, buffer: &mut [u8]) -> Result<()> {
        self.small.iter().for_each(|(bytes, &offset)| buffer[offset..][..bytes.len()].copy_from_slice(bytes));
        for (tensor, matrix) in &self.matrices {
            in_stretches(tensor, |rows, bytes| matrix.write(tensor, rows, bytes, buffer))?;
        }
        Ok(())
    }

    fn reserve(&mut self, element: Element, count: usize) -> Region {
        let region = Region { element, offset: self.len, len: element.bytes_for(count) };
        // An empty constant has an offset of its own too.
        self.len += region.len.max(1).next_multiple_of(ALIGNMENT);
        region
    }
}

impl Matrix {
    /// Writes some of `tensor`'s rows, which are stored as `bytes`.
    fn write(&self, tensor: &Tensor, rows: Range<usize>, bytes: &[u8], buffer: &mut [u8]) {
        let (block_type, width) = (tensor.block_type(), tensor.width());
        let row_bytes = self.values.element.bytes_for(width);
        let (mut values, mut codes, mut affines) = (vec![0.0; width], vec![0; width], Vec::<Affine>::new());
        for (row, stored) in rows.zip(bytes.chunks(tensor.row_bytes())) {
            let out = &mut buffer[self.values.offset + row * row_bytes..][..row_bytes];
            let form = match self.form {
                Form::Floats(float) if float == block_type => {
                    out.copy_from_slice(stored);
                    continue;
                }
                Form::Floats(float) => {
                    block_type.dequantize(stored, &mut values);
                    values.iter_mut().for_each(|value| *value = value.clamp(f16::MIN.into(), f16::MAX.into()));
                    float.quantize(&values, out);
                    continue;
                }
                Form::Codes(form) => form,
            };
            affines.clear();
            if form.is_extracted {
                form.extract(block_type, stored, &mut codes, &mut affines);
            } else {
                block_type.dequantize(stored, &mut values);
                let groups = values.chunks(form.group_len).zip(codes.chunks_mut(form.group_len));
                affines.extend(groups.map(|(values, codes)| form.quantize(values, codes)));
            }
            if form.code.bits() == 4 {
                out.iter_mut().zip(codes.as_chunks().0).for_each(|(byte, [low, high])| *byte = low & 15 | high << 4);
            } else {
                out.copy_from_slice(&codes);
            }
            for (index, &Affine { scale, zero }) in (row * affines.len()..).zip(&affines) {
                self.scales.inspect(|scales| scales.put(buffer, index, scale));
                self.zeros.inspect(|zeros| zeros.put(buffer, index, zero));
            }
        }
    }
}

fn in_stretches(tensor: &Tensor, mut read: impl FnMut(Range<usize>, &[u8])) -> Result<()> {
    let step = STRETCH_BYTES.div_ceil(tensor.row_bytes());
    for first in (0..tensor.rows()).step_by(step) {
        let rows = first..tensor.rows().min(first + step);
        read(rows.clone(), &tensor.read_rows(rows.clone())?);
        tensor.release_rows(rows);
    }
    Ok(())
}
