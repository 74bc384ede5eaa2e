//! What a user chooses by name, and each device's defaults.

use std::fmt;

use chaski_graph::named;

/// A kind of device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Plugin {
    #[default]
    Cpu,
    Gpu,
    Npu,
}
named!(Plugin, "OpenVINO device": Cpu = "CPU", Gpu = "GPU", Npu = "NPU");

/// A device as OpenVINO names it, such as `NPU` or `GPU.1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// Its kind.
    pub plugin: Plugin,
    /// Which one of that kind; by default the first.
    pub index: Option<usize>,
}

impl Target {
    /// Reads a name in any case.
    pub fn named(name: &str) -> Option<Self> {
        let (plugin, index) = name.split_once('.').map_or((name, None), |(plugin, index)| (plugin, Some(index)));
        Some(Self { plugin: plugin.parse().ok()?, index: index.map(str::parse).transpose().ok()? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.plugin)?;
        self.index.map_or(Ok(()), |index| write!(f, ".{index}"))
    }
}

/// What shapes a model has, and who keeps its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Any shapes, with the engine's pages as an input.
    Dynamic,
    /// Any shapes, and OpenVINO keeps each sequence's cache.
    Stateful,
    /// A padded model for prompts and one for replies, with the engine's pages as an input.
    Static,
}
named!(Mode, "OpenVINO mode": Dynamic = "dynamic", Stateful = "stateful", Static = "static");

/// What weights are rounded to anew. `_0` is symmetric and `_1` has a zero point. `_C` has one scale for each row, and
/// a number is how many weights share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, missing_docs, reason = "these are llama.cpp's names")]
pub enum Requant {
    None,
    F16,
    Q4_0_C,
    Q4_0_128,
    Q8_0_C,
    Q8_0_32,
    Q8_1_C,
}
named! {
    Requant, "type to requantize to": None = "none", F16 = "F16", Q4_0_C = "Q4_0_C", Q4_0_128 = "Q4_0_128",
    Q8_0_C = "Q8_0_C", Q8_0_32 = "Q8_0_32", Q8_1_C = "Q8_1_C"
}

/// What a block's minimum becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ZeroPoints {
    /// A float, which loses nothing.
    #[default]
    Bias,
    /// The nearest code, which lets the CPU plugin multiply integers.
    Integer,
}
named!(ZeroPoints, "form of zero points": Bias = "bias", Integer = "integer");

/// What is `None` is left to the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the types are documented")]
pub struct Settings {
    pub mode: Option<Mode>,
    pub requant: Option<Requant>,
    pub zero_points: Option<ZeroPoints>,
}

impl Settings {
    /// By default a GPU keeps the cache itself, since an input would be copied to it in every step.
    pub fn mode_on(self, plugin: Plugin) -> Mode {
        self.mode.unwrap_or(match plugin {
            Plugin::Cpu => Mode::Dynamic,
            Plugin::Gpu => Mode::Stateful,
            Plugin::Npu => Mode::Static,
        })
    }
}
