//! What a dispatch binds, natively and in a browser alike.

use chaski_gpu::{Binding, BufferId, Command, Dispatch, MAX_INPUTS, PARAM_WORDS};

/// The words from one dispatch's parameters to the next: the most alignment that a device may ask for.
pub const PARAMS_STRIDE: usize = 64;

/// Fills `words` with the content of the uniform buffer: every dispatch's parameters.
pub fn lay_out_params(commands: &[Command], words: &mut Vec<u32>) {
    words.clear();
    for dispatch in commands.iter().filter_map(Command::as_dispatch) {
        words.extend(dispatch.params.iter().chain(&[0; PARAMS_STRIDE - PARAM_WORDS]));
    }
}

/// The bindings after the parameters. All kernels have one layout, so the tables fill its gaps.
pub fn storage(&Dispatch { out, inputs, .. }: &Dispatch) -> [Binding; 2 + MAX_INPUTS] {
    let tables = Binding::from(BufferId::TABLES);
    let [a, b, c, d] = inputs.map(|input| input.unwrap_or(tables));
    [out, tables, a, b, c, d]
}
