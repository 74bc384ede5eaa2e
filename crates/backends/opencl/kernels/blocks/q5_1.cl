Run q5_1_run(Row row, uint index) {
    uint4 nibbles = row.bodies[index];
    uint4 low = field(nibbles, 0, 4) | fifth_bits(row.rests[4 * index + 2]);
    uint4 high = field(nibbles, 4, 4) | fifth_bits(row.rests[4 * index + 3]);
    return scaled(low, high, rest_float(row, 4 * index), -rest_float(row, 4 * index + 1));
}
