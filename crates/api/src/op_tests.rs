//! `test-backend-ops`: the back ends against the scalar interpreter.

use chaski_cpu::{Isa, Options, Threads};
use chaski_devices::{Api, DeviceChoice, Gpu, HAS_GPUS, Kind};
use chaski_graph::cases::{self, Case, Device, Tally};
use chaski_graph::{OpKind, UnknownChoice};
use chaski_openvino::Mode;

use crate::LoadOptions;

/// llama.cpp's names for the ops that ours do the work of.
const GGML_OPS: [(OpKind, &[&str]); 10] = [
    (OpKind::Embed, &["GET_ROWS"]),
    (OpKind::Linear, &["MUL_MAT"]),
    (OpKind::Norm, &["RMS_NORM"]),
    (OpKind::Unary, &["SCALE", "TANH", "SILU", "GELU", "GELU_ERF", "GELU_QUICK", "SIGMOID"]),
    (OpKind::Glu, &["SWIGLU", "GEGLU", "GEGLU_QUICK"]),
    (OpKind::Attention, &["FLASH_ATTN_EXT", "SOFT_MAX"]),
    (OpKind::Experts, &["MUL_MAT_ID", "ADD_ID", "SWIGLU_OAI"]),
    (OpKind::CausalConv, &["SSM_CONV"]),
    (OpKind::GatedDelta, &["GATED_DELTA_NET"]),
    (OpKind::TopK, &["ARGSORT"]),
];

/// What to test. Names may be in any case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpTests {
    /// A back end such as `cpu`, or one device of it such as `cpu:avx2` or `opencl:0`. By default it is the CPU and every real GPU.
    pub device: Option<String>,
    /// Lists of ops, separated by commas; by default all.
    pub ops: Vec<String>,
    /// Texts, one of which a case's name must contain; by default all cases.
    pub params: Vec<String>,
    /// By default the device's own.
    pub openvino_mode: Option<Mode>,
}

/// Why the op tests cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum OpTestError {
    #[error("the op tests take no argument {0:?}; give --device DEVICE, -o OP or -p TEXT")]
    Argument(String),
    #[error("{0} has no value; give one after it")]
    NoValue(String),
    #[error("the device {name:?} is missing; choose from {known}")]
    Device { name: String, known: String },
    #[error("no case of these ops has any of {0:?} in its name; leave -p out to see the names")]
    NoCase(Vec<String>),
    #[error(transparent)]
    Gpu(chaski_graph::Error),
    #[error(transparent)]
    Op(#[from] UnknownChoice),
    #[error(transparent)]
    Threads(#[from] crate::Error),
}

/// Runs the tests that a command line asks for, and returns its exit code. `write` gets each line without its end,
/// those of errors too. Zero `threads` means the default.
pub async fn op_tests(args: &[impl AsRef<str>], threads: usize, mut write: impl FnMut(&str)) -> i32 {
    match async { OpTests::parse(args)?.run(threads, &mut write).await }.await {
        Ok(tally) => i32::from(tally.failed > 0),
        Err(error) => {
            write(&format!("error: {error}"));
            1
        }
    }
}

impl OpTests {
    /// Reads arguments as `chaski test-backend-ops` or llama.cpp's program takes them, with or without its name.
    pub fn parse(args: &[impl AsRef<str>]) -> Result<Self, OpTestError> {
        let mut args = args.iter().map(AsRef::as_ref).peekable();
        args.next_if(|program| program.ends_with("test-backend-ops"));
        let mut tests = Self::default();
        while let Some(arg) = args.next() {
            let (flag, joined) = arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)));
            let mut value = || joined.or_else(|| args.next()).ok_or_else(|| OpTestError::NoValue(flag.to_owned()));
            match flag {
                "--device" | "-dev" | "-b" => tests.device = Some(value()?.to_owned()),
                "--op" | "-o" => tests.ops.push(value()?.to_owned()),
                "--params" | "-p" => tests.params.push(value()?.to_owned()),
                _ if arg == "test" => {}
                _ => return Err(OpTestError::Argument(arg.to_owned())),
            }
        }
        Ok(tests)
    }

    /// Writes the table, a line at a time. Zero `threads` means the default.
    pub async fn run(&self, threads: usize, write: impl FnMut(&str)) -> Result<Tally, OpTestError> {
        let threads = LoadOptions { threads, ..LoadOptions::default() }.thread_count()?;
        let devices = match self.device.as_deref().map(str::parse::<DeviceChoice>) {
            #[cfg(not(target_family = "wasm"))]
            Some(Ok(DeviceChoice::OpenVino(target))) => vec![openvino(target, self.openvino_mode, threads)?],
            _ => devices(self.device.as_deref(), &Threads::start(threads).map_err(crate::Error::Backend)?)?,
        };
        let ops = self.ops.iter().flat_map(|list| list.split(',')).map(op).collect::<Result<Vec<_>, _>>()?;
        let mut cases = cases::all();
        cases.retain(|case| ops.is_empty() || ops.contains(&case.op));
        if !self.params.is_empty() {
            let params = Vec::from_iter(self.params.iter().map(|text| text.to_lowercase()));
            cases.retain(|case| params.iter().any(|text| case.name.to_lowercase().contains(text)));
            if cases.is_empty() {
                return Err(OpTestError::NoCase(self.params.clone()));
            }
        }
        Ok(cases::report(&cases, &devices, write).await)
    }
}

fn devices(name: Option<&str>, threads: &Threads) -> Result<Vec<Device>, OpTestError> {
    let cpu = |isa: Isa| {
        let threads = threads.clone();
        Device::new(format!("cpu:{isa}"), move |graph, cache_types| {
            isa.load(
                graph,
                Options {
                    threads: threads.clone(),
                    cache_types,
                    repacks: true,
                    reserved_bytes: 0,
                    lock_weights: false,
                },
            )
        })
    };
    let mut cpus = Vec::from_iter(Isa::available().into_iter().map(cpu));
    let Some(name) = name else {
        let gpus = Api::ALL.into_iter().filter(|_| HAS_GPUS).flat_map(|api| api.gpus().unwrap_or_default());
        cpus.extend(gpus.filter(|found| found.info().kind != Kind::Software).filter_map(gpu));
        return Ok(cpus);
    };
    if let Ok(choice) = name.parse::<DeviceChoice>() {
        return Ok(match (choice, choice.gpu().map_err(OpTestError::Gpu)?) {
            (DeviceChoice::Gpu(api, None), _) => api.gpus().unwrap_or_default().iter().filter_map(gpu).collect(),
            (_, Some(found)) => Vec::from_iter(gpu(found)),
            (_, None) => cpus,
        });
    }
    let known = Vec::from_iter(cpus.iter().map(|device| &device.name[..])).join(", ");
    let known = format!("cpu, {known}, opencl[:N], webgpu[:N], openvino[:CPU|GPU|NPU]");
    cpus.retain(|device| name.eq_ignore_ascii_case(&device.name));
    if cpus.is_empty() { Err(OpTestError::Device { name: name.to_owned(), known }) } else { Ok(cpus) }
}

fn gpu(gpu: &'static Gpu) -> Option<Device> {
    let load = move |graph, case: &Case| {
        let options = chaski_devices::Options::for_case(case);
        async move { gpu.load(&graph, options).await }
    };
    HAS_GPUS.then(|| Device::gpu(gpu.name.to_string(), load))
}

/// The weights are not requantized, which an NPU's are by default.
#[cfg(not(target_family = "wasm"))]
fn openvino(target: chaski_openvino::Target, mode: Option<Mode>, threads: usize) -> Result<Device, OpTestError> {
    use chaski_openvino::{Options, Requant, Settings};
    let device = target.device().map_err(OpTestError::Gpu)?;
    let settings = Settings { mode, requant: Some(Requant::None), zero_points: None };
    Ok(Device::whole(DeviceChoice::OpenVino(target).to_string(), move |graph, cache_types, context_len| {
        chaski_openvino::load(&device, graph, Options { settings, cache_types, context_len, threads, is_test: true })
    }))
}

fn op(name: &str) -> Result<OpKind, UnknownChoice> {
    let name = name.trim();
    let ggml = GGML_OPS.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    ggml.map_or_else(|| name.parse(), |&(op, _)| Ok(op))
}
