// A sequence's rows in a recurrent kernel, and the page of its state. Without a past, that counts as zeros.

struct Segment {
    start: u32,
    end: u32,
    page: u32,
    has_past: bool,
}

fn segment_at(index: u32) -> Segment {
    let at = p.segments + 4 * index;
    return Segment(tables[at], tables[at + 1], tables[at + 2], tables[at + 3] != 0);
}
