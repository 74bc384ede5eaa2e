fn q4_k_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let body = row.bodies + 9 * (index / 8);
    let codes = body + 1 + part / 2 * 2;
    let level = six_bit_levels(quads[body], part);
    return scaled(field(quads[codes], part % 2 * 4, 4), field(quads[codes + 1], part % 2 * 4, 4), level.xx, level.yy);
}
