Run bf16_run(Row row, uint index) {
    global const ushort8 *tops = (global const ushort8 *)row.bodies + 4 * index;
    return (Run){
        as_float16(convert_uint16((ushort16)(tops[0], tops[1])) << 16),
        as_float16(convert_uint16((ushort16)(tops[2], tops[3])) << 16),
    };
}
