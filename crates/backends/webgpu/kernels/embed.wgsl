// Looks rows up in a piece of a table. A thread writes one run.

@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(THREADS)
fn embed(place: Place) {
    let row = place.group.y;
    let index = column_of(place);
    // An index before the piece wraps around.
    let wanted = tables[p.indices + row] - p.first_index;
    if index < p.runs && wanted < p.index_count {
        let run = dequantize(row_at(wanted * p.row_quads, wanted * p.row_quads + p.rests), index);
        for (var i = 0u; i < 8; i++) {
            out[row * p.stride / 4 + 8 * index + i] = run[i];
        }
    }
}
