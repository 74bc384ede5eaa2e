//! What `--device` and `-ngl` take.

use std::fmt;
use std::str::FromStr;

use chaski_openvino::Target;

/// A way to reach GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Vulkan, Metal, DX12 or a browser's WebGPU.
    WebGpu,
    /// OpenCL 1.2 or newer.
    OpenCl,
}

impl Api {
    /// Where a GPU has several, `auto` takes the first.
    pub const ALL: [Self; 2] = [Self::WebGpu, Self::OpenCl];
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::WebGpu => "webgpu",
            Self::OpenCl => "opencl",
        })
    }
}

/// What a model is to run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The best real GPU, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The device with this number, and by default the best.
    Gpu(Api, Option<usize>),
    /// One of OpenVINO's, and by default its CPU.
    OpenVino(Target),
}

/// A name that is no [`DeviceChoice`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is no device; choose from auto, cpu, opencl[:N], webgpu[:N] and openvino[:CPU|GPU|NPU]")]
pub struct UnknownDevice(String);

impl FromStr for DeviceChoice {
    type Err = UnknownDevice;

    /// `none` is llama.cpp's name for the CPU.
    fn from_str(text: &str) -> Result<Self, UnknownDevice> {
        let name = text.to_ascii_lowercase();
        let (name, which) = name.split_once(':').map_or((&name[..], None), |(name, which)| (name, Some(which)));
        let target = which.map_or(Some(Target::default()), Target::named);
        match (name, Api::ALL.into_iter().find(|api| api.to_string() == name), which.map(str::parse).transpose()) {
            ("openvino", ..) if let Some(target) = target => Ok(Self::OpenVino(target)),
            ("auto", _, Ok(None)) => Ok(Self::Auto),
            ("cpu" | "none", _, Ok(None)) => Ok(Self::Cpu),
            (_, Some(api), Ok(index)) => Ok(Self::Gpu(api, index)),
            _ => Err(UnknownDevice(text.to_owned())),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(api, None) => write!(f, "{api}"),
            Self::Gpu(api, Some(index)) => write!(f, "{api}:{index}"),
            Self::OpenVino(target) => write!(f, "openvino:{target}"),
        }
    }
}

/// How many layers go on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layers {
    /// As many as fit.
    #[default]
    Fitting,
    /// So many, or all if there are fewer.
    Count(usize),
}

impl FromStr for Layers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" | "-1" => Ok(Self::Fitting),
            "all" => Ok(Self::Count(usize::MAX)),
            // In llama.cpp, any other negative number means all.
            _ => match text.parse::<i64>() {
                Ok(count) => Ok(Self::Count(count.try_into().unwrap_or(usize::MAX))),
                Err(_) => Err("give a number of layers, all or auto"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_any_case_and_written_back() {
        for name in ["auto", "cpu", "opencl", "opencl:12", "webgpu", "webgpu:0", "openvino:NPU", "openvino:GPU.1"] {
            assert_eq!(name.to_uppercase().parse::<DeviceChoice>().unwrap().to_string(), name);
        }
        assert_eq!("none".parse::<DeviceChoice>().unwrap(), DeviceChoice::Cpu);
        assert_eq!("openvino".parse::<DeviceChoice>().unwrap().to_string(), "openvino:CPU");
    }

    #[test]
    fn other_names_are_refused_with_the_choices() {
        for name in [
            "",
            "cuda",
            "cpu:0",
            "opencl:",
            "opencl:-1",
            "webgpu:0:1",
            "webgpu:0,webgpu:1",
            "openvino:0",
            "openvino:GPU.",
        ] {
            let error = name.parse::<DeviceChoice>().unwrap_err().to_string();
            assert_eq!(
                error,
                format!(
                    "{name:?} is no device; choose from auto, cpu, opencl[:N], webgpu[:N] and openvino[:CPU|GPU|NPU]"
                )
            );
        }
    }
}
