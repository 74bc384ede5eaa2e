// Radix selection of the best values in one tile of a row. They are written in the order that they came in, so ties go
// to the lowest index. With MERGES, the row is the candidates that its tiles gave.

typedef struct {
    // A bucket for each thread, the highest first.
    uint histogram[THREADS];
    uint scanned[THREADS];
    // The bucket of the last key that is wanted, the number of keys before it, and its size.
    uint bucket, before, size;
} Board;

// Keys whose masked bits are above the prefix are taken, and so many of those that match it.
typedef struct {
    uint prefix, mask, ties;
} Threshold;

void load_four(global const uint4 *row, uint at, uint *four) {
    vstore4(row[at / 4], 0, four);
}

Threshold find_threshold(global const uint4 *row, uint start, uint end, uint count, local Board *board) {
    Threshold threshold = {0, 0, min(count, end - start)};
    uint thread = get_local_id(0), matching = end - start;
    for (uint shift = 24; shift < 32 && matching > threshold.ties; shift -= 8) {
        board->histogram[thread] = 0;
        sync();
        for (uint first = start + 4 * thread; first < end; first += 4 * THREADS) {
            uint bits[4];
            load_four(row, first, bits);
            for (uint i = 0; i < 4; i++) {
                if (first + i < end && (key_of(bits[i]) & threshold.mask) == threshold.prefix) {
                    atomic_inc(board->histogram + 255 - (key_of(bits[i]) >> shift & 255));
                }
            }
        }
        sync();
        uint size = board->histogram[thread], before = scan(size, board->scanned).x;
        if (before < threshold.ties && threshold.ties <= before + size) {
            board->bucket = 255 - thread;
            board->before = before;
            board->size = size;
        }
        sync();
        threshold.prefix |= board->bucket << shift;
        threshold.mask |= 255u << shift;
        threshold.ties -= board->before;
        matching = board->size;
    }
    return threshold;
}

KERNEL top_k(Params p, OUTPUT(uint) out, INPUT(uint) tables, INPUT(uint4) x) {
    local Board board;
    global const uint4 *row = x + get_group_id(1) * p.x_stride / 4;
    uint start = get_group_id(0) * p.tile_len, end = min(start + p.tile_len, p.len);
    Threshold threshold = find_threshold(row, start, end, p.count, &board);

    global uint *to = out + get_group_id(1) * p.stride + get_group_id(0) * p.count;
    // How many keys above the threshold, and how many at it, earlier rounds had.
    uint2 passed = 0;
    for (uint round_start = start; round_start < end; round_start += 4 * THREADS) {
        uint first = round_start + 4 * get_local_id(0), bits[4], above[4], tied[4], counts = 0;
        load_four(row, min(first, end - 1), bits);
        for (uint i = 0; i < 4; i++) {
            above[i] = first + i < end && (key_of(bits[i]) & threshold.mask) > threshold.prefix;
            tied[i] = first + i < end && (key_of(bits[i]) & threshold.mask) == threshold.prefix;
            // One scan serves both counts.
            counts += above[i] << 16 | tied[i];
        }
        uint2 sums = scan(counts, board.scanned), before = passed + (uint2)(sums.x >> 16, sums.x & 0xffff);
        passed += (uint2)(sums.y >> 16, sums.y & 0xffff);
        for (uint i = 0; i < 4; i++) {
            if (above[i] || (tied[i] && before.y < threshold.ties)) {
                uint at = before.x + min(before.y, threshold.ties);
                to[at] = bits[i];
                to[at + p.stride / 2] = MERGES ? ((global const uint *)row)[p.x_stride / 2 + first + i] : first + i;
            }
            before += (uint2)(above[i], tied[i]);
        }
    }
}
