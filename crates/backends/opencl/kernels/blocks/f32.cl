Run f32_run(Row row, uint index) {
    global const float4 *fours = (global const float4 *)row.bodies + 8 * index;
    return (Run){(float16)(fours[0], fours[1], fours[2], fours[3]), (float16)(fours[4], fours[5], fours[6], fours[7])};
}
