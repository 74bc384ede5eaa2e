// What every kernel has. `Params` and the constants in capitals come from its recipe.
//
// No kernel assigns to a vector's component by an index that varies: FXC, which DX12 compiles with, refuses that.

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(2) var<storage> tables: array<u32>;

const NOWHERE = 0xffffffffu;

// A browser takes the whole struct to differ between threads, so a kernel with barriers in a loop that depends on its
// group takes the two apart.
struct Place {
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) thread: u32,
}

// The thread's number along the first axis of the whole dispatch.
fn column_of(place: Place) -> u32 {
    return place.group.x * THREADS + place.thread;
}

fn div_ceil(a: u32, b: u32) -> u32 {
    return (a + b - 1) / b;
}

fn sigmoid(x: f32) -> f32 {
    return 1 / (1 + exp(min(-x, 80)));
}
