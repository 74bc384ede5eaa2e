// The mean of each run of rows, or their sum by a route's weights.

KERNEL pool(Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(float) x, INPUT(float) routes) {
    uint column = get_global_id(0), row = get_group_id(1);
    if (column < p.width) {
        float sum = 0;
        for (uint i = 0; i < p.count; i++) {
            float weight = p.route_stride ? routes[row * p.route_stride + p.count + i] : 1.0f / p.count;
            sum += weight * x[(row * p.count + i) * p.stride + column];
        }
        out[row * p.stride + column] = sum;
    }
}
