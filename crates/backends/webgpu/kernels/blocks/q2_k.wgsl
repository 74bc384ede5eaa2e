fn q2_k_run(row: Row, index: u32) -> Run {
    let block = index / 8;
    let part = index % 8;
    let body = row.bodies + 5 * block;
    let codes = body + 1 + part / 4 * 2;
    let scales = byte_pair(body, part);
    let step = rest_float(row, 2 * block) * vec2f(scales & vec2(15u));
    let offset = rest_float(row, 2 * block + 1) * vec2f(scales >> vec2(4u));
    return scaled(field(quads[codes], part % 4 * 2, 2), field(quads[codes + 1], part % 4 * 2, 2), step, offset);
}
