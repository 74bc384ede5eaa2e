//! Weights that run from the mapped file, asked or unasked.

use std::process::Command;

use crate::common::{Sandbox, model, output_of};

#[test]
fn a_cap_on_private_memory_leaves_weights_in_the_file_and_the_answer_as_it_is() {
    for name in ["qwen3", "qwen3moe"] {
        let (sandbox, model) = (Sandbox::new(), model(name));
        let args = ["run", &model, "The ferry", "-n", "12", "--temp", "0", "-t", "2", "--device", "cpu"];
        let mut capped = Command::new("sh");
        capped.args(["-c", r#"ulimit -d 150000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_chaski")]).args(args);
        let outputs =
            [sandbox.run(&args), sandbox.run(&[&args[..], &["--no-repack"]].concat()), output_of(&mut capped, "")];
        assert_eq!(outputs.each_ref().map(|output| output.stderr.contains("runs from the file")), [false, false, true]);
        let [repacked, asked, unasked] = outputs.map(|output| output.text());
        assert!(
            repacked.trim().len() >= 6 && asked == repacked && unasked == repacked,
            "{name}: {repacked:?}, {asked:?}, {unasked:?}"
        );
    }
}
