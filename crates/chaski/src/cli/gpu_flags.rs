//! The flags that say what of a model goes on which device.

use chaski_devices::{DeviceChoice, Layers, Offload};
use chaski_openvino::{Mode, Requant, Settings, ZeroPoints};

#[derive(clap::Args)]
pub struct DeviceFlag {
    /// auto, cpu, opencl[:N], webgpu[:N] or openvino[:CPU|GPU|NPU]; `chaski devices` lists them [default: auto] [also -dev]
    #[arg(long, help_heading = "GPU")]
    pub device: Option<DeviceChoice>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "GPU")]
pub struct GpuFlags {
    #[command(flatten)]
    device: DeviceFlag,

    /// How many layers go on the GPU, or all [default: as many as fit] [also -ngl]
    #[arg(long, alias = "gpu-layers", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_delimiter = ',', action = clap::ArgAction::Set)]
    n_gpu_layers: Vec<Layers>,

    /// Leave the experts of the first N layers on the CPU [also -ncmoe]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    n_cpu_moe: usize,

    /// Leave all experts on the CPU [also -cmoe]
    #[arg(long)]
    cpu_moe: bool,

    /// Leave the cache and attention on the CPU [also -nkvo]
    #[arg(long)]
    no_kv_offload: bool,

    /// Leave the projector on the CPU
    #[arg(long)]
    no_mmproj_offload: bool,

    /// Put the projector on the GPU, as is the default
    // It starts as true, so that LLAMA_ARG_MMPROJ_OFFLOAD=0 can turn it off.
    #[arg(long, overrides_with = "no_mmproj_offload", default_value_t = true, hide_short_help = true)]
    mmproj_offload: bool,

    /// dynamic, stateful or static [default: dynamic on a CPU, stateful on a GPU, static on an NPU]
    #[arg(long, value_name = "MODE", hide_short_help = true)]
    openvino_mode: Option<Mode>,

    /// Round the weights to F16, Q4_0_C, Q4_0_128, Q8_0_C, Q8_0_32 or Q8_1_C, or none [default: Q4_0_128 on an NPU, else none]
    #[arg(long, value_name = "TYPE", hide_short_help = true)]
    openvino_requant: Option<Requant>,

    /// bias, which is exact, or integer, which is faster on a CPU [default: bias]
    #[arg(long, value_name = "FORM", hide_short_help = true)]
    openvino_zero_points: Option<ZeroPoints>,
}

impl GpuFlags {
    /// For each value of `-ngl`, where `offload` has only the last.
    pub fn offloads(&self) -> Vec<Offload> {
        let (last, earlier) = (self.offload(), self.n_gpu_layers.split_last().map_or(&[][..], |(_, rest)| rest));
        earlier.iter().map(|&layers| Offload { layers: Some(layers), ..last }).chain([last]).collect()
    }

    pub fn offload(&self) -> Offload {
        Offload {
            device: self.device.device,
            layers: self.n_gpu_layers.last().copied(),
            keeps_cache: self.no_kv_offload,
            cpu_expert_layers: if self.cpu_moe { usize::MAX } else { self.n_cpu_moe },
            keeps_projector: self.no_mmproj_offload || !self.mmproj_offload,
            openvino: Settings {
                mode: self.openvino_mode,
                requant: self.openvino_requant,
                zero_points: self.openvino_zero_points,
            },
        }
    }
}
