// The types whose codes of 4 bits choose among the table's 16 levels.

// The level of each byte's low nibble.
fn look_up(bytes: vec4u) -> vec4u {
    let table = quads[0];
    var found = vec4u();
    for (var shift = 0u; shift < 32; shift += 8) {
        let codes = bytes >> vec4(shift);
        let is_odd = (codes & vec4(4u)) != vec4u();
        let words = select(select(table.xxxx, table.yyyy, is_odd), select(table.zzzz, table.wwww, is_odd), (codes & vec4(8u)) != vec4u());
        found |= ((words >> (codes % 4 * 8)) & vec4(255u)) << vec4(shift);
    }
    return found;
}

fn looked_up(low: vec4u, high: vec4u, step: vec2f) -> Run {
    return scaled(look_up(low), look_up(high), step, 128 * step);
}

fn nibble_run(row: Row, index: u32, step: f32) -> Run {
    let nibbles = quads[row.bodies + index];
    return looked_up(nibbles, nibbles / 16, vec2(step));
}

fn iq4_nl_run(row: Row, index: u32) -> Run {
    return nibble_run(row, index, rest_float(row, index));
}

fn iq4_xs_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let at = index / 8 * 4;
    let scale = (rest_word(row, at + 2) >> (4 * part)) % 16 + (rest(row, at + 1) >> (2 * part)) % 4 * 16;
    return nibble_run(row, index, rest_float(row, at) * (f32(scale) - 32));
}

// The levels of FP4 are doubled, so its scales count half.
fn mxfp4_run(row: Row, index: u32) -> Run {
    let exponent = rest_byte(row, index);
    return nibble_run(row, index, bitcast<f32>(select((exponent - 1) << 23, (exponent + 1) << 21, exponent < 2)));
}

fn nvfp4_run(row: Row, index: u32) -> Run {
    let low = quads[row.bodies + index];
    let high = low / 16;
    let scales = rest(row, index);
    // The highest scale stands for zero.
    let step = select(abs(e4m3(scales)) / 2, vec4f(), bytes_of(scales) == vec4(127u));
    return looked_up(vec4(low.xy, high.xy), vec4(low.zw, high.zw), step.xy);
}
