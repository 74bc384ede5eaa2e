fn q5_k_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let body = row.bodies + 11 * (index / 8);
    let codes = body + 3 + part / 2 * 2;
    let low = field(quads[codes], part % 2 * 4, 4) | (field(quads[body + 1], part, 1) << vec4(4u));
    let high = field(quads[codes + 1], part % 2 * 4, 4) | (field(quads[body + 2], part, 1) << vec4(4u));
    let level = six_bit_levels(quads[body], part);
    return scaled(low, high, level.xx, level.yy);
}
