// Correctly rounded arithmetic, which OpenCL does not promise unasked. The last bit decides the codes in a cache.

#pragma OPENCL FP_CONTRACT OFF

#define F16_MAX 65504.0f

// a / b, or zero if either is too small to matter. An estimate is corrected by its exact remainder.
float quotient(float a, float b) {
    if (fmin(fabs(a), fabs(b)) < 0x1p-100f) {
        return 0;
    }
    float estimate = a / b;
    return estimate + fma(-estimate, b, a) / b;
}
