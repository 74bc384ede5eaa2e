fn q5_1_run(row: Row, index: u32) -> Run {
    let nibbles = quads[row.bodies + index];
    let low = field(nibbles, 0, 4) | fifth_bits(rest(row, 4 * index + 2));
    let high = field(nibbles, 4, 4) | fifth_bits(rest(row, 4 * index + 3));
    return scaled(low, high, vec2(rest_float(row, 4 * index)), vec2(-rest_float(row, 4 * index + 1)));
}
