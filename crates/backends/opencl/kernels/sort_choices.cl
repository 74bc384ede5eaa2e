// Sorts the routes' choices by expert, in one work-group. Each expert gets whole tiles of slots. A slot has the number of
// a choice times MAX_EXPERTS, plus the expert. Their order within an expert is left to chance, and changes no result.

uint expert_of(const Params *p, global const float *routes, uint choice) {
    return routes[choice / p->chosen * p->route_stride + choice % p->chosen];
}

KERNEL sort_choices(Params p, OUTPUT(uint) slots, INPUT(uint) tables, INPUT(float) routes) {
    // Each expert's number of choices, and then its next slot.
    local uint counters[MAX_EXPERTS];
    local uint partial_sums[THREADS];
    uint thread = get_local_id(0), taken = 0;
    for (uint i = thread; i < MAX_EXPERTS; i += THREADS) {
        counters[i] = 0;
    }
    sync();
    for (uint i = thread; i < p.rows; i += THREADS) {
        atomic_inc(counters + expert_of(&p, routes, i));
    }
    sync();
    for (uint first = 0; first < p.count; first += THREADS) {
        uint count = counters[first + thread], room = div_ceil(count, p.tile_rows) * p.tile_rows;
        uint2 starts = taken + scan(room, partial_sums);
        counters[first + thread] = starts.x;
        for (uint i = count; i < room; i++) {
            slots[starts.x + i] = NOWHERE;
        }
        taken = starts.y;
    }
    sync();
    for (uint i = taken + thread; i < p.slots; i += THREADS) {
        slots[i] = NOWHERE;
    }
    for (uint i = thread; i < p.rows; i += THREADS) {
        uint expert = expert_of(&p, routes, i);
        slots[atomic_inc(counters + expert)] = i * MAX_EXPERTS + expert;
    }
}
