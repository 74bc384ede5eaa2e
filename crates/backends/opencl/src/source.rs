//! Writes a kernel's OpenCL C.

use chaski_gpu::{Field, PARAM_WORDS, Recipe, kernel_file};

pub fn source(recipe: &Recipe, has_subgroups: bool) -> String {
    let subgroups = has_subgroups.then(|| "#define HAS_SUBGROUPS\n".to_owned());
    let constants = recipe.constants.iter().map(|(name, value)| format!("#define {name} {value}u\n"));
    let aliases = recipe.aliases.iter().map(|(alias, function)| format!("#define {alias} {function}\n"));
    let field = |Field { name, is_float }: &Field| format!("{} {name}; ", if *is_float { "float" } else { "uint" });
    let (fields, unused) = (String::from_iter(recipe.params.iter().map(field)), PARAM_WORDS - recipe.params.len());
    let params = format!("typedef struct {{ {fields}uint unused[{unused}]; }} Params;\n");
    let files = recipe.files.iter().map(|path| format!("#line 1 \"{path}.cl\"\n{}", kernel_file!(&path[..], "cl")));
    subgroups.into_iter().chain(constants).chain(aliases).chain([params]).chain(files).collect()
}
