// A sequence's rows in a recurrent kernel, and the page of its state. Without a past, that counts as zeros.

typedef struct {
    uint start, end, page, has_past;
} Segment;

Segment own_segment(const Params *p, global const uint *tables) {
    uint4 entry = vload4(get_group_id(2), tables + p->segments);
    return (Segment){entry.x, entry.y, entry.z, entry.w};
}
