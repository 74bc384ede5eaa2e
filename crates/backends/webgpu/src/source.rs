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
