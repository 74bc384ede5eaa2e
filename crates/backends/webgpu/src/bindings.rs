//! What a dispatch binds, natively and in a browser alike.

use chaski_gpu::{Binding, BufferId, Command, Dispatch, MAX_INPUTS, PARAM_WORDS};

/// The words from one dispatch's parameters to the next: the most alignment that a device may ask for.
pub const PARAMS_STRIDE: usize = 64;

/// The output, the tables, the inputs and the state. The first and the last are written.
pub const STORAGE_BINDINGS: usize = 3 + MAX_INPUTS;

/// Fills `words` with the content of the uniform buffer: every dispatch's parameters.
pub fn lay_out_params(commands: &[Command], words: &mut Vec<u32>) {
    words.clear();
    for dispatch in commands.iter().filter_map(Command::as_dispatch) {
        words.extend(dispatch.params.iter().chain(&[0; PARAMS_STRIDE - PARAM_WORDS]));
    }
}

/// The bindings after the parameters. All kernels have one layout, whose gaps are filled.
pub fn storage(&Dispatch { out, inputs, state, .. }: &Dispatch) -> [Binding; STORAGE_BINDINGS] {
    let tables = Binding::from(BufferId::TABLES);
    let [a, b, c, d, e] = inputs.map(|input| input.unwrap_or(tables));
    [out, tables, a, b, c, d, e, state.unwrap_or(BufferId::NO_STATE).into()]
}
