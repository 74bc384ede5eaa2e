//! Decides in which form OpenVINO gets a matrix.

use chaski_gguf::{BlockType, Coding, TensorInfo};

use super::Element;
use crate::{Plugin, Requant, Settings, ZeroPoints};

/// Rows that the wished groups do not divide get shorter ones, down to this.
const SHORTEST_GROUP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// F32, F16 or BF16.
    Floats(BlockType),
    Codes(Codes),
}

/// Integers, in groups along a row that each have a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codes {
    /// Signed if there is no zero point.
    pub code: Element,
    pub scale: Element,
    pub zero: Option<Element>,
    pub group_len: usize,
    /// Whether they are the file's own codes, and not rounded anew.
    pub is_extracted: bool,
}

impl Form {
    /// The narrowest floats that hold a type's values. The CPU plugin would widen F8 to f32.
    pub fn floats(block_type: BlockType) -> Self {
        Self::Floats(match block_type {
            BlockType::F16 | BlockType::F8_E4M3 => BlockType::F16,
            BlockType::BF16 => BlockType::BF16,
            _ => BlockType::F32,
        })
    }

    pub fn element(self) -> Element {
        match self {
            Self::Floats(BlockType::F16) => Element::F16,
            Self::Floats(BlockType::BF16) => Element::BF16,
            Self::Floats(_) => Element::F32,
            Self::Codes(codes) => codes.code,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub plugin: Plugin,
    pub settings: Settings,
    /// What the device computes in.
    pub float: Element,
}

impl Policy {
    /// The token table and the head are `delicate`: requantizing leaves them 8 bits.
    pub fn form(&self, tensor: &TensorInfo, is_delicate: bool) -> Form {
        let (coding, width) = (tensor.block_type().coding(), tensor.width());
        // An NPU has fast kernels only for symmetric weights in long groups.
        let default = if self.plugin == Plugin::Npu && coding.is_some() { Requant::Q4_0_128 } else { Requant::None };
        let (code, longest_group) = match self.settings.requant.unwrap_or(default) {
            Requant::None => return self.lossless(tensor),
            Requant::F16 => return Form::Floats(BlockType::F16),
            Requant::Q4_0_C | Requant::Q4_0_128 if is_delicate || width % 2 == 1 => (Element::I8, None),
            Requant::Q4_0_C => (Element::I4, None),
            Requant::Q4_0_128 => (Element::I4, Some(128)),
            Requant::Q8_0_C => (Element::I8, None),
            Requant::Q8_0_32 => (Element::I8, Some(32)),
            Requant::Q8_1_C => (Element::U8, None),
        };
        let mut lens = std::iter::successors(longest_group, |len| Some(len / 2).filter(|&len| len >= SHORTEST_GROUP));
        let group_len = lens.find(|&len| width.is_multiple_of(len)).unwrap_or(width);
        let zero = (code == Element::U8).then_some(code);
        Form::Codes(Codes { code, scale: self.float, zero, group_len, is_extracted: false })
    }

    /// The form that keeps the file's values.
    pub fn lossless(&self, tensor: &TensorInfo) -> Form {
        tensor.block_type().coding().map_or(Form::floats(tensor.block_type()), |coding| self.extracted(coding))
    }

    fn extracted(&self, Coding { bits, levels, group_len, has_min, .. }: Coding) -> Form {
        // OpenVINO looks no levels up, so they take the place of their codes.
        let is_narrow = levels.map_or(bits <= 4, |levels| levels.iter().all(|level| (-8..8).contains(level)));
        let code = match (is_narrow, has_min) {
            (true, true) => Element::U4,
            (true, false) => Element::I4,
            (false, true) => Element::U8,
            (false, false) => Element::I8,
        };
        let zero = has_min.then_some(match self.settings.zero_points.unwrap_or_default() {
            ZeroPoints::Bias => self.float,
            ZeroPoints::Integer => code,
        });
        Form::Codes(Codes { code, scale: self.float, zero, group_len, is_extracted: true })
    }
}
