// Each of 16 bytes, as a float with a sign, 4 bits of exponent and 3 of mantissa.
float16 e4m3(uint4 bytes) {
    uint16 all = convert_uint16(as_uchar16(bytes)), bits = all & 127u;
    float16 sizes = select(as_float16((bits + 960u) << 20), convert_float16(bits) * 0x1p-9f, bits < 8u);
    return select(sizes, -sizes, all >= 128u);
}

Run f8_e4m3_run(Row row, uint index) {
    return (Run){e4m3(row.bodies[2 * index]), e4m3(row.bodies[2 * index + 1])};
}
