// Sorts the routes' choices by expert, in one work-group. Each expert gets whole tiles of slots. A slot has the number of
// a choice times MAX_EXPERTS, plus the expert. Their order within an expert is left to chance, and changes no result.

uint expert_of(const Params *p, global const float *routes, uint choice) {
    return routes[choice / p->chosen * p->route_stride + choice % p->chosen];
}

KERNEL sort_choices(Params p, OUTPUT(uint) slots, INPUT(uint) tables, INPUT(float) routes) {
    local uint counts[MAX_EXPERTS], next_slots[MAX_EXPERTS];
    uint thread = get_local_id(0), taken = 0;
    for (uint i = thread; i < MAX_EXPERTS; i += THREADS) {
        counts[i] = 0;
    }
    sync();
    for (uint i = thread; i < p.rows; i += THREADS) {
        atomic_inc(counts + expert_of(&p, routes, i));
    }
    sync();
    for (uint expert = 0; expert < p.count; expert++) {
        uint room = div_ceil(counts[expert], p.tile_rows) * p.tile_rows;
        if (expert % THREADS == thread) {
            next_slots[expert] = taken;
            for (uint i = counts[expert]; i < room; i++) {
                slots[taken + i] = NOWHERE;
            }
        }
        taken += room;
    }
    sync();
    for (uint i = taken + thread; i < p.slots; i += THREADS) {
        slots[i] = NOWHERE;
    }
    for (uint i = thread; i < p.rows; i += THREADS) {
        uint expert = expert_of(&p, routes, i);
        slots[atomic_inc(next_slots + expert)] = i * MAX_EXPERTS + expert;
    }
}
