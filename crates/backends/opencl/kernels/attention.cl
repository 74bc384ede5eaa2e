// Attention of up to QUERIES queries that share a key head, over one split of the keys that they see.
//
// Keys are taken THREADS at a time. Each thread scores one of them for every query. Then each thread adds up one run of
// the values for one query, with a running softmax. Where threads are left over, several lanes share the keys.

// The score of a key that a query does not see.
#define HIDDEN (-3e38f)

typedef struct {
    // The queries, and at the end each thread's sums.
    Run runs[QUERY_RUNS];
    // Each thread's highest score, and its weights' total beside that score.
    float2 softmaxes[THREADS];
    float scores[QUERIES][THREADS + 1];
    uint records[THREADS];
} Board;

typedef struct {
    uint first, count, key_head;
    global const uint *pages, *visible;
    global const float *sinks, *by_distance;
} Tile;

// A query's row and head. Past the tile's end it is the last one's.
uint2 locate(const Params *p, Tile tile, uint query) {
    uint index = tile.first + min(query, tile.count - 1);
    return (uint2)(index / p->group, (p->first_head + tile.key_head) * p->group + index % p->group);
}

// The indices that a query sees, and its own.
uint3 visible(const Params *p, Tile tile, uint query) {
    return vload3(locate(p, tile, query).x, tile.visible);
}

void load_queries(const Params *p, Tile tile, global const float *queries, local Board *board) {
    uint len = 32 * div_ceil(p->key_len, 32);
    for (uint i = get_local_id(0); i < QUERIES * len; i += THREADS) {
        uint2 query = locate(p, tile, i / len);
        uint at = query.x * p->query_stride + query.y * p->key_len + i % len;
        ((local float *)board->runs)[i] = i % len < p->key_len ? queries[at] * p->scale : 0;
    }
}

void score_key(const Params *p, Tile tile, global const uint4 *quads, uint key, uint end, local Board *board) {
    uint thread = get_local_id(0), key_runs = div_ceil(p->key_len, 32);
    float sums[QUERIES] = {0};
    if (key < end) {
        uint record = ((tile.pages[key / PAGE_LEN] * p->heads + tile.key_head) * PAGE_LEN + key % PAGE_LEN) * p->record_quads;
        board->records[thread] = record;
        for (uint index = 0; index < key_runs; index++) {
            Run run = key_run(row_at(quads, record, record + p->key_rests), index);
            #pragma unroll
            for (uint query = 0; query < QUERIES; query++) {
                sums[query] += run_dot(run, board->runs[query * key_runs + index]);
            }
        }
    }
    #pragma unroll
    for (uint query = 0; query < QUERIES; query++) {
        uint3 seen = visible(p, tile, query);
        if (p->distances) {
            uint distance = min(sub_sat(key + p->distances / 2, seen.z), p->distances - 1);
            sums[query] += tile.by_distance[locate(p, tile, query).y * p->distances + distance];
        }
        board->scores[query][thread] = seen.x <= key && key < min(seen.y, end) ? sums[query] : HIDDEN;
    }
}

// Merges the lanes, and in the first split the sink. With several splits it also notes how much weight this one has.
void store_results(const Params *p, Tile tile, uint lanes, local const Board *board, global float *out) {
    uint value_runs = div_ceil(p->value_len, 32), lane_threads = QUERIES * value_runs;
    for (uint i = get_local_id(0); i < tile.count * p->value_len; i += THREADS) {
        uint column = i % p->value_len, first = i / p->value_len * value_runs + column / 32;
        uint2 query = locate(p, tile, i / p->value_len);
        float sink = p->has_sinks && get_group_id(2) == 0 ? tile.sinks[query.y] : HIDDEN, highest = sink;
        for (uint lane = 0; lane < lanes; lane++) {
            highest = fmax(highest, board->softmaxes[first + lane * lane_threads].x);
        }
        float total = exp(sink - highest), sum = 0;
        for (uint lane = 0; lane < lanes; lane++) {
            uint thread = first + lane * lane_threads;
            float share = exp(board->softmaxes[thread].x - highest);
            total += share * board->softmaxes[thread].y;
            sum += share * ((local const float *)board->runs)[32 * thread + column % 32];
        }
        uint row = (query.x * p->splits + get_group_id(2)) * p->stride;
        out[row + query.y * p->value_len + column] = sum / total;
        if (p->splits > 1 && column == 0) {
            out[row + p->width + query.y] = highest + log(total);
        }
    }
}

KERNEL attention(
    Params p, OUTPUT(float) out, INPUT(uint) tables, INPUT(uint4) quads, INPUT(float) queries, INPUT(float) sinks,
    INPUT(float) by_distance
) {
    local Board board;
    uint3 entry = vload3(get_group_id(0), tables + p.tiles);
    Tile tile = {entry.x, entry.y, get_group_id(1), tables + entry.z, tables + p.visible, sinks, by_distance};
    uint2 seen = (uint2)(visible(&p, tile, 0).x, visible(&p, tile, QUERIES - 1).y);
    uint split_len = div_ceil(seen.y - seen.x, p.splits * THREADS) * THREADS;
    uint start = seen.x + get_group_id(2) * split_len, end = min(start + split_len, seen.y);

    uint thread = get_local_id(0), value_runs = div_ceil(p.value_len, 32), query = thread / value_runs % QUERIES;
    uint lanes = THREADS / (QUERIES * value_runs), lane = thread / (QUERIES * value_runs);
    uint first_key = lane < lanes ? lane : THREADS;
    float highest = HIDDEN, total = 0;
    Run sums = {(float16)0, (float16)0};

    load_queries(&p, tile, queries, &board);
    sync();
    for (uint first = start; first < end; first += THREADS) {
        score_key(&p, tile, quads, first + thread, end, &board);
        sync();
        float earlier = highest;
        for (uint key = first_key; key < THREADS; key += lanes) {
            highest = fmax(highest, board.scores[query][key]);
        }
        float fading = exp(earlier - highest);
        total *= fading;
        sums = (Run){sums.low * fading, sums.high * fading};
        for (uint key = first_key; key < THREADS; key += lanes) {
            if (board.scores[query][key] != HIDDEN) {
                float weight = exp(board.scores[query][key] - highest);
                uint record = board.records[key];
                Run run = value_run(row_at(quads, record + p.value_start, record + p.value_rests), thread % value_runs);
                total += weight;
                sums = (Run){sums.low + weight * run.low, sums.high + weight * run.high};
            }
        }
        sync();
    }
    board.runs[thread] = sums;
    board.softmaxes[thread] = (float2)(highest, total);
    sync();
    store_results(&p, tile, lanes, &board, out);
}
