// A causal convolution. A thread takes one column of a chunk of a sequence's rows.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage> weights: array<f32>;
@group(0) @binding(8) var<storage, read_write> state: array<f32>;

// What a row's tap meets.
fn tapped(segment: Segment, column: u32, row: u32, tap: u32) -> f32 {
    let held = p.taps - 1;
    let index = row - segment.start + tap;
    if index >= held {
        return x[(row + tap - held) * p.stride + column];
    }
    return select(0, state[(segment.page * held + index) * p.stride + column], segment.has_past);
}

// Stores the state that `row` starts from.
fn keep(segment: Segment, column: u32, row: u32, page: u32) {
    for (var tap = 0u; tap < p.taps - 1; tap++) {
        state[(page * (p.taps - 1) + tap) * p.stride + column] = tapped(segment, column, row, tap);
    }
}

@compute @workgroup_size(THREADS)
fn conv(place: Place) {
    let column = column_of(place);
    if column >= p.width {
        return;
    }
    let segment = segment_at(place.group.z);
    let first = segment.start + place.group.y * p.chunk_rows;
    for (var row = first; row < min(first + p.chunk_rows, segment.end); row++) {
        var sum = 0.0;
        for (var tap = 0u; tap < p.taps; tap++) {
            sum += weights[column * p.taps + tap] * tapped(segment, column, row, tap);
        }
        out[row * p.stride + column] = apply(sum);
        if tables[p.snapshots + row] != NOWHERE {
            keep(segment, column, row + 1, tables[p.snapshots + row]);
        }
    }
    if place.group.y == 0 {
        keep(segment, column, segment.end, segment.page);
    }
}
