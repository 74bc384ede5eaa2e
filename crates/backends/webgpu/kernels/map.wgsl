// A function of each value, alone or with the same place of another sheet, or with its one column.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage> other: array<f32>;

@compute @workgroup_size(THREADS)
fn map(place: Place) {
    let at = place.group.y * p.stride + column_of(place);
    if column_of(place) < p.width {
        out[at] = finish(x[at], select(at, 32 * place.group.y, p.has_one_column != 0));
    }
}
