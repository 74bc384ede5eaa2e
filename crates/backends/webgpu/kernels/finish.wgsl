// What is done to a result before it is stored. The kernel declares `other`.

fn finish(x: f32, at: u32) -> f32 {
    let applied = apply(x);
    switch p.combine {
        case ADD: { return applied + other[at]; }
        case MULTIPLY: { return applied * other[at]; }
        default: { return applied; }
    }
}
