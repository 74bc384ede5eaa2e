// The types whose codes choose several levels at once from the table: eight, or for IQ3 four.

fn table_words(at: vec4u) -> vec4u {
    let table = Row();
    return vec4(body_word(table, at.x), body_word(table, at.y), body_word(table, at.z), body_word(table, at.w));
}

// Two entries of eight levels.
fn eights(entries: vec2u) -> vec4u {
    return table_words(2 * entries.xxyy + vec4u(0, 1, 0, 1));
}

fn with_signs(sizes: vec4u, signs: u32) -> vec4u {
    let ones = fifth_bits(signs) / 16;
    return (sizes ^ (ones * 255)) + ones;
}

// Each group's scale is odd, and counts in parts of the block's.
fn signed_run(low: vec4u, high: vec4u, signs: u32, part: f32, scales: vec2u) -> Run {
    let step = part * vec2f(2 * scales + 1);
    return scaled(with_signs(low, signs), with_signs(high, signs >> 16), step, 128 * step);
}

// Four times 7 signs, each with the eighth that makes the negative ones even.
fn with_parity(sevens: vec4u) -> u32 {
    return dot(sevens % 128 + countOneBits(sevens % 128) % 2 * 128, vec4(1u) << vec4u(0, 8, 16, 24));
}

fn nibbles_of(byte: u32) -> vec2u {
    return vec2(byte, byte >> 4) % 16;
}

fn iq3_s_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let at = index / 8 * 23;
    let tops = vec4(rest_byte(row, 2 * at + 2 + part)) << vec4u(8, 7, 6, 5);
    let low = table_words(bytes_of(body_word(row, 2 * index)) | (tops & vec4(256u)));
    let high = table_words(bytes_of(body_word(row, 2 * index + 1)) | ((tops / 16) & vec4(256u)));
    let scale = (rest_word(row, at + 21) >> (4 * part)) % 16;
    return signed_run(low, high, rest_word(row, at + 5 + 2 * part), rest_float(row, at), vec2(scale));
}

fn iq3_xxs_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let at = index / 8 * 24;
    let last = body_word(row, at + 16 + part);
    let low = table_words(bytes_of(body_word(row, at + 2 * part)));
    let high = table_words(bytes_of(body_word(row, at + 2 * part + 1)));
    let signs = with_parity(vec4(last) >> vec4u(0, 7, 14, 21));
    return signed_run(low, high, signs, rest_float(row, index / 8) / 4, vec2(last >> 28));
}

fn iq2_run(entries: vec4u, signs: u32, scale: f32, scales: vec2u) -> Run {
    return signed_run(eights(entries.xy), eights(entries.zw), signs, scale / 8, scales);
}

fn iq2_s_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let at = index / 8 * 20;
    let fields = byte_pair(row.bodies + at / 4 + 4, part / 2)[part % 2];
    let scales = byte_pair(row.bodies + at / 4 + 4, 4 + part / 2)[part % 2];
    let entries = bytes_of(body_word(row, at + part)) | ((vec4(fields) << vec4u(8, 6, 4, 2)) & vec4(0x300u));
    return iq2_run(entries, body_word(row, at + 8 + part), rest_float(row, index / 8), nibbles_of(scales));
}

fn iq2_xs_run(row: Row, index: u32) -> Run {
    let both = vec2(body_word(row, 2 * index), body_word(row, 2 * index + 1)).xxyy >> vec4u(0, 16, 0, 16);
    let at = index / 8 * 5;
    return iq2_run(both % 512, with_parity(both / 512), rest_float(row, at), nibbles_of(rest_byte(row, 2 * at + 2 + index % 8)));
}

fn iq2_xxs_run(row: Row, index: u32) -> Run {
    let last = body_word(row, 2 * index + 1);
    let signs = with_parity(vec4(last) >> vec4u(0, 7, 14, 21));
    return iq2_run(bytes_of(body_word(row, 2 * index)), signs, rest_float(row, index / 8), vec2(last >> 28));
}

// The table's levels are one above -8, 0 and 8. Where `below` is odd, they are to be one below.
fn iq1_run(row: Row, index: u32, tops: vec4u, below: vec4u, scale: f32, scales: vec2u) -> Run {
    let entries = bytes_of(body_word(row, index / 8 * 12 + index % 8)) + tops % 8 * 256;
    let drops = below % 2 * 0x02020202;
    return signed_run(eights(entries.xy) - drops.xxyy, eights(entries.zw) - drops.zzww, 0, scale / 8, scales % 8);
}

fn iq1_fields(row: Row, index: u32) -> vec4u {
    return vec4(body_word(row, index / 8 * 12 + 8 + index % 8 / 2) >> (index % 2 * 16));
}

fn iq1_s_run(row: Row, index: u32) -> Run {
    let fields = iq1_fields(row, index);
    return iq1_run(row, index, fields >> vec4u(0, 3, 6, 9), fields / 0x8000, rest_float(row, index / 8), fields.xy / 0x1000);
}

// The block's scale is in the top nibbles of the groups' scales.
fn iq1_m_run(row: Row, index: u32) -> Run {
    let fields = iq1_fields(row, index) >> vec4u(0, 4, 8, 12);
    let at = index / 8 * 4;
    let nibbles = (vec2(rest_word(row, at), rest_word(row, at + 2)).xxyy >> vec4u(12, 28, 12, 28)) % 16;
    let scale = two_scales(dot(nibbles, vec4(1u) << vec4u(0, 4, 8, 12))).x;
    return iq1_run(row, index, fields, fields / 8, scale, vec2(rest(row, index / 2)) >> (vec2u(0, 3) + index % 2 * 6));
}
