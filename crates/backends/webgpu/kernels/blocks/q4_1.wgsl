fn q4_1_run(row: Row, index: u32) -> Run {
    let nibbles = quads[row.bodies + index];
    let step = vec2(rest_float(row, 2 * index));
    return scaled(field(nibbles, 0, 4), field(nibbles, 4, 4), step, vec2(-rest_float(row, 2 * index + 1)));
}
