// Looks rows up in a piece of a table. A thread writes one run.

KERNEL embed(Params p, OUTPUT(Run) out, INPUT(uint) tables, INPUT(uint4) quads) {
    uint index = get_global_id(0), row = get_group_id(1);
    // An index before the piece wraps around.
    uint wanted = tables[p.indices + row] - p.first_index;
    if (index < p.runs && wanted < p.index_count) {
        uint start = wanted * p.row_quads;
        out[row * p.runs + index] = dequantize(row_at(quads, start, start + p.rests), index);
    }
}
