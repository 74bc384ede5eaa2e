//! The families. To add one, describe it here: the parser and the constraint both follow the description.

use super::{Arguments, CallFormat, Pairs, ReasoningField, ReasoningTags};

/// The commonest tags.
pub const THINK: ReasoningTags = tags("<think>\n", "\n</think>\n\n");

/// A template has the first of these of which it mentions a tag.
pub const REASONING: [&ReasoningTags; 6] = [
    &ReasoningTags {
        open: "<|channel|>analysis<|message|>",
        close: "<|end|><|start|>assistant",
        content_open: &[
            "<|channel|>final<|message|>",
            "<|channel|>final <|constrain|>#<|message|>",
            "<|channel|>final␣#<|message|>",
            "<|channel|>commentary<|message|>",
            "<|channel|>commentary to=assistant<|message|>",
        ],
        field: ReasoningField::Thinking,
    },
    &tags("<|channel>thought\n", "<channel|>"),
    &ReasoningTags { field: ReasoningField::Part, ..tags("[THINK]", "[/THINK]") },
    &tags("<seed:think>", "</seed:think>"),
    &tags("<|START_THINKING|>", "<|END_THINKING|>"),
    &THINK,
];

const fn tags(open: &'static str, close: &'static str) -> ReasoningTags {
    ReasoningTags { open, close, content_open: &[], field: ReasoningField::ReasoningContent }
}

/// A template has the first of these that reads back a call that it has written.
pub const CALLS: [&CallFormat; 19] = [
    &HERMES,
    &SEED,
    &QWEN_XML,
    &GLM,
    &MISTRAL,
    &MISTRAL_LIST,
    &GEMMA_4,
    &HARMONY,
    &DEEPSEEK_V3_1,
    &DEEPSEEK_R1,
    &DEEPSEEK_V3_2,
    &DEEPSEEK_V4,
    &KIMI,
    &COHERE,
    &APRIEL,
    &APERTUS,
    &GIGACHAT,
    &FUNCTIONARY,
    &LLAMA_3,
];

/// For templates that write no calls. Many models have seen it in training.
pub const GENERIC: CallFormat = CallFormat { name: "generic", ..HERMES };

const HERMES: CallFormat = CallFormat {
    name: "Hermes",
    openings: &[["<tool_call>", "\n{~\"name\"~: \""]],
    after_name: &[r#""~, "arguments"~: "#],
    arguments: Arguments::Json,
    after_arguments: &["~}\n</tool_call>"],
    between: &[],
    close: "",
    follows_content: true,
    ends_reasoning: false,
    lost_header: None,
};

const QWEN_XML: CallFormat = CallFormat {
    name: "Qwen XML",
    // Qwen3-Coder often leaves the outer tag out.
    openings: &[["<tool_call>", "\n<function="], ["<function=", ""]],
    after_name: &[">"],
    arguments: Arguments::Pairs(Pairs {
        before_key: "\n<parameter=",
        after_key: ">",
        after_key_of_json: None,
        after_value: "</parameter>",
        is_padded: true,
    }),
    after_arguments: &["\n</function>\n</tool_call>"],
    ends_reasoning: true,
    ..HERMES
};

const SEED: CallFormat = CallFormat {
    name: "Seed",
    openings: &[["<seed:tool_call>", "\n<function="]],
    after_arguments: &["\n</function>\n</seed:tool_call>"],
    ..QWEN_XML
};

const GLM: CallFormat = CallFormat {
    name: "GLM",
    openings: &[["<tool_call>", ""]],
    after_name: &[""],
    arguments: Arguments::Pairs(Pairs {
        before_key: "\n<arg_key>",
        after_key: "</arg_key>\n<arg_value>",
        after_key_of_json: None,
        after_value: "</arg_value>",
        is_padded: false,
    }),
    after_arguments: &["\n</tool_call>"],
    ..HERMES
};

const MISTRAL: CallFormat = CallFormat {
    name: "Mistral",
    openings: &[["[TOOL_CALLS]", ""]],
    after_name: &["[ARGS]~", "[CALL_ID]#[ARGS]~"],
    after_arguments: &[""],
    ends_reasoning: true,
    ..HERMES
};

const MISTRAL_LIST: CallFormat = CallFormat {
    name: "Mistral Nemo",
    openings: &[["[TOOL_CALLS]", r#"~[~{~"name"~: ""#]],
    after_arguments: &["~}", r##"~, "id"~: "#"~}"##],
    between: &[r#"~, {~"name"~: ""#],
    close: "~]",
    ..HERMES
};

const APRIEL: CallFormat = CallFormat {
    name: "Apriel",
    openings: &[["<tool_calls>", r#"~[~{~"name"~: ""#]],
    close: "~]~</tool_calls>",
    ..MISTRAL_LIST
};

const GEMMA_4: CallFormat = CallFormat {
    name: "Gemma 4",
    openings: &[["<|tool_call>", "call:"]],
    after_name: &[""],
    arguments: Arguments::Marked(r#"<|"|>"#),
    after_arguments: &["<tool_call|>"],
    ends_reasoning: true,
    // It writes a message's content after the results of its calls, and ends the turn there.
    lost_header: Some(["<turn|>\n", "<|turn>model\n"]),
    ..HERMES
};

const HARMONY: CallFormat = CallFormat {
    name: "Harmony",
    openings: &[
        ["<|channel|>commentary to=functions.", ""],
        ["<|channel|>analysis to=", "functions."],
        [" to=", "functions."],
    ],
    after_name: &[
        " <|constrain|>~json<|message|>",
        "␣json<|message|>",
        "~<|message|>",
        "~<|channel|>commentary <|constrain|>~json<|message|>",
        "~<|channel|>commentary json<|message|>",
        "~<|channel|>commentary<|message|>",
    ],
    after_arguments: &[""],
    between: &[
        "<|call|><|start|>assistant<|channel|>commentary to=functions.",
        "<|call|><|start|>assistant to=functions.",
    ],
    follows_content: false,
    ..HERMES
};

const DEEPSEEK_V3_1: CallFormat = CallFormat {
    name: "DeepSeek V3.1",
    openings: &[["<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"]],
    after_name: &["<｜tool▁sep｜>"],
    after_arguments: &["<｜tool▁call▁end｜>"],
    between: &["~<｜tool▁call▁begin｜>"],
    close: "~<｜tool▁calls▁end｜>",
    ..HERMES
};

const DEEPSEEK_R1: CallFormat = CallFormat {
    name: "DeepSeek R1",
    openings: &[["<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>"]],
    after_name: &["\n```json\n"],
    after_arguments: &["\n```~<｜tool▁call▁end｜>"],
    between: &["\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>"],
    ..DEEPSEEK_V3_1
};

const DEEPSEEK_V3_2: CallFormat = CallFormat {
    name: "DeepSeek V3.2",
    openings: &[["<｜DSML｜function_calls>", "\n<｜DSML｜invoke␣name=\""]],
    after_name: &["\">"],
    arguments: Arguments::Pairs(Pairs {
        before_key: "\n<｜DSML｜parameter␣name=\"",
        after_key: r#""␣string="true">"#,
        after_key_of_json: Some(r#""␣string="false">"#),
        after_value: "</｜DSML｜parameter>",
        is_padded: false,
    }),
    after_arguments: &["\n</｜DSML｜invoke>"],
    between: &["\n<｜DSML｜invoke␣name=\""],
    close: "\n</｜DSML｜function_calls>",
    ..HERMES
};

const DEEPSEEK_V4: CallFormat = CallFormat {
    name: "DeepSeek V4",
    openings: &[["<｜DSML｜tool_calls>", "\n<｜DSML｜invoke␣name=\""]],
    close: "\n</｜DSML｜tool_calls>",
    ..DEEPSEEK_V3_2
};

const KIMI: CallFormat = CallFormat {
    name: "Kimi",
    openings: &[["<|tool_calls_section_begin|>", "<|tool_call_begin|>functions."]],
    after_name: &[":#<|tool_call_argument_begin|>"],
    after_arguments: &["<|tool_call_end|>"],
    between: &["<|tool_call_begin|>functions."],
    close: "<|tool_calls_section_end|>",
    ends_reasoning: true,
    ..HERMES
};

const COHERE: CallFormat = CallFormat {
    name: "Cohere",
    openings: &[["<|START_ACTION|>", r##"[~{"tool_call_id": "#", "tool_name": ""##]],
    after_name: &[r#"", "parameters": "#],
    after_arguments: &["}"],
    between: &[r##",~{"tool_call_id": "#", "tool_name": ""##],
    close: "~]<|END_ACTION|>",
    ..HERMES
};

const APERTUS: CallFormat = CallFormat {
    name: "Apertus",
    openings: &[["<|tools_prefix|>", r#"[{""#]],
    after_name: &[r#"": "#],
    after_arguments: &["}"],
    between: &[r#", {""#],
    close: "]<|tools_suffix|>",
    ..HERMES
};

const GIGACHAT: CallFormat = CallFormat {
    name: "GigaChat 3.1",
    openings: &[["<|function_call|>", r#"{"name": ""#]],
    after_arguments: &["}"],
    ..HERMES
};

const FUNCTIONARY: CallFormat = CallFormat {
    name: "Functionary",
    openings: &[["<function=", ""]],
    after_name: &[">"],
    after_arguments: &["</function>"],
    ..HERMES
};

const LLAMA_3: CallFormat = CallFormat {
    name: "Llama 3",
    openings: &[
        [r#"{~"name"~: ""#, ""],
        [r#"{~"type"~: "function"~, "name"~: ""#, ""],
        ["<|python_tag|>", r#"~{~"name"~: ""#],
        ["<|python_tag|>", r#"~{~"type"~: "function"~, "name"~: ""#],
    ],
    after_name: &[r#""~, "parameters"~: "#],
    after_arguments: &["~}"],
    between: &[
        r#"~; {~"name"~: ""#,
        r#"~{~"name"~: ""#,
        r#"<|eot_id|><|start_header_id|>assistant<|end_header_id|>~{"name": ""#,
    ],
    follows_content: false,
    ..HERMES
};
