// The Walsh-Hadamard transform of one stretch of a head, for a quantized cache.

KERNEL hadamard(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x) {
    local float stretch[2048];
    uint thread = get_local_id(0), start = get_group_id(1) * p.stride + get_group_id(0) * p.len;
    for (uint i = thread; i < p.len; i += THREADS) {
        stretch[i] = x[start + i];
    }
    sync();
    for (uint apart = 1; apart < p.len; apart *= 2) {
        for (uint pair = thread; pair < p.len / 2; pair += THREADS) {
            uint i = pair / apart * 2 * apart + pair % apart;
            float a = stretch[i], b = stretch[i + apart];
            stretch[i] = a + b;
            stretch[i + apart] = a - b;
        }
        sync();
    }
    for (uint i = thread; i < p.len; i += THREADS) {
        out[start + i] = stretch[i] * p.scale;
    }
}
