// Attention of up to QUERIES queries that share a key head, over one split of the keys that they see.
//
// Keys are taken THREADS at a time. Each thread scores one of them for every query. Then each thread adds up one run of
// the values for one query, with a running softmax. Where threads are left over, several lanes share the keys.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<storage> queries: array<f32>;
@group(0) @binding(5) var<storage> sinks: array<f32>;
@group(0) @binding(6) var<storage> by_distance: array<f32>;

// The score of a key that a query does not see.
const HIDDEN = -3e38;

// The queries, and at the end each thread's sums.
var<workgroup> runs: array<Run, QUERY_RUNS>;
var<workgroup> scores: array<array<f32, THREADS + 1>, QUERIES>;
var<workgroup> records: array<u32, THREADS>;
// Each thread's highest score, and its weights' total beside that score.
var<workgroup> softmaxes: array<vec2f, THREADS>;

struct Tile {
    first: u32,
    count: u32,
    pages: u32,
    key_head: u32,
}

// A query's row and head. Past the tile's end it is the last one's.
fn locate(tile: Tile, query: u32) -> vec2u {
    let index = tile.first + min(query, tile.count - 1);
    return vec2(index / p.group, (p.first_head + tile.key_head) * p.group + index % p.group);
}

// The indices that a query sees, and its own.
fn visible(tile: Tile, query: u32) -> vec3u {
    let at = p.visible + 3 * locate(tile, query).x;
    return vec3(tables[at], tables[at + 1], tables[at + 2]);
}

fn load_queries(tile: Tile, thread: u32) {
    let quads_each = 8 * div_ceil(p.key_len, 32);
    for (var i = thread; i < QUERIES * quads_each; i += THREADS) {
        let query = locate(tile, i / quads_each);
        let columns = i % quads_each * 4 + vec4u(0, 1, 2, 3);
        let at = query.x * p.query_stride + query.y * p.key_len + min(columns, vec4(p.key_len - 1));
        let quad = vec4(queries[at.x], queries[at.y], queries[at.z], queries[at.w]);
        runs[i / 8][i % 8] = select(vec4f(), quad * p.scale, columns < vec4(p.key_len));
    }
}

fn score_key(tile: Tile, key: u32, end: u32, thread: u32) {
    let key_runs = div_ceil(p.key_len, 32);
    var sums: array<f32, QUERIES>;
    if key < end {
        let page = tables[tile.pages + key / PAGE_LEN];
        let record = ((page * p.heads + tile.key_head) * PAGE_LEN + key % PAGE_LEN) * p.record_quads;
        records[thread] = record;
        for (var index = 0u; index < key_runs; index++) {
            let run = key_run(Row(record, record + p.key_rests), index);
            for (var query = 0u; query < QUERIES; query++) {
                sums[query] += run_dot(run, runs[query * key_runs + index]);
            }
        }
    }
    for (var query = 0u; query < QUERIES; query++) {
        let seen = visible(tile, query);
        if p.distances != 0 {
            let distance = min(max(key + p.distances / 2, seen.z) - seen.z, p.distances - 1);
            sums[query] += by_distance[locate(tile, query).y * p.distances + distance];
        }
        scores[query][thread] = select(HIDDEN, sums[query], seen.x <= key && key < min(seen.y, end));
    }
}

// Merges the lanes, and in the first split the sink. With several splits it also notes how much weight this one has.
fn store_results(tile: Tile, lanes: u32, split: u32, thread: u32) {
    let value_runs = div_ceil(p.value_len, 32);
    let lane_threads = QUERIES * value_runs;
    for (var i = thread; i < tile.count * p.value_len; i += THREADS) {
        let column = i % p.value_len;
        let first = i / p.value_len * value_runs + column / 32;
        let query = locate(tile, i / p.value_len);
        var sink = HIDDEN;
        if p.has_sinks != 0 && split == 0 {
            sink = sinks[query.y];
        }
        var highest = sink;
        for (var lane = 0u; lane < lanes; lane++) {
            highest = max(highest, softmaxes[first + lane * lane_threads].x);
        }
        var total = exp(max(sink - highest, -100));
        var sum = 0.0;
        for (var lane = 0u; lane < lanes; lane++) {
            let holder = first + lane * lane_threads;
            let share = exp(max(softmaxes[holder].x - highest, -100));
            total += share * softmaxes[holder].y;
            sum += share * runs[holder][column % 32 / 4][column % 4];
        }
        let row = (query.x * p.splits + split) * p.stride;
        out[row + query.y * p.value_len + column] = sum / total;
        if p.splits > 1 && column == 0 {
            out[row + p.width + query.y] = highest + log(total);
        }
    }
}

@compute @workgroup_size(THREADS)
fn attention(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let entry = p.tiles + 3 * group.x;
    let tile = Tile(tables[entry], tables[entry + 1], tables[entry + 2], group.y);
    let seen = vec2(visible(tile, 0).x, visible(tile, QUERIES - 1).y);
    let split_len = div_ceil(seen.y - seen.x, p.splits * THREADS) * THREADS;
    let start = seen.x + group.z * split_len;
    let end = min(start + split_len, seen.y);

    let value_runs = div_ceil(p.value_len, 32);
    let lanes = THREADS / (QUERIES * value_runs);
    let lane = thread / (QUERIES * value_runs);
    let query = thread / value_runs % QUERIES;
    let first_key = select(THREADS, lane, lane < lanes);
    var highest = HIDDEN;
    var total = 0.0;
    var sums: Run;

    load_queries(tile, thread);
    workgroupBarrier();
    for (var first = start; first < end; first += THREADS) {
        score_key(tile, first + thread, end, thread);
        workgroupBarrier();
        let earlier = highest;
        for (var key = first_key; key < THREADS; key += lanes) {
            highest = max(highest, scores[query][key]);
        }
        let fading = exp(max(earlier - highest, -100));
        total *= fading;
        for (var i = 0u; i < 8; i++) {
            sums[i] *= fading;
        }
        for (var key = first_key; key < THREADS; key += lanes) {
            if scores[query][key] != HIDDEN {
                let weight = exp(scores[query][key] - highest);
                let run = value_run(Row(records[key] + p.value_start, records[key] + p.value_rests), thread % value_runs);
                total += weight;
                for (var i = 0u; i < 8; i++) {
                    sums[i] += weight * run[i];
                }
            }
        }
        workgroupBarrier();
    }
    runs[thread] = sums;
    softmaxes[thread] = vec2(highest, total);
    workgroupBarrier();
    store_results(tile, lanes, group.z, thread);
}
