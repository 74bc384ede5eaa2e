// Turns each pair of each head by its row's angles. A thread writes one value.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;

@compute @workgroup_size(THREADS)
fn rope(place: Place) {
    if column_of(place) >= p.width {
        return;
    }
    let at = place.group.y * p.stride + column_of(place);
    let within = column_of(place) % p.head_len;
    var value = x[at];
    if within < 2 * p.pairs {
        let distance = select(p.pairs, 1, p.is_adjacent != 0);
        let pair = select(within % p.pairs, within / 2, p.is_adjacent != 0);
        let is_second = within / distance % 2 == 1;
        let angle = p.angles + 2 * p.pairs * place.group.y + pair;
        let partner = x[select(at + distance, at - distance, is_second)];
        let sine = bitcast<f32>(tables[angle + p.pairs]);
        value = value * bitcast<f32>(tables[angle]) + partner * select(-sine, sine, is_second);
    }
    out[at] = value;
}
