//! `test-backend-ops`, as a command and from a list of arguments.

use chaski_api::op_tests;

use crate::common::Sandbox;

fn command(args: &[&'static str]) -> Vec<&'static str> {
    [&["test-backend-ops"], args].concat()
}

fn from_list(args: &[&str]) -> (i32, String) {
    let mut text = String::new();
    (pollster::block_on(op_tests(args, 1, |line| text.extend([line, "\n"]))), text)
}

/// The different words in a column of the table, sorted.
fn column(table: &str, index: usize) -> Vec<&str> {
    let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
    Vec::from_iter(std::collections::BTreeSet::from_iter(rows.map(|row| row.split_whitespace().nth(index).unwrap())))
}

#[test]
fn the_table_has_the_chosen_ops_on_the_chosen_device() {
    let table = Sandbox::new().run(&command(&["--device", "cpu:portable", "-o", "pool,concat"])).text();
    assert_eq!((column(&table, 0), column(&table, 1)), (vec!["cpu:portable"], vec!["concat", "pool"]));
    let passed = table.lines().filter(|line| line.ends_with("  ok")).count();
    assert!(table.ends_with(&format!("\n{passed} passed, 0 failed, 0 unsupported\n")), "{table}");
}

#[test]
fn cases_are_chosen_by_parts_of_their_names() {
    let args = ["-b", "cpu:portable", "-o", "embed", "-p", "q4_", "--params=BF16"];
    let table = Sandbox::new().run(&command(&args)).text();
    assert_eq!(column(&table, 2), ["BF16", "IQ4_NL", "IQ4_XS", "Q4_0", "Q4_1", "Q4_K"]);
    assert_eq!(from_list(&args), (0, table));
}

#[test]
fn every_spelling_gives_one_table() {
    let (code, table) = from_list(&["-b", "cpu", "-o", "embed,pool"]);
    assert_eq!((code, column(&table, 1)), (0, vec!["embed", "pool"]));
    assert!(column(&table, 0).contains(&"cpu:portable"));
    for args in [
        &["test", "-b", "CPU", "-o", "GET_ROWS, Pool"][..],
        &["--device=cpu", "--op", "pool", "-o", "embed"],
        &["-dev", "opencl", "-dev", "cpu", "--op=embed,pool,embed"],
    ] {
        assert_eq!(Sandbox::new().run(&command(args)).text(), table);
        assert_eq!([from_list(args), from_list(&command(args))], [(0, table.clone()), (0, table.clone())]);
    }
}

#[test]
fn a_missing_device_or_op_is_refused_with_the_choices() {
    for (args, words) in [
        (["--device", "cuda"], ["\"cuda\" is missing", "cpu, ", "opencl[:N]"]),
        (["--device", "cpu:sse9"], ["\"cpu:sse9\" is missing", "cpu, ", "cpu:portable"]),
        (["-o", "add,CONV_2D"], ["\"CONV_2D\" is no op", "embed", "attention"]),
        (["-p", "Q9"], ["no case", "\"Q9\"", "leave -p out"]),
        (["-o", ""], ["\"\" is no op", "embed", "attention"]),
    ] {
        let output = Sandbox::new().run(&command(&args));
        assert_eq!(from_list(&args), (1, output.stderr.clone()));
        output.refused(&words);
    }
}

#[test]
fn a_wrong_list_of_arguments_is_one_line() {
    for (args, words) in [(&["perf"][..], "\"perf\""), (&["test", "-o"], "-o has no value"), (&["a\nb"], "a\\nb")] {
        let (code, text) = from_list(args);
        assert!(code == 1 && text.contains(words) && text.lines().count() == 1, "{text}");
    }
}
