Run q5_0_run(Row row, uint index) {
    uint4 nibbles = row.bodies[index];
    uint4 low = field(nibbles, 0, 4) | fifth_bits(row.rests[3 * index + 1]);
    uint4 high = field(nibbles, 4, 4) | fifth_bits(row.rests[3 * index + 2]);
    float scale = rest_float(row, 3 * index);
    return scaled(low, high, scale, 16 * scale);
}
