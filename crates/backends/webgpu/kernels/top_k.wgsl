// Radix selection of the best values in one tile of a row. They are written in the order that they came in, so ties go
// to the lowest index. With MERGES, the row is the candidates that its tiles gave.

@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@group(0) @binding(3) var<storage> x: array<vec4u>;

// A bucket for each thread, the highest first.
var<workgroup> histogram: array<atomic<u32>, THREADS>;
// The bucket of the last key that is wanted, the number of keys before it, and its size.
var<workgroup> crossing: vec3u;

// Keys whose masked bits are above the prefix are taken, and so many of those that match it.
struct Threshold {
    prefix: u32,
    mask: u32,
    ties: u32,
}

fn is_before(first: u32, end: u32) -> vec4u {
    return vec4u(first + vec4u(0, 1, 2, 3) < vec4(end));
}

fn find_threshold(row: u32, start: u32, end: u32, thread: u32) -> Threshold {
    var threshold = Threshold(0, 0, min(p.count, end - start));
    var matching = end - start;
    for (var shift = 24u; shift < 32 && matching > threshold.ties; shift -= 8) {
        atomicStore(&histogram[thread], 0);
        workgroupBarrier();
        for (var first = start + 4 * thread; first < end; first += 4 * THREADS) {
            let keys = keys_of(x[(row + first) / 4]);
            for (var i = 0u; i < min(4, end - first); i++) {
                if (keys[i] & threshold.mask) == threshold.prefix {
                    atomicAdd(&histogram[255 - ((keys[i] >> shift) & 255)], 1);
                }
            }
        }
        workgroupBarrier();
        let size = atomicLoad(&histogram[thread]);
        let before = scan(size, thread).x;
        if before < threshold.ties && threshold.ties <= before + size {
            crossing = vec3(255 - thread, before, size);
        }
        let found = workgroupUniformLoad(&crossing);
        threshold = Threshold(threshold.prefix | (found.x << shift), threshold.mask | (255u << shift), threshold.ties - found.y);
        matching = found.z;
    }
    return threshold;
}

@compute @workgroup_size(THREADS)
fn top_k(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group.y * p.x_stride;
    let start = group.x * p.tile_len;
    let end = min(start + p.tile_len, p.len);
    let threshold = find_threshold(row, start, end, thread);

    let to = group.y * p.stride + group.x * p.count;
    // How many keys above the threshold, and how many at it, earlier rounds had.
    var passed = vec2u();
    for (var round_start = start; round_start < end; round_start += 4 * THREADS) {
        let first = round_start + 4 * thread;
        let bits = x[(row + min(first, end - 1)) / 4];
        let masked = keys_of(bits) & vec4(threshold.mask);
        let above = vec4u(masked > vec4(threshold.prefix)) & is_before(first, end);
        let tied = vec4u(masked == vec4(threshold.prefix)) & is_before(first, end);
        // One scan serves both counts.
        let sums = scan(dot(above, vec4(1u << 16)) + dot(tied, vec4(1u)), thread);
        var before = passed + vec2(sums.x >> 16, sums.x & 0xffff);
        passed += vec2(sums.y >> 16, sums.y & 0xffff);
        for (var i = 0u; i < 4; i++) {
            if above[i] == 1 || (tied[i] == 1 && before.y < threshold.ties) {
                let at = to + before.x + min(before.y, threshold.ties);
                var index = first + i;
                if MERGES == 1 {
                    index = x[(row + p.x_stride / 2 + first) / 4][i];
                }
                out[at] = bits[i];
                out[at + p.stride / 2] = index;
            }
            before += vec2(above[i], tied[i]);
        }
    }
}
