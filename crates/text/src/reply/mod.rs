//! What a reply means: its reasoning, its content and its tool calls.
//!
//! A family's way of writing them is data ([`formats`]). One parser reads them all, in two layers: [`Sections`] tells
//! reasoning, content and calls apart, and the calls are then read into names and JSON.

mod calls;
mod format;
pub mod formats;
mod literal;
mod marker;
mod parser;
mod part;
mod sections;
mod value;

pub use self::format::{Arguments, CallFormat, Pairs, ReasoningField, ReasoningTags};
pub use self::marker::{Item, LONGEST_GAP, LONGEST_ID, Marker, Sign};
pub use self::parser::{Parser, Showing, call_id};
pub use self::part::Part;
pub use self::sections::{Demand, Section, Sections, Shape, Start};
pub use self::value::{Kinds, Signature};
