// Sorts the routes' choices by expert, in one work-group. Each expert gets whole tiles of slots. A slot has the number of
// a choice times MAX_EXPERTS, plus the expert. Their order within an expert is left to chance, and changes no result.

@group(0) @binding(1) var<storage, read_write> slots: array<u32>;
@group(0) @binding(3) var<storage> routes: array<f32>;

var<workgroup> counts: array<atomic<u32>, MAX_EXPERTS>;
var<workgroup> next_slots: array<atomic<u32>, MAX_EXPERTS>;

fn expert_of(choice: u32) -> u32 {
    return u32(routes[choice / p.chosen * p.route_stride + choice % p.chosen]);
}

@compute @workgroup_size(THREADS)
fn sort_choices(@builtin(local_invocation_index) thread: u32) {
    for (var i = thread; i < MAX_EXPERTS; i += THREADS) {
        atomicStore(&counts[i], 0);
    }
    workgroupBarrier();
    for (var i = thread; i < p.rows; i += THREADS) {
        atomicAdd(&counts[expert_of(i)], 1);
    }
    workgroupBarrier();
    var taken = 0u;
    for (var expert = 0u; expert < p.count; expert++) {
        let count = atomicLoad(&counts[expert]);
        let room = div_ceil(count, p.tile_rows) * p.tile_rows;
        if expert % THREADS == thread {
            atomicStore(&next_slots[expert], taken);
            for (var i = count; i < room; i++) {
                slots[taken + i] = NOWHERE;
            }
        }
        taken += room;
    }
    workgroupBarrier();
    for (var i = taken + thread; i < p.slots; i += THREADS) {
        slots[i] = NOWHERE;
    }
    for (var i = thread; i < p.rows; i += THREADS) {
        let expert = expert_of(i);
        let slot = atomicAdd(&next_slots[expert], 1);
        slots[slot] = i * MAX_EXPERTS + expert;
    }
}
