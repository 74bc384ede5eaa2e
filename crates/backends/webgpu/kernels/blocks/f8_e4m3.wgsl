// Each of 4 bytes, as a float with a sign, 4 bits of exponent and 3 of mantissa.
fn e4m3(word: u32) -> vec4f {
    let bits = bytes_of(word) & vec4(127u);
    let sizes = select(bitcast<vec4f>((bits + 960) << vec4(20u)), vec4f(bits) / 512, bits < vec4(8u));
    return select(-sizes, sizes, bits == bytes_of(word));
}

fn f8_e4m3_run(row: Row, index: u32) -> Run {
    var run: Run;
    for (var i = 0u; i < 8; i++) {
        run[i] = e4m3(body_word(row, 8 * index + i));
    }
    return run;
}
