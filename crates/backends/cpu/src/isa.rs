//! Chooses an instruction set at run time.

use std::fmt;
use std::str::FromStr;

use chaski_graph::{Backend, Error, Graph, Result};

use crate::backend::{Cpu, Options};
#[cfg(target_arch = "aarch64")]
use crate::simd::Neon;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
#[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
use crate::simd::{Relaxed, prefers_wide_sums};

/// The environment variable that forces an instruction set.
const VARIABLE: &str = "CHASKI_CPU";

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(Proof);

#[derive(Clone, Copy, Debug)]
enum Proof {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
    Relaxed { wide: bool },
    /// A module with relaxed SIMD runs only where there is some, so it leaves these kernels out.
    #[cfg(not(all(target_arch = "wasm32", feature = "relaxed-simd")))]
    Portable,
}

impl Isa {
    /// All that this processor has, the fastest first.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Proof::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Proof::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Proof::Avx2),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Proof::Neon),
            #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
            Some(Proof::Relaxed { wide: prefers_wide_sums() }),
            #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
            Some(Proof::Relaxed { wide: !prefers_wide_sums() }),
            #[cfg(not(all(target_arch = "wasm32", feature = "relaxed-simd")))]
            Some(Proof::Portable),
        ];
        detected.into_iter().flatten().map(Self).collect()
    }

    /// The one that `CHASKI_CPU` names, or else the fastest.
    pub fn from_env() -> Result<Self> {
        match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => name.to_string_lossy().parse(),
            None => Ok(Self::available()[0]),
        }
    }

    /// Repacks the graph's weights.
    pub fn load(self, graph: &Graph, options: Options) -> Result<Box<dyn Backend>> {
        Ok(match self.0 {
            #[cfg(target_arch = "x86_64")]
            Proof::Avx512(simd) => Box::new(Cpu::new(simd, graph, options)?),
            #[cfg(target_arch = "x86_64")]
            Proof::AvxVnni(simd) => Box::new(Cpu::new(simd, graph, options)?),
            #[cfg(target_arch = "x86_64")]
            Proof::Avx2(simd) => Box::new(Cpu::new(simd, graph, options)?),
            #[cfg(target_arch = "aarch64")]
            Proof::Neon(simd) => Box::new(Cpu::new(simd, graph, options)?),
            #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
            Proof::Relaxed { wide: true } => Box::new(Cpu::new(Relaxed::<true>, graph, options)?),
            #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
            Proof::Relaxed { wide: false } => Box::new(Cpu::new(Relaxed::<false>, graph, options)?),
            #[cfg(not(all(target_arch = "wasm32", feature = "relaxed-simd")))]
            Proof::Portable => Box::new(Cpu::new(crate::simd::Portable, graph, options)?),
        })
    }
}

impl FromStr for Isa {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let available = Self::available();
        available.iter().copied().find(|isa| isa.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Vec::from_iter(available.iter().map(Self::to_string)).join(", ");
            Error::Device(format!("this processor cannot run {VARIABLE}={name:?}; unset it, or choose from {names}"))
        })
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            #[cfg(target_arch = "x86_64")]
            Proof::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Proof::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Proof::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Proof::Neon(_) => "neon",
            #[cfg(all(target_arch = "wasm32", feature = "relaxed-simd"))]
            Proof::Relaxed { wide } => ["relaxed-dot2", "relaxed-dot4"][usize::from(wide)],
            #[cfg(not(all(target_arch = "wasm32", feature = "relaxed-simd")))]
            Proof::Portable => "portable",
        })
    }
}
