//! Small changes to a template's source that make MiniJinja read it as Jinja does. Line numbers stay the same.

use regex_automata::nfa::thompson::pikevm::PikeVM;

const GENERATION_TAG: &str = r"\{%[-+]?\s*(?:end)?(generation)\s*[-+]?%\}";
/// The end of what a `for` loops over, where that is a variable, a field, or a simple call on one.
const LOOP_SUBJECT_END: &str =
    r#"\{%[-+]?\s*for\s[A-Za-z0-9_,()\s]+?\sin\s+[A-Za-z0-9_.:\[\]()'"-]+?()(?:\s+if\s|\s*[-+]?%\})"#;

pub(super) fn prepare(source: &str) -> String {
    let source = source.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    // A `generation` block does nothing here but open a scope.
    let source = replace_group(&source, GENERATION_TAG, "with");
    replace_group(&source, LOOP_SUBJECT_END, "|loop_subject")
}

/// Replaces the first group of each match.
fn replace_group(source: &str, pattern: &str, replacement: &str) -> String {
    let regex = PikeVM::new(pattern).expect("the pattern is valid");
    let (mut result, mut copied) = (String::new(), 0);
    for group in regex.captures_iter(&mut regex.create_cache(), source).filter_map(|captures| captures.get_group(1)) {
        result.extend([&source[copied..group.start], replacement]);
        copied = group.end;
    }
    result + &source[copied..]
}
