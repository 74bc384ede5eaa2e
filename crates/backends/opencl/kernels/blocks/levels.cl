// The types whose codes of 4 bits choose among the table's 16 levels.

Run looked_up(Row row, uint4 low, uint4 high, float2 steps) {
    uchar16 levels = as_uchar16(*row.table);
    uchar16 first = shuffle(levels, as_uchar16(field(low, 0, 4))), second = shuffle(levels, as_uchar16(field(high, 0, 4)));
    return scaled(as_uint4(first), as_uint4(second), steps, 128 * steps);
}

Run nibble_run(Row row, uint index, float step) {
    return looked_up(row, row.bodies[index], row.bodies[index] >> 4, step);
}

Run iq4_nl_run(Row row, uint index) {
    return nibble_run(row, index, rest_float(row, index));
}

Run iq4_xs_run(Row row, uint index) {
    uint part = index % 8, at = index / 8 * 4;
    uint scale = (row.rests[at + 2 + part / 4] >> part % 4 * 4 & 15) | (row.rests[at + 1] >> 2 * part & 3) << 4;
    return nibble_run(row, index, rest_float(row, at) * ((float)scale - 32));
}

// The levels of FP4 are doubled, so its scales count half.
Run mxfp4_run(Row row, uint index) {
    uint exponent = rest_byte(row, index);
    return nibble_run(row, index, as_float(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23));
}

Run nvfp4_run(Row row, uint index) {
    uint4 low = row.bodies[index], high = low >> 4;
    float2 scales = e4m3(row.rests[index] & 0x7f7fu).s01;
    // The highest scale stands for zero.
    int2 is_zero = (int2)(rest_byte(row, 2 * index), rest_byte(row, 2 * index + 1)) == 127;
    return looked_up(row, (uint4)(low.xy, high.xy), (uint4)(low.zw, high.zw), select(scales * 0.5f, (float2)0, is_zero));
}
