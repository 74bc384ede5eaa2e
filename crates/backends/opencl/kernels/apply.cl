// The functions of one value.

float apply(const Params *p, float x) {
    switch (p->function) {
    case SCALE: return x * p->factor;
    case SOFT_CAP: return p->factor * tanh(x / p->factor);
    case EXACT_GELU: return 0.5f * x * erfc(-M_SQRT1_2_F * x);
    case SILU: return x * sigmoid(x);
    case GELU: return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
    case QUICK_GELU: return x * sigmoid(1.702f * x);
    case RELU: return x < 0.0f ? 0.0f : x;
    case SIGMOID: return sigmoid(x);
    default: return x;
    }
}
