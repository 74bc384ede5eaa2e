fn f32_run(row: Row, index: u32) -> Run {
    var run: Run;
    for (var i = 0u; i < 8; i++) {
        run[i] = bitcast<vec4f>(quads[row.bodies + 8 * index + i]);
    }
    return run;
}
