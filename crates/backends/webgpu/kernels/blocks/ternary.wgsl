// The types whose levels are -1, 0 and 1, or nearly those.

fn q1_0_run(row: Row, index: u32) -> Run {
    let bits = body_word(row, index);
    let step = vec2(rest_float(row, index / 4));
    return scaled(fifth_bits(bits), fifth_bits(bits >> 16), step / 8, step);
}

// Each of 16 pairs of bits, in a byte.
fn bit_pairs(word: u32) -> vec4u {
    let bytes = bytes_of(word);
    return field(bytes | (bytes * 0x40) | (bytes * 0x1000) | (bytes * 0x40000), 0, 2);
}

fn q2_0_run(row: Row, index: u32) -> Run {
    let step = vec2(rest_float(row, index / 2));
    return scaled(bit_pairs(body_word(row, 2 * index)), bit_pairs(body_word(row, 2 * index + 1)), step, step);
}

fn tq2_0_run(row: Row, index: u32) -> Run {
    let codes = row.bodies + index / 4 * 2;
    let step = vec2(rest_float(row, index / 8));
    return scaled(field(quads[codes], index % 4 * 2, 2), field(quads[codes + 1], index % 4 * 2, 2), step, step);
}

// A sixteenth of a block. Each byte is a fraction in base 3, which a power of 3 moves the wanted digit to the front of.
fn trits(row: Row, block: u32, part: u32) -> vec4u {
    let digit = select(part - 10, part / 2, part < 10);
    var bytes = quads[row.bodies + 3 * block + select(2, part % 2, part < 10)];
    var powers = vec4(select(81, bytes_of(0x1b090301)[digit % 4], digit < 4));
    if part == 15 {
        bytes = vec4(rest_word(row, 3 * block));
        powers = vec4u(1, 3, 9, 27);
    }
    let mask = vec4(0xff00ffu);
    let even = ((bytes & mask) * powers) & mask;
    let odd = (((bytes / 256) & mask) * powers) & mask;
    return ((even * 3 / 256) & mask) | ((odd * 3) & ~mask);
}

fn tq1_0_run(row: Row, index: u32) -> Run {
    let step = vec2(rest_float(row, index / 8 * 3 + 2));
    return scaled(trits(row, index / 8, index % 8 * 2), trits(row, index / 8, index % 8 * 2 + 1), step, step);
}
