// The functions of one value.

// The built-in one may overflow, and may lose all digits near zero.
fn careful_tanh(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1 + square * (-1.0 / 3 + square * (2.0 / 15 + square * (-17.0 / 315))));
    return select(2 * sigmoid(2 * x) - 1, series, abs(x) < 0.25);
}

// The share of a normal distribution below x, by Abramowitz and Stegun's 7.1.26.
fn normal_share(x: f32) -> f32 {
    let t = 1 / (1 + 0.23164189 * abs(x));
    let series = t * (0.127414796 + t * (-0.142248368 + t * (0.7107068705 + t * (-0.7265760135 + t * 0.5307027145))));
    let tail = series * exp(-0.5 * x * x);
    return select(1 - tail, tail, x < 0);
}

fn apply(x: f32) -> f32 {
    switch p.function {
        case SCALE: { return x * p.factor; }
        case SOFT_CAP: { return p.factor * careful_tanh(x / p.factor); }
        case EXACT_GELU: { return x * normal_share(x); }
        case SILU: { return x * sigmoid(x); }
        case GELU: { return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x)); }
        case QUICK_GELU: { return x * sigmoid(1.702 * x); }
        case RELU: { return select(x, 0.0, x < 0.0); }
        case SIGMOID: { return sigmoid(x); }
        default: { return x; }
    }
}
