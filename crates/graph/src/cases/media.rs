//! Cases for what pictures and sound need: given rows, merged rows, spans and cross-attention.

use std::ops::Range;

use super::{Case, Random};
use crate::{Attention, Batch, Builder, Given, OpKind, PAGE_LEN, Reach, Share, Token, Value};

/// Of the given rows, and of the one table.
const WIDTH: usize = 72;
const TABLE_ROWS: usize = 50;

/// What one sequence adds in a step.
#[derive(Clone, Default)]
struct Part {
    indices: Range<usize>,
    /// Counted from the start of `indices`, as are the spans.
    given: Range<usize>,
    spans: Vec<Range<usize>>,
    memory_len: usize,
}

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut case = |op, name: &str, steps: &[Vec<Part>], build: &dyn Fn(&Builder, Value) -> Value| {
        let table = random.values(TABLE_ROWS * WIDTH, 2.0);
        let case =
            Case::with_outputs(op, name.to_owned(), &[], |g| vec![build(g, g.embed(random.table(WIDTH, &table)))]);
        cases.push(Case { batches: steps.iter().map(|parts| batch(random, parts)).collect(), ..case });
    };
    let part = |indices, given| Part { indices, given, ..Part::default() };
    let mixed = [vec![part(0..9, 2..7), part(0..3, 0..0), part(0..300, 0..300)], vec![part(9..10, 0..0)]];
    case(OpKind::ScatterRows, "over tokens", &mixed, &|g, x| g.scatter(g.input(0..WIDTH), Some(x)));
    case(OpKind::ScatterRows, "over zeros", &mixed, &|g, _| g.scatter(g.input(5..26), None));
    for columns in [0..WIDTH, 0..1, 7..40, WIDTH - 1..WIDTH] {
        case(OpKind::Input, &format!("columns {columns:?}"), &mixed, &|g, _| g.scatter(g.input(columns.clone()), None));
    }
    case(OpKind::Concat, "3 and 72 columns", &mixed, &|g, x| g.concat(g.scatter(g.input(1..4), None), x));
    case(OpKind::Concat, "a value with itself", &mixed, &|g, x| g.concat(x, x));
    case(OpKind::Add, "given rows", &mixed, &|g, _| g.add(g.input(0..21), g.input(30..51)));
    case(OpKind::Add, "merged rows", &mixed, &|g, x| g.add(g.pool(x, 4), g.pool(g.add(x, x), 4)));
    for count in [1, 2, 16, 25] {
        case(OpKind::Regroup, &format!("by {count}"), &mixed, &|g, x| g.regroup(x, count));
        case(OpKind::Pool, &format!("by {count}"), &mixed, &|g, x| g.pool(x, count));
    }

    let plain = Attention::causal(3, 3, 24, 24);
    let with_spans = |indices: Range<usize>, spans: &[(usize, usize)]| {
        let spans = spans.iter().map(|&(start, end)| start..end).collect();
        Part { given: 0..indices.len(), indices, spans, ..Part::default() }
    };
    let attend = |g: &Builder, x, attention| {
        let given = g.scatter(g.input(0..WIDTH), None);
        g.attention(x, given, given, attention)
    };
    let windows = [vec![with_spans(0..5, &[(0, 5)]), with_spans(0..330, &[(0, 64), (64, 68), (68, 300), (300, 330)])]];
    case(OpKind::Attention, "within spans", &windows, &|g, x| attend(g, x, Attention { reach: Reach::Span, ..plain }));
    let pictures = [
        vec![with_spans(0..70, &[(3, 19), (19, 60)]), with_spans(0..4, &[])],
        vec![with_spans(70..300, &[(0, 230)]), with_spans(4..5, &[])],
        vec![with_spans(300..301, &[])],
    ];
    for (name, window) in [("to the past and through spans", None), ("through spans, in a window of 19", Some(19))] {
        case(OpKind::Attention, name, &pictures, &|g, x| attend(g, x, Attention { window, ..plain }));
    }

    let hearing = |indices, given, memory_len| Part { memory_len, ..part(indices, given) };
    let memories = [
        vec![hearing(0..100, 0..100, 270)],
        vec![hearing(100..274, 0..170, 270), hearing(0..7, 0..7, 7)],
        vec![hearing(274..275, 0..0, 270), hearing(7..40, 0..0, 7)],
    ];
    case(OpKind::Attention, "to the past and to a memory", &memories, &|g, x| {
        let (past, memory) = (g.attention(x, x, x, plain), g.input(0..WIDTH));
        g.concat(past, g.attention(x, memory, memory, Attention { reach: Reach::Memory, ..plain }))
    });
    cases
}

fn batch(random: &mut Random, parts: &[Part]) -> Batch {
    let mut batch = Batch::default();
    for (sequence, Part { indices, given, spans, memory_len }) in parts.iter().enumerate() {
        batch.push(Share {
            tokens: &Vec::from_iter(indices.clone().map(|index| (index * 7 % TABLE_ROWS) as Token)),
            past: indices.start,
            pages: &Vec::from_iter((0..indices.end.div_ceil(PAGE_LEN)).map(|page| 3 * page + sequence)),
            given: Given { start: given.start, width: WIDTH, values: &random.values(given.len() * WIDTH, 2.0) },
            spans,
            memory_len: *memory_len,
            ..Share::default()
        });
    }
    batch
}
