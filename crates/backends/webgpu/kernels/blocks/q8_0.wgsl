fn q8_0_run(row: Row, index: u32) -> Run {
    let body = row.bodies + 2 * index;
    let signs = vec4(0x80808080u);
    let step = vec2(rest_float(row, index));
    return scaled(quads[body] ^ signs, quads[body + 1] ^ signs, step, 128 * step);
}
