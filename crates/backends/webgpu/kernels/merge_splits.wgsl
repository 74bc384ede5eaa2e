// Averages the results of attention's splits, each by the weight that it had.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> splits: array<f32>;

@compute @workgroup_size(THREADS)
fn merge_splits(place: Place) {
    let column = p.first_column + column_of(place);
    if column_of(place) >= p.columns {
        return;
    }
    let first = place.group.y * p.splits * p.split_stride;
    let logarithms = first + p.width + column / p.value_len;
    var highest = splits[logarithms];
    for (var i = 1u; i < p.splits; i++) {
        highest = max(highest, splits[logarithms + i * p.split_stride]);
    }
    var total = 0.0;
    var sum = 0.0;
    for (var i = 0u; i < p.splits; i++) {
        let weight = exp(max(splits[logarithms + i * p.split_stride] - highest, -100));
        total += weight;
        sum += weight * splits[first + i * p.split_stride + column];
    }
    out[place.group.y * p.stride + column] = sum / total;
}
