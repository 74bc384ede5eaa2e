// What every kernel has. `Params` and the constants in capitals come from its recipe.
//
// No kernel with a barrier returns early: PoCL 3.1 miscompiles that.

#if defined(HAS_SUBGROUPS) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#if defined(HAS_SUBGROUPS) && defined(cl_intel_required_subgroup_size)
#define SUBGROUP_SIZE __attribute__((intel_reqd_sub_group_size(16)))
#else
#define SUBGROUP_SIZE
#endif

#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) SUBGROUP_SIZE void
#define INPUT(type) global const type *restrict
#define OUTPUT(type) global type *restrict
#define NOWHERE 0xffffffffu

uint div_ceil(uint a, uint b) {
    return (a + b - 1) / b;
}

void sync(void) {
    barrier(CLK_LOCAL_MEM_FENCE);
}

float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}
