//! The string formats that are enforced. Each keeps to the part of its standard that every validator takes.

const DATE: &str = concat!(
    "([1-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
    "|([1-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)",
);
const MINUTE: &str = "([01][0-9]|2[0-3]):[0-5][0-9]";
const LABEL: &str = "[A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const HEX: &str = "[0-9a-fA-F]";
const IN_PATH: &str = "([A-Za-z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})";

/// An expression for the whole of a string in a format, or none if the format is only an annotation.
pub fn regex(format: &str) -> Option<String> {
    let time = format!(r"{MINUTE}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{MINUTE})");
    let host = format!(r"{LABEL}(\.{LABEL}){{0,5}}");
    Some(match format {
        "date" => DATE.into(),
        "time" => time,
        "date-time" => format!("{DATE}T{time}"),
        "duration" => {
            let clock = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
            format!("P(#W|(#Y(#M(#D)?)?|#M(#D)?|#D)({clock})?|{clock})").replace('#', "[0-9]{1,6}")
        }
        "email" => format!(r"#(\.#){{0,3}}@({LABEL}\.){{1,4}}[A-Za-z]{{2,24}}").replace('#', "[A-Za-z0-9_+-]{1,32}"),
        "hostname" => host,
        "ipv4" => format!(r"{OCTET}(\.{OCTET}){{3}}"),
        "ipv6" => {
            let groups = |min: usize, max: usize| match (min, max) {
                (_, 0) => String::new(),
                (0, _) => format!("(#(:#){{0,{}}})?", max - 1),
                _ => format!("#(:#){{{},{}}}", min - 1, max - 1),
            };
            let shortened = (0..8).map(|before| format!("|{}::{}", groups(before, before), groups(0, 7 - before)));
            (groups(8, 8) + &shortened.collect::<String>()).replace('#', &format!("{HEX}{{1,4}}"))
        }
        "uri" => format!(
            r"[A-Za-z][A-Za-z0-9+.-]{{0,31}}:(//({host}(:[0-9]{{1,5}})?)?|{IN_PATH}+)(/{IN_PATH}*)*(\?{0})?(#{0})?",
            format_args!("({IN_PATH}|[/?])*")
        ),
        "uuid" => format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
        "uuid1" | "uuid2" | "uuid3" | "uuid4" | "uuid5" => {
            format!("{HEX}{{8}}-{HEX}{{4}}-{}{HEX}{{3}}-[89abAB]{HEX}{{3}}-{HEX}{{12}}", &format[4..])
        }
        _ => return None,
    })
}
