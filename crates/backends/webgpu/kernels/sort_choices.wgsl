// Sorts the routes' choices by expert, in one work-group. Each expert gets whole tiles of slots. A slot has the number of
// a choice times MAX_EXPERTS, plus the expert. Their order within an expert is left to chance, and changes no result.

@group(0) @binding(1) var<storage, read_write> slots: array<u32>;
@group(0) @binding(3) var<storage> routes: array<f32>;

// Each expert's number of choices, and then its next slot.
var<workgroup> counters: array<atomic<u32>, MAX_EXPERTS>;

fn expert_of(choice: u32) -> u32 {
    return u32(routes[choice / p.chosen * p.route_stride + choice % p.chosen]);
}

@compute @workgroup_size(THREADS)
fn sort_choices(@builtin(local_invocation_index) thread: u32) {
    for (var i = thread; i < MAX_EXPERTS; i += THREADS) {
        atomicStore(&counters[i], 0);
    }
    workgroupBarrier();
    for (var i = thread; i < p.rows; i += THREADS) {
        atomicAdd(&counters[expert_of(i)], 1);
    }
    workgroupBarrier();
    var taken = 0u;
    for (var first = 0u; first < p.count; first += THREADS) {
        let count = atomicLoad(&counters[first + thread]);
        let room = div_ceil(count, p.tile_rows) * p.tile_rows;
        let starts = taken + scan(room, thread);
        atomicStore(&counters[first + thread], starts.x);
        for (var i = count; i < room; i++) {
            slots[starts.x + i] = NOWHERE;
        }
        taken = starts.y;
    }
    workgroupBarrier();
    for (var i = taken + thread; i < p.slots; i += THREADS) {
        slots[i] = NOWHERE;
    }
    for (var i = thread; i < p.rows; i += THREADS) {
        let expert = expert_of(i);
        let slot = atomicAdd(&counters[expert], 1);
        slots[slot] = i * MAX_EXPERTS + expert;
    }
}
