Run q4_1_run(Row row, uint index) {
    uint4 nibbles = row.bodies[index];
    return scaled(field(nibbles, 0, 4), field(nibbles, 4, 4), rest_float(row, 2 * index), -rest_float(row, 2 * index + 1));
}
