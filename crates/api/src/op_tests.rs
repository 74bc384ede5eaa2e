//! `test-backend-ops`: the back ends against the scalar interpreter.

use chaski_cpu::{Isa, Options, Threads};
use chaski_graph::cases::{self, Device, Tally};
use chaski_graph::{OpKind, UnknownChoice};

use crate::LoadOptions;

/// llama.cpp's names for the ops that ours do the work of.
const GGML_OPS: [(OpKind, &[&str]); 6] = [
    (OpKind::Embed, &["GET_ROWS"]),
    (OpKind::Linear, &["MUL_MAT"]),
    (OpKind::Norm, &["RMS_NORM"]),
    (OpKind::Unary, &["SCALE", "TANH", "SILU", "GELU", "GELU_ERF", "GELU_QUICK"]),
    (OpKind::Glu, &["SWIGLU", "GEGLU", "GEGLU_QUICK"]),
    (OpKind::Attention, &["FLASH_ATTN_EXT", "SOFT_MAX"]),
];

/// What to test. Names may be in any case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpTests {
    /// A back end such as `cpu`, or one device of it such as `cpu:avx2`; by default all that the machine has.
    pub device: Option<String>,
    /// Lists of ops, separated by commas; by default all.
    pub ops: Vec<String>,
}

/// Why the op tests cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum OpTestError {
    #[error("the op tests take no argument {0:?}; give --device DEVICE or -o OP")]
    Argument(String),
    #[error("{0} has no value; give one after it")]
    NoValue(String),
    #[error("the device {name:?} is missing; choose from {known}")]
    Device { name: String, known: String },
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
                _ if arg == "test" => {}
                _ => return Err(OpTestError::Argument(arg.to_owned())),
            }
        }
        Ok(tests)
    }

    /// Writes the table, a line at a time. Zero `threads` means the default.
    pub async fn run(&self, threads: usize, write: impl FnMut(&str)) -> Result<Tally, OpTestError> {
        let threads = LoadOptions { threads, ..LoadOptions::default() }.thread_count()?;
        let mut devices = devices(&Threads::start(threads).map_err(crate::Error::Backend)?);
        if let Some(name) = &self.device {
            devices = chosen(devices, name)?;
        }
        let ops = self.ops.iter().flat_map(|list| list.split(',')).map(op).collect::<Result<Vec<_>, _>>()?;
        let mut cases = cases::all();
        cases.retain(|case| ops.is_empty() || ops.contains(&case.op));
        Ok(cases::report(&cases, &devices, write).await)
    }
}

/// All that the machine has, each named `BACKEND:WHICH`.
fn devices(threads: &Threads) -> Vec<Device> {
    let cpu = |isa: Isa| {
        let threads = threads.clone();
        Device::new(format!("cpu:{isa}"), move |graph, cache_types| {
            isa.load(graph, Options { threads: threads.clone(), cache_types, lock_weights: false })
        })
    };
    Isa::available().into_iter().map(cpu).collect()
}

fn chosen(mut devices: Vec<Device>, name: &str) -> Result<Vec<Device>, OpTestError> {
    let backend = |device: &Device| device.name.split(':').next().unwrap_or_default().to_owned();
    let mut known = Vec::from_iter(devices.iter().map(backend));
    known.dedup();
    known.extend(devices.iter().map(|device| device.name.clone()));
    devices.retain(|device| name.eq_ignore_ascii_case(&device.name) || name.eq_ignore_ascii_case(&backend(device)));
    if devices.is_empty() {
        return Err(OpTestError::Device { name: name.to_owned(), known: known.join(", ") });
    }
    Ok(devices)
}

fn op(name: &str) -> Result<OpKind, UnknownChoice> {
    let name = name.trim();
    let ggml = GGML_OPS.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    ggml.map_or_else(|| name.parse(), |&(op, _)| Ok(op))
}
