//! Makes a wasm file compress better, by putting functions that look alike next to each other. No instruction changes.
//!
//! Usage: `chaski-wasm-packer IN.wasm OUT.wasm`

mod order;

use std::convert::Infallible;

use anyhow::{Context, Result};
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{CodeSection, FunctionSection, Module};
use wasmparser::{CodeSectionReader, FunctionSectionReader, Parser, Payload, TypeRef};

type Outcome<T = ()> = Result<T, Error<Infallible>>;

/// Writes a module's own functions in a new order. They are numbered after the imported ones.
struct Reordering {
    imported: usize,
    order: Vec<usize>,
    /// The inverse of the order.
    places: Vec<usize>,
}

impl Reordering {
    fn new(wasm: &[u8]) -> Result<Self> {
        let (mut imported, mut bodies) = (0, Vec::new());
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        imported += usize::from(matches!(import?.ty, TypeRef::Func(_)));
                    }
                }
                Payload::CodeSectionEntry(body) => bodies.push(body.as_bytes()),
                _ => {}
            }
        }
        let (order, mut places) = (order::by_likeness(&bodies), vec![0; bodies.len()]);
        order.iter().enumerate().for_each(|(place, &function)| places[function] = place);
        Ok(Self { imported, order, places })
    }

    fn arrange<T: Clone>(&self, items: impl IntoIterator<Item = wasmparser::Result<T>>) -> Outcome<Vec<T>> {
        let items = items.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(self.order.iter().map(|&function| items[function].clone()).collect())
    }
}

impl Reencode for Reordering {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Outcome<u32> {
        Ok((index as usize).checked_sub(self.imported).map_or(index, |own| (self.imported + self.places[own]) as u32))
    }

    fn parse_function_section(&mut self, out: &mut FunctionSection, types: FunctionSectionReader) -> Outcome {
        for signature in self.arrange(types)? {
            out.function(signature);
        }
        Ok(())
    }

    fn parse_code_section(&mut self, out: &mut CodeSection, bodies: CodeSectionReader) -> Outcome {
        self.arrange(bodies)?.into_iter().try_for_each(|body| self.parse_function_body(out, body))
    }
}

fn main() -> Result<()> {
    let paths = Vec::from_iter(std::env::args_os().skip(1));
    let [from, to] = paths.as_array().context("usage: chaski-wasm-packer IN.wasm OUT.wasm")?;
    let wasm = std::fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    let mut packed = Module::new();
    Reordering::new(&wasm)?.parse_core_module(&mut packed, Parser::new(0), &wasm)?;
    std::fs::write(to, packed.finish()).with_context(|| format!("cannot write {}", to.display()))
}
