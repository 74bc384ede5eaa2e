fn f16_run(row: Row, index: u32) -> Run {
    var run: Run;
    for (var i = 0u; i < 4; i++) {
        let pairs = quads[row.bodies + 4 * index + i];
        run[2 * i] = vec4(unpack2x16float(pairs.x), unpack2x16float(pairs.y));
        run[2 * i + 1] = vec4(unpack2x16float(pairs.z), unpack2x16float(pairs.w));
    }
    return run;
}
