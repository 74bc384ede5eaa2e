fn bf16_run(row: Row, index: u32) -> Run {
    var run: Run;
    for (var i = 0u; i < 4; i++) {
        let pairs = quads[row.bodies + 4 * index + i];
        let evens = bitcast<vec4f>(pairs << vec4(16u));
        let odds = bitcast<vec4f>(pairs & vec4(0xffff0000u));
        run[2 * i] = vec4(evens.x, odds.x, evens.y, odds.y);
        run[2 * i + 1] = vec4(evens.z, odds.z, evens.w, odds.w);
    }
    return run;
}
