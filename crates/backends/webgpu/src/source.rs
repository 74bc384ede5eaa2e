//! Writes a kernel's WGSL.

use chaski_gpu::{Field, Recipe, kernel_file};

/// Its bindings are the parameters, the output, the tables, the inputs and the state. If it uses subgroups, a browser
/// needs `enable subgroups;` before it, which `wgpu` does not parse.
pub fn source(recipe: &Recipe) -> String {
    let constants = recipe.constants.iter().map(|(name, value)| format!("const {name} = {value}u;\n"));
    let aliases = (recipe.aliases.iter()).map(|(alias, function)| {
        format!("fn {alias}(row: Row, index: u32) -> Run {{ return {function}(row, index); }}\n")
    });
    let field = |Field { name, is_float }: &Field| format!("{name}: {}, ", if *is_float { "f32" } else { "u32" });
    let params = format!("struct Params {{ {}}}\n", String::from_iter(recipe.params.iter().map(field)));
    let files = recipe.files.iter().map(|path| kernel_file!(&path[..], "wgsl").to_owned());
    constants.chain(aliases).chain([params]).chain(files).collect()
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use chaski_gguf::BlockType;
    use chaski_gpu::Kernel::{self, *};
    use chaski_graph::CacheTypes;
    use wgpu::naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
    use wgpu::naga::{Expression, Function, Handle, Module, TypeInner, front};

    use super::*;

    /// Between them they have every file.
    fn kernels() -> impl Iterator<Item = Kernel> {
        let (types, block_type) = (CacheTypes::default(), BlockType::F32);
        let plain = [Map, Rope, Join, Pool, Rotate, MergeSplits, Route, SortChoices, Conv, Delta];
        let chosen = [
            MatVec(block_type),
            MatMul { block_type, tile_rows: 16 },
            Norm { is_wide: false },
            Append(types),
            Attention { types, queries: 4 },
            TopK { merges: true },
        ];
        plain.into_iter().chain(chosen).chain(BlockType::ALL.iter().map(|&block_type| Embed(block_type)))
    }

    /// Whether it points at a vector's component by a varying index, other than to load it.
    fn assigns_by_index(module: &Module, function: &Function, info: &FunctionInfo) -> bool {
        let is_vector_pointer = |base: Handle<Expression>| match *info[base].ty.inner_with(&module.types) {
            TypeInner::Pointer { base, .. } => matches!(module.types[base].inner, TypeInner::Vector { .. }),
            TypeInner::ValuePointer { size, .. } => size.is_some(),
            _ => false,
        };
        function.expressions.iter().any(|(handle, expression)| {
            let loads = |other: &Expression| *other == Expression::Load { pointer: handle };
            matches!(*expression, Expression::Access { base, .. } if is_vector_pointer(base))
                && function.expressions.iter().filter(|(_, other)| loads(other)).count() < info[handle].ref_count
        })
    }

    #[test]
    fn every_file_is_valid_and_assigns_to_no_vector_by_index() {
        for kernel in kernels() {
            let mut sources = Vec::from([false, true].map(|has_subgroups| source(&kernel.recipe(has_subgroups))));
            sources.dedup();
            for source in sources {
                let module = front::wgsl::parse_str(&source).unwrap();
                let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
                let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
                for (function, info) in functions.chain([(&module.entry_points[0].function, info.get_entry_point(0))]) {
                    assert!(!assigns_by_index(&module, function, info), "{kernel:?}: {:?}", function.name);
                }
            }
        }
    }
}
