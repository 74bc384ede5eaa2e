// The types whose levels are -1, 0 and 1, or nearly those.

Run q1_0_run(Row row, uint index) {
    uint bits = body_word(row, index);
    float scale = rest_float(row, index / 4);
    return scaled(fifth_bits(bits), fifth_bits(bits >> 16), scale * 0.125f, scale);
}

// Each of 16 pairs of bits, in a byte.
uint4 bit_pairs(uint word) {
    uint4 bytes = bytes_of(word);
    return field(bytes | bytes << 6 | bytes << 12 | bytes << 18, 0, 2);
}

Run q2_0_run(Row row, uint index) {
    float scale = rest_float(row, index / 2);
    return scaled(bit_pairs(body_word(row, 2 * index)), bit_pairs(body_word(row, 2 * index + 1)), scale, scale);
}

Run tq2_0_run(Row row, uint index) {
    global const uint4 *codes = row.bodies + index / 4 * 2;
    float scale = rest_float(row, index / 8);
    return scaled(field(codes[0], index % 4 * 2, 2), field(codes[1], index % 4 * 2, 2), scale, scale);
}

// A sixteenth of a block. Each byte is a fraction in base 3, which a power of 3 moves the wanted digit to the front of.
uint4 trits(Row row, uint block, uint part) {
    uint digit = part < 10 ? part / 2 : part - 10;
    uint4 bytes = row.bodies[3 * block + (part < 10 ? part % 2 : 2)], powers = digit < 4 ? 0x1b090301u >> 8 * digit & 255 : 81;
    if (part == 15) {
        bytes = rest_word(row, 3 * block);
        powers = (uint4)(1, 3, 9, 27);
    }
    uint4 even = (bytes & 0xff00ffu) * powers & 0xff00ffu, odd = (bytes >> 8 & 0xff00ffu) * powers & 0xff00ffu;
    return (even * 3u >> 8 & 0x30003u) | (odd * 3u & 0x3000300u);
}

Run tq1_0_run(Row row, uint index) {
    float scale = rest_float(row, index / 8 * 3 + 2);
    return scaled(trits(row, index / 8, index % 8 * 2), trits(row, index / 8, index % 8 * 2 + 1), scale, scale);
}
