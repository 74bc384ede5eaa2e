// What is done to a result before it is stored.

float finish(const Params *p, float x, global const float *other, uint at) {
    float applied = apply(p, x);
    switch (p->combine) {
    case ADD: return applied + other[at];
    case MULTIPLY: return applied * other[at];
    default: return applied;
    }
}
