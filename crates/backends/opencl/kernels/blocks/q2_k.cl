Run q2_k_run(Row row, uint index) {
    uint block = index / 8, part = index % 8;
    global const uint4 *body = row.bodies + 5 * block, *codes = body + 1 + part / 4 * 2;
    uint2 scales = convert_uint2(((global const uchar2 *)body)[part]);
    float2 steps = rest_float(row, 2 * block) * convert_float2(scales & 15u);
    float2 offsets = rest_float(row, 2 * block + 1) * convert_float2(scales >> 4);
    return scaled(field(codes[0], part % 4 * 2, 2), field(codes[1], part % 4 * 2, 2), steps, offsets);
}
