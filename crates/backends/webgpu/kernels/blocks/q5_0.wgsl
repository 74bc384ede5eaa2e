fn q5_0_run(row: Row, index: u32) -> Run {
    let nibbles = quads[row.bodies + index];
    let low = field(nibbles, 0, 4) | fifth_bits(rest(row, 3 * index + 1));
    let high = field(nibbles, 4, 4) | fifth_bits(rest(row, 3 * index + 2));
    let step = vec2(rest_float(row, 3 * index));
    return scaled(low, high, step, 16 * step);
}
