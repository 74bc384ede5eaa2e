Run q8_0_run(Row row, uint index) {
    global const char16 *codes = (global const char16 *)row.bodies + 2 * index;
    float scale = rest_float(row, index);
    return (Run){convert_float16(codes[0]) * scale, convert_float16(codes[1]) * scale};
}
