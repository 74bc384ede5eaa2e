// The types whose codes choose several levels at once from the table: eight, or for IQ3 four.

uint4 table_words(Row row, uint4 at) {
    global const uint *words = (global const uint *)row.table;
    return (uint4)(words[at.x], words[at.y], words[at.z], words[at.w]);
}

// Two entries of eight levels.
uint4 eights(Row row, uint2 entries) {
    return table_words(row, 2u * entries.xxyy + (uint4)(0, 1, 0, 1));
}

uint4 with_signs(uint4 levels, uint signs) {
    uint4 ones = fifth_bits(signs) >> 4;
    return (levels ^ ones * 255u) + ones;
}

// Each group's scale is odd, and counts in parts of the block's.
Run signed_run(uint4 low, uint4 high, uint signs, float part, uint2 scales) {
    float2 steps = part * convert_float2(2u * scales + 1u);
    return scaled(with_signs(low, signs), with_signs(high, signs >> 16), steps, 128 * steps);
}

// Four times 7 signs, each with the eighth that makes the negative ones even.
uint with_parity(uint4 sevens) {
    uint4 signs = ((sevens & 127u) | (popcount(sevens & 127u) & 1u) << 7) << (uint4)(0, 8, 16, 24);
    return signs.x | signs.y | signs.z | signs.w;
}

uint2 nibbles_of(uint byte) {
    return (uint2)(byte, byte >> 4) & 15u;
}

Run iq3_s_run(Row row, uint index) {
    uint part = index % 8, at = index / 8 * 23;
    uint4 tops = (uint4)(rest_byte(row, 2 * at + 2 + part)) << (uint4)(8, 7, 6, 5);
    uint4 low = table_words(row, bytes_of(body_word(row, 2 * index)) | (tops & 256u));
    uint4 high = table_words(row, bytes_of(body_word(row, 2 * index + 1)) | (tops >> 4 & 256u));
    uint scale = row.rests[at + 21 + part / 4] >> part % 4 * 4 & 15;
    return signed_run(low, high, rest_word(row, at + 5 + 2 * part), rest_float(row, at), scale);
}

Run iq3_xxs_run(Row row, uint index) {
    uint part = index % 8, at = index / 8 * 24, last = body_word(row, at + 16 + part);
    uint4 low = table_words(row, bytes_of(body_word(row, at + 2 * part)));
    uint4 high = table_words(row, bytes_of(body_word(row, at + 2 * part + 1)));
    uint signs = with_parity((uint4)last >> (uint4)(0, 7, 14, 21));
    return signed_run(low, high, signs, rest_float(row, index / 8) * 0.25f, last >> 28);
}

Run iq2_run(Row row, uint4 entries, uint signs, uint scale_at, uint2 scales) {
    return signed_run(eights(row, entries.xy), eights(row, entries.zw), signs, rest_float(row, scale_at) * 0.125f, scales);
}

Run iq2_s_run(Row row, uint index) {
    uint part = index % 8, at = index / 8 * 20 + part / 4, shift = part % 4 * 8;
    uint4 tops = (uint4)(body_word(row, at + 16) >> shift) << (uint4)(8, 6, 4, 2) & 0x300u;
    uint first = index / 8 * 20 + part, scales = body_word(row, at + 18) >> shift;
    return iq2_run(row, bytes_of(body_word(row, first)) | tops, body_word(row, first + 8), index / 8, nibbles_of(scales));
}

Run iq2_xs_run(Row row, uint index) {
    uint4 both = (uint2)(body_word(row, 2 * index), body_word(row, 2 * index + 1)).xxyy >> (uint4)(0, 16, 0, 16);
    uint at = index / 8 * 5;
    return iq2_run(row, both & 511u, with_parity(both >> 9), at, nibbles_of(rest_byte(row, 2 * at + 2 + index % 8)));
}

Run iq2_xxs_run(Row row, uint index) {
    uint last = body_word(row, 2 * index + 1), signs = with_parity((uint4)last >> (uint4)(0, 7, 14, 21));
    return iq2_run(row, bytes_of(body_word(row, 2 * index)), signs, index / 8, last >> 28);
}

// The table's levels are one above -8, 0 and 8. Where `below` is odd, they are to be one below.
Run iq1_run(Row row, uint index, uint4 tops, uint4 below, float scale, uint2 scales) {
    uint4 entries = bytes_of(body_word(row, index / 8 * 12 + index % 8)) | (tops & 7u) << 8;
    uint4 drops = (below & 1u) * 0x02020202u;
    return signed_run(eights(row, entries.xy) - drops.xxyy, eights(row, entries.zw) - drops.zzww, 0, scale * 0.125f, scales & 7u);
}

uint iq1_fields(Row row, uint index) {
    return body_word(row, index / 8 * 12 + 8 + index % 8 / 2) >> index % 2 * 16;
}

Run iq1_s_run(Row row, uint index) {
    uint fields = iq1_fields(row, index);
    return iq1_run(row, index, (uint4)fields >> (uint4)(0, 3, 6, 9), fields >> 15, rest_float(row, index / 8), fields >> 12);
}

// The block's scale is in the top nibbles of the groups' scales.
Run iq1_m_run(Row row, uint index) {
    uint4 fields = (uint4)(iq1_fields(row, index)) >> (uint4)(0, 4, 8, 12);
    uint4 nibbles = convert_uint4(vload4(index / 8, row.rests)) >> 12 << (uint4)(0, 4, 8, 12);
    ushort scale = nibbles.x | nibbles.y | nibbles.z | nibbles.w;
    uint scales = row.rests[index / 2] >> index % 2 * 6;
    return iq1_run(row, index, fields, fields >> 3, vload_half(0, (const half *)&scale), (uint2)(scales, scales >> 3));
}
