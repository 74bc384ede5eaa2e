Run q4_0_run(Row row, uint index) {
    uint4 nibbles = row.bodies[index];
    float scale = rest_float(row, index);
    return scaled(field(nibbles, 0, 4), field(nibbles, 4, 4), scale, 8 * scale);
}
