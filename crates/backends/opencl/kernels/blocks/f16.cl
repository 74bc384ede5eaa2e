Run f16_run(Row row, uint index) {
    global const half *halves = (global const half *)(row.bodies + 4 * index);
    return (Run){
        (float16)(vloada_half8(0, halves), vloada_half8(1, halves)),
        (float16)(vloada_half8(2, halves), vloada_half8(3, halves)),
    };
}
